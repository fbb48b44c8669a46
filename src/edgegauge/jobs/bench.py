"""A target made ready for a job: its link, what it has installed, and its workers."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from edgegauge.envs.tools import TOOLS
from edgegauge.measure.crew import Crew
from edgegauge.measure.runtimes import KnownRuntime, known_runtimes
from edgegauge.targets.link import connect
from edgegauge.targets.survey import Survey, survey
from edgegauge.targets.target import Target


@dataclass(frozen=True)
class Bench:
    survey: Survey
    crew: Crew

    @cached_property
    def installed(self) -> list[KnownRuntime]:
        return [runtime for runtime in known_runtimes().values() if self.locate(runtime)]

    def locate(self, runtime: KnownRuntime) -> KnownRuntime | None:
        """The runtime together with the interpreter that has it. None if there is none."""
        declared, tool = runtime.declared, TOOLS.get(runtime.name)
        if runtime.python or runtime.executable:
            return runtime
        # Before edgegauge's own Python, whose NumPy may be one that the runtime gets wrong.
        if tool and tool.version():
            return replace(runtime, python=str(tool.python))
        if declared.module in self.survey.installed:
            return runtime
        if declared.system_python and declared.system_python[1] in self.survey.paths:
            return replace(runtime, python=declared.system_python[0])
        return None

    def version(self, runtime: KnownRuntime) -> str | None:
        """Of its package. A worker reports that of the library that it really loaded."""
        is_ours = self.locate(runtime) is runtime and not (runtime.python or runtime.executable)
        return (is_ours and self.survey.installed.get(runtime.declared.module)) or None


@contextlib.contextmanager
def open_bench(target: Target, timeout: float) -> Iterator[Bench]:
    declarations = [runtime.declared for runtime in known_runtimes().values()]
    packages = {declared.module: declared.package for declared in declarations if declared.module}
    paths = [declared.system_python[1] for declared in declarations if declared.system_python]
    with connect(target) as link:
        found = survey(link, packages, paths)
        yield Bench(found, Crew(link, found.machine.cores, timeout))


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
