"""A row's series of times, and where the record keeps each one's figures.

A usual model has one series, whose figures are the row's, and so has the first pass of a replay.
A language model has one for each phase.
"""

from edgegauge.record.llm import Phase
from edgegauge.record.replay import RepeatedPass
from edgegauge.record.schema import Latency, Row
from edgegauge.timing.series import Series, samples_of


class RowSeries:
    phase: Phase | None = None

    def __init__(self, row: Row, series: Series, *, whole: bool) -> None:
        self.row = row
        self.generations = series.select(row.generations, whole=whole)
        self.samples = samples_of(self.generations, row.program is None)
        # What its own time is found from. That of a replay is the time of a whole pass.
        self.timed = series.select(row.generations, whole=True) if row.replay else self.generations
        # Has the ratios, `versus` and `versus_fastest`.
        self.figures: Row | Phase | RepeatedPass = row

    @property
    def stored(self) -> Latency | None:
        """Its time, if the record keeps that as a time."""
        return self.row.latency_ms

    def store(self, latency: Latency) -> None:
        self.row.latency_ms = latency


class PhaseSeries(RowSeries):
    phase: Phase

    def __init__(self, row: Row, phase: Phase, *, whole: bool) -> None:
        super().__init__(row, series := series_for(phase), whole=whole)
        self.figures = self.phase = phase
        self._calls_a_phase = 1 if whole else series.parts

    @property
    def stored(self) -> None:
        return None

    def store(self, latency: Latency) -> None:
        assert self.row.llm
        tokens = self.phase.tokens / self._calls_a_phase
        self.phase.tokens_per_s, self.phase.low, self.phase.high = (
            ms and 1000 * tokens / ms for ms in (latency.typical, latency.high, latency.low)
        )
        self.row.llm.copy_first_rates()


class RepeatedSeries(RowSeries):
    """The second pass of a replay. It is shown, and decides nothing."""

    def __init__(self, row: Row) -> None:
        assert row.replay
        self._pass = row.replay.repeated
        super().__init__(row, Series(self._pass.inputs, is_in_parts=True), whole=False)
        self.figures = self._pass

    @property
    def stored(self) -> Latency:
        return self._pass.latency_ms

    def store(self, latency: Latency) -> None:
        self._pass.latency_ms = latency


def series_of(row: Row, whole: bool = False) -> list[RowSeries]:
    """With `whole`, a phase's parts are added up, so that it compares with a maker's program."""
    if row.llm:
        return [PhaseSeries(row, phase, whole=whole) for phase in row.llm.phases]
    series = Series(row.replay.inputs, is_in_parts=True) if row.replay else Series()
    return [RowSeries(row, series, whole=whole)]


def series_for(phase: Phase) -> Series:
    return Series(phase.inputs, is_in_parts=phase.name == "decode")
