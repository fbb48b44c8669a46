"""A target made ready for a job: its link, what it has installed, and its workers."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass

from edgegauge.measure.crew import Crew
from edgegauge.measure.runtimes import KnownRuntime, known_runtimes, packages_by_module
from edgegauge.targets.link import connect
from edgegauge.targets.survey import Survey, survey
from edgegauge.targets.target import Target


@dataclass(frozen=True)
class Bench:
    survey: Survey
    crew: Crew

    @property
    def installed(self) -> list[KnownRuntime]:
        return [r for r in known_runtimes().values() if r.declared.module in self.survey.installed]

    def version(self, runtime: KnownRuntime) -> str | None:
        """Of its package. A worker reports that of the library that it really loaded."""
        return self.survey.installed.get(runtime.declared.module) or None


@contextlib.contextmanager
def open_bench(target: Target, timeout: float) -> Iterator[Bench]:
    with connect(target) as link:
        found = survey(link, packages_by_module())
        yield Bench(found, Crew(link, found.machine.cores, timeout))


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
