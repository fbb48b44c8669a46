"""One model on one target: what each of the three steps needs."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.conversions import ConversionCache
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.options import Timing
from edgegauge.engine.session import Progress, TargetSession, silent
from edgegauge.runtimes.candidates import Candidate


class ReferenceCache:
    """Shared by a command's targets, so that they are all held to one reference."""

    def __init__(self) -> None:
        # Held while converting, computing a reference or timing on the host, which disturb each
        # other.
        self.host_lock = threading.RLock()
        self.computed: dict[ModelUnderTest, ReferenceData] = {}


@dataclass(eq=False)
class ModelJob:
    """Raises InputError for cores or libraries that the target cannot have."""

    session: TargetSession
    model: ModelUnderTest
    candidates: Sequence[Candidate] = ()
    timing: Timing = field(default_factory=Timing)
    report: Progress = silent
    references: ReferenceCache = field(default_factory=ReferenceCache)
    # Whether the rows' ids end in the target's name.
    names_target: bool = False

    def __post_init__(self) -> None:
        self.conversions = ConversionCache(self.model, self.progress, self.references.host_lock)
        for candidate in self.candidates:
            self.session.locate(candidate.runtime)
            self.session.select_cores(candidate.cpus)
        self.restart_clock()

    def progress(self, text: str, done: float | None = None) -> None:
        self.report(f"{self.model.name}: {text}", done)

    @property
    def seconds(self) -> float:
        """Spent of the budget. Converting, cooling and reading sensors do not count."""
        return self._clock() - self._started

    def restart_clock(self) -> None:
        self._started = self._clock()

    @contextlib.contextmanager
    def outside_budget(self) -> Iterator[None]:
        before = self._clock()
        yield
        self._started += self._clock() - before

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Where the host is the target, the command's other targets do no work on it meanwhile."""
        is_remote = self.session.connection.target.is_remote
        with contextlib.nullcontext() if is_remote else self.references.host_lock:
            yield
            self.session.attempt(self.session.pool.stop_spares)

    def _clock(self) -> float:
        return time.monotonic() - self.conversions.seconds - self.session.thermal.seconds_away
