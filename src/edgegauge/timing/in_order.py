"""Plans rounds for samples that build on each other, as the steps of a language model do."""

from collections.abc import Sequence

from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import ProgramTurn, Round, RoundPlanner, TurnLength


class InOrderPlanner(RoundPlanner):
    """A turn is one call, and every candidate plays whole passes over the samples."""

    times_copies = False

    def turn_lengths(self, measurements: Sequence[Measurement]) -> dict[Measurement, TurnLength]:
        return dict.fromkeys(measurements, TurnLength(lead_in=0, steady=1))

    def has_calls_to_spare(self, live: Sequence[Measurement]) -> bool:
        return True

    def program_turns(
        self, measurement: Measurement, index: int, calls: int, warmup: int, *, exact: bool
    ) -> list[ProgramTurn]:
        a_pass = [ProgramTurn(n, 1, 0) for n in range(len(measurement.calls.samples))]
        return a_pass * (calls if exact else 1)

    def fixed(self, live: Sequence[Measurement], calls: int) -> list[Round]:
        return [Round(sample, 1, {*live}) for _ in range(calls) for sample in range(self.inputs)]

    def timed(
        self, live: Sequence[Measurement], seconds: float, max_calls: int, *, exact: bool = False
    ) -> list[Round]:
        a_pass = self.inputs * sum(each.call_seconds for each in live)
        return self.fixed(live, max(1, round(seconds / a_pass)))
