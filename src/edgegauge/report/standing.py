"""Who won on one model. Every headline, mark, table and chart takes its order from here."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.record.schema import Row
from edgegauge.record.versus import Verdict

# Up to this ratio, a lead that is not proven is "too close to tell apart".
MAX_CLOSE = 1.05
OPPOSITE: dict[Verdict, Verdict] = {"faster": "slower", "slower": "faster"}


class Rival(NamedTuple):
    row: Row
    # Its time over the best row's.
    ratio: float
    verdict: Verdict

    @property
    def is_tied(self) -> bool:
        return self.verdict == "same" or (self.verdict == "unclear" and self.ratio <= MAX_CLOSE)


class Standing:
    """Of one model on one target."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.timed = sorted(filter(is_timed, rows), key=time_of)
        self.untimed = [row for row in rows if not is_timed(row)]
        self.best = self.timed[0] if self.timed else None
        self.rivals = [_rival(row, self.timed[0]) for row in self.timed[1:]]
        # The best, and those that are tied with it.
        self.leaders = [*self.timed[:1], *(each.row for each in self.rivals if each.is_tied)]

    @property
    def rows(self) -> list[Row]:
        return [*self.timed, *self.untimed]

    @property
    def winner(self) -> Row | None:
        """The best row, if it has rivals and is proven faster than all of them."""
        is_proven = self.rivals and all(each.verdict == "slower" for each in self.rivals)
        return self.best if is_proven else None

    def leads(self, row: Row) -> bool:
        return any(row is each for each in self.leaders)


def is_timed(row: Row) -> bool:
    # Older records, and imported logs, hold the times of emulated GPUs.
    is_real = not row.applied.checked_only
    return row.status in ("ok", "interrupted") and bool(row.latency_ms.typical) and is_real


def time_of(row: Row) -> float:
    return row.latency_ms.typical or 0.0


def count_statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def _rival(row: Row, best: Row) -> Rival:
    for versus in (row.versus, row.versus_fastest):
        if versus and versus.baseline == best.id:
            return Rival(row, versus.ratio, versus.verdict)
    if (ours := best.versus) and ours.baseline == row.id:
        return Rival(row, 1 / ours.ratio, OPPOSITE.get(ours.verdict, ours.verdict))
    # Both were compared only with a third row, so their intervals must lie apart.
    theirs = row.versus
    is_behind = ours and theirs and ours.high and theirs.low and theirs.low > ours.high
    return Rival(row, time_of(row) / time_of(best), "slower" if is_behind else "unclear")
