"""Progress on stderr: one live line on a terminal, and now and then a new line in a pipe."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from edgegauge.envs.host_lock import reporting_waits
from edgegauge.report.conditions import duration
from edgegauge.report.text import safe

BAR_CELLS = 20
# Between the lines of one phase in a pipe. A long phase gets no more than about this many.
PIPED_SECONDS, MAX_PIPED_LINES = 2.0, 20
# Less than this of a phase says too little of its speed.
MIN_SECONDS_FOR_AN_ESTIMATE = 0.5


class ProgressLine:
    """Written only when called, between measurements: an animation would compete with them."""

    def __init__(self, *, is_live: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._is_live, self._clock = is_live, clock
        # For each phase under way: when it was first seen, and how far it was then.
        self._starts: dict[str, tuple[float, float]] = {}
        self._text, self._printed = "", 0.0

    def show(self, text: str, done: float | None) -> None:
        now = self._clock()
        left = None if done is None else self._seconds_left(text, done, now)
        rest = "" if left is None else f", about {duration(max(1, round(left)))} left"
        if self._is_live:
            bar = f"{'#' * round(BAR_CELLS * (done or 0)):.<{BAR_CELLS}}"
            line = safe(text) + ("" if done is None else f" [{bar}] {done:.0%}{rest}")
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r\x1b[K{line[1 - width :]}", end="", file=sys.stderr, flush=True)
            return
        spent = now - self._starts[text][0] if text in self._starts else 0
        interval = max(PIPED_SECONDS, (spent + (left or 0)) / MAX_PIPED_LINES)
        if text != self._text or (rest and now - self._printed >= interval):
            print(safe(text) + (f": {done:.0%}{rest}" if rest else ""), file=sys.stderr, flush=True)
            self._text, self._printed = text, now

    def _seconds_left(self, text: str, done: float, now: float) -> float | None:
        started, from_done = self._starts.setdefault(text, (now, done))
        if done >= 1:
            del self._starts[text]
        elif done <= from_done:
            self._starts[text] = now, done
        elif now - started >= MIN_SECONDS_FOR_AN_ESTIMATE:
            return (now - started) * (1 - done) / (done - from_done)
        return None


@contextlib.contextmanager
def progress_line(*, quiet: bool = False) -> Iterator[Callable[[str, float | None], None]]:
    if quiet:
        yield lambda text, done: None
        return
    is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    line = ProgressLine(is_live=is_live)
    try:
        with reporting_waits(lambda text: line.show(text, None)):
            yield line.show
    finally:
        if is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
