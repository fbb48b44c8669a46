"""Plans rounds for samples that build on each other, as the steps of a language model do."""

from collections.abc import Sequence

from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import ProgramTurn, Round, RoundPlanner, TurnLength


class InOrderPlanner(RoundPlanner):
    """A turn is one call, and every candidate plays whole passes over the samples."""

    times_copies = False

    def __init__(self, inputs: int, warm_up_samples: Sequence[int]) -> None:
        """Loading calls the first sample. `warm_up_samples` run the code that this leaves cold."""
        super().__init__(inputs)
        self._warm_up_samples = warm_up_samples

    def turn_lengths(self, measurements: Sequence[Measurement]) -> dict[Measurement, TurnLength]:
        return dict.fromkeys(measurements, TurnLength(lead_in=0, steady=1))

    def has_calls_to_spare(self, live: Sequence[Measurement]) -> bool:
        return True

    def warm_up(
        self,
        measurement: Measurement,
        worker: ResidentWorker,
        first_ns: int,
        max_seconds: float,
        is_fresh: bool,
    ) -> list[int]:
        seconds = measurement.call_seconds
        return [ns for n in self._warm_up_samples for ns in worker.time_calls(n, 1, seconds)]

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
