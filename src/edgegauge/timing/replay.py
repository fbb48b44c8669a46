"""Plans rounds for an application's recorded calls: one pass in each fresh worker, or two."""

from collections.abc import Sequence

from edgegauge.data.capture.script import TURNS
from edgegauge.timing.in_order import InOrderPlanner
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import Round

# The repeated pass decides nothing, so only the first generations pay for it.
GENERATIONS_WITH_REPEATS = 4


class ReplayPlanner(InOrderPlanner):
    """Rounds from 0 are the first pass, and those from TURNS the repeated one."""

    def __init__(self, *, repeats: bool) -> None:
        super().__init__(2 * TURNS)
        self._repeats = repeats

    def fixed(self, live: Sequence[Measurement], calls: int) -> list[Round]:
        played = min(len(each.generations) for each in live)
        passes = 2 if self._repeats and played < GENERATIONS_WITH_REPEATS else 1
        return [
            Round(number, 1, {each for each in live if each.calls.stretch(number)})
            for number in range(passes * TURNS)
        ]

    def timed(
        self, live: Sequence[Measurement], seconds: float, max_calls: int, *, exact: bool = False
    ) -> list[Round]:
        # A worker has only one first pass, so more time goes into more generations.
        return self.fixed(live, 1)
