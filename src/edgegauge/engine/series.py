"""A row's series of times, and where the record keeps each one's figures.

A usual model has one series, whose figures are the row's. A language model has one for each phase.
"""

from edgegauge.record.llm import Phase
from edgegauge.record.schema import Latency, Row
from edgegauge.timing.series import Series, samples_of


class RowSeries:
    def __init__(self, row: Row, phase: Phase | None, *, whole: bool) -> None:
        self.row, self.phase = row, phase
        series = series_for(phase) if phase else Series()
        self.generations = series.select(row.generations, whole=whole)
        self.samples = samples_of(self.generations, row.program is None)
        # Has the ratios, `versus` and `versus_fastest`.
        self.figures = phase or row
        self._calls_a_phase = 1 if whole else series.parts

    def store(self, latency: Latency) -> None:
        if not (self.phase and self.row.llm):
            self.row.latency_ms = latency
            return
        tokens = self.phase.tokens / self._calls_a_phase
        self.phase.tokens_per_s, self.phase.low, self.phase.high = (
            ms and 1000 * tokens / ms for ms in (latency.typical, latency.high, latency.low)
        )
        self.row.llm.copy_first_rates()


def series_of(row: Row, *, whole: bool = False) -> list[RowSeries]:
    """With `whole`, a phase's parts are added up, so that it compares with a maker's program."""
    phases: list[Phase | None] = [*row.llm.phases] if row.llm else [None]
    return [RowSeries(row, phase, whole=whole) for phase in phases]


def series_for(phase: Phase) -> Series:
    return Series(phase.inputs, is_in_parts=phase.name == "decode")
