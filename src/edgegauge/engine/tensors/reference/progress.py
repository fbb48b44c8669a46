"""Says how far the reference is and, for a slow model, how long the whole run will take."""

import time

from edgegauge.check.effort import Effort
from edgegauge.engine.session import Progress

TEXT = "computing the reference"
# A run that names no budget takes about this long.
USUAL_SECONDS = 15.0
# Timing makes at least this many calls of each candidate.
MIN_TIMING_CALLS = 6
# From here on the user would wonder whether the run is stuck, whatever its budget.
MIN_ANNOUNCED_CALL_SECONDS = 0.5
# A shorter run ends before an estimate could be read.
MIN_ANNOUNCED_SECONDS = 3.0
# Calls that are quicker than this are not each announced.
MIN_SECONDS_BETWEEN_REPORTS = 0.02
# The search may need more calls than were planned.
MAX_FRACTION = 0.95


class ReferenceProgress:
    def __init__(self, progress: Progress | None, seconds: float | None, candidates: int) -> None:
        self._progress, self._seconds, self._candidates = progress, seconds, max(1, candidates)
        self._calls = self._planned = 0
        self._call_seconds: float | None = None
        self._estimate: str | None = None
        self._reported_at = 0.0

    def plan(self, call_seconds: float, calls: int, samples: int) -> None:
        """`calls` is how many the reference needs in all, if its first inputs will do."""
        is_first = self._call_seconds is None
        self._call_seconds, self._planned = call_seconds, calls
        needed = call_seconds * (calls + self._candidates * (samples + MIN_TIMING_CALLS))
        is_long = needed > max(self._seconds or USUAL_SECONDS, MIN_ANNOUNCED_SECONDS)
        if is_first and (is_long or call_seconds >= MIN_ANNOUNCED_CALL_SECONDS):
            total = _duration(max(needed, self._seconds or 0))
            self._estimate = (
                f"one call takes {_duration(call_seconds)}, so this will take about {total}"
            )

    def before_call(self) -> None:
        """The estimate takes the place of one call's text, and so stays on screen meanwhile."""
        is_quick = (self._call_seconds or 1.0) < MIN_SECONDS_BETWEEN_REPORTS
        is_recent = time.monotonic() - self._reported_at < MIN_SECONDS_BETWEEN_REPORTS
        if self._estimate or not (is_quick and is_recent):
            self._report(min(self._calls / self._planned, MAX_FRACTION) if self._planned else 0.0)
        self._calls += 1

    def finish(self) -> None:
        if self._estimate:
            self._report(1.0)

    def _report(self, fraction: float) -> None:
        text, self._estimate, self._reported_at = self._estimate or TEXT, None, time.monotonic()
        if self._progress:
            self._progress(text, fraction)


def planned_calls(effort: Effort, samples: int, *, searches: bool) -> int:
    """Roughly: the reference's own, and those of the search and the noise floor."""
    # Each sample is run as it is and dithered: once for a rough floor, else ten times.
    if effort.rough_noise_samples is None:
        return samples * (14 if searches else 10)
    perturbed = 2 if searches and effort.searches else 0
    return samples + 2 * min(samples, effort.rough_noise_samples) + perturbed


def _duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
