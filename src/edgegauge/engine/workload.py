"""A workload: what is called, in which order, and how its outputs are judged.

Each kind supplies the first two steps, the reference and the check. The third step, timing, is
the same for all of them, and so are targets, budgets, gates and suites.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Self, TypeVar

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import TargetSession
from edgegauge.record.check import OutputChange
from edgegauge.record.schema import ModelRun, Row, SweepPoint
from edgegauge.runtimes.candidates import Candidate
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import RoundPlanner
from edgegauge.timing.stopping import Question, WhichIsFastest

AnyWorkload = TypeVar("AnyWorkload", bound="Workload")


class Workload(ABC):
    """One model on one target."""

    # In place of the usual budget.
    seconds_per_row: float | None = None
    seed = 0
    sweep: SweepPoint | None = None
    # Whether a row that was checked on an emulator, and has no time, is an answer.
    takes_untimed = False
    # Whether the answer is about the whole target, and so must name what it left out.
    reports_untried = False

    def __init__(self, session: TargetSession, name: str, candidates: Sequence[Candidate]) -> None:
        self.session, self.timing = session, session.timing
        self.name, self.candidates = name, candidates
        self.restart_clock()

    @abstractmethod
    def compute_reference(self, like: Self | None = None) -> None:
        """Find the inputs and the expected outputs. Use the inputs of `like` if they fit."""

    @abstractmethod
    def check_candidates(self, *, keep_workers: bool = False) -> list[CheckedCandidate]:
        """Return one result for each row.

        `keep_workers` is for when timing comes next, whose first generation then needs no loading.
        """

    @abstractmethod
    def describe(self, rows: Mapping[CheckedCandidate, Row]) -> ModelRun:
        """Return the model's entry in the record. Raises InputError if its files have changed."""

    def planner(self, measurements: Sequence[Measurement]) -> RoundPlanner:
        return RoundPlanner(min(len(each.calls.samples) for each in measurements))

    def groups(self, passed: Sequence[CheckedCandidate]) -> list[list[CheckedCandidate]]:
        """Divide candidates into those that may be ranked against each other."""
        return [list(passed)]

    def which_is_fastest(self, measurements: Mapping[CheckedCandidate, Measurement]) -> Question:
        groups = [[measurements[each] for each in group] for group in self.groups([*measurements])]
        return WhichIsFastest(groups, any(each.is_named for each in measurements))

    def output_change(
        self, ours: CheckedCandidate, baseline: CheckedCandidate
    ) -> OutputChange | None:
        """Compare the outputs of one of its candidates with those of another model's."""
        return None

    def progress(self, text: str, done: float | None = None) -> None:
        self.session.progress(f"{self.name}: {text}", done)

    @property
    def seconds(self) -> float:
        """The time spent of the budget. Converting, cooling and reading sensors do not count."""
        return self._clock() - self._started

    def restart_clock(self) -> None:
        self._started = self._clock()

    @contextlib.contextmanager
    def outside_budget(self) -> Iterator[None]:
        spent = self.seconds
        try:
            yield
        finally:
            self._started = self._clock() - spent

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Where the host is the target, keep the command's other targets from working on it."""
        is_on_host = self.session.connection.target.is_on_host
        with self.session.host_lock if is_on_host else contextlib.nullcontext():
            yield
            self.session.attempt(self.session.pool.stop_spares)

    def _clock(self) -> float:
        return self.session.clock()
