"""Everything needed to load one candidate in a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgegauge.convert.artifact import Artifact
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.worker.adapter import Backend


@dataclass(frozen=True)
class Setup:
    runtime: KnownRuntime
    backend: Backend
    # None leaves the choice to the runtime.
    threads: int | None
    # Defaults included.
    options: dict[str, str]
    artifact: Artifact
    # Those that the user confined it to.
    cores: tuple[int, ...] = ()
    profiling: bool = False

    @property
    def uses_one_core(self) -> bool:
        if self.runtime.program and not self.runtime.program.pinnable:
            return False
        return self.backend.device == "cpu" and (self.threads == 1 or self.backend.one_thread)

    def cores_in(self, generation: int, shared: Sequence[int]) -> list[int]:
        """One-thread workers that were given no cores all get the same one of `shared`.

        Each core has a speed of its own, which cancels in a ratio only if both sides had it.
        """
        if self.cores or not shared or not self.uses_one_core:
            return list(self.cores)
        return [shared[generation % len(shared)]]


def make_setup(
    runtime: KnownRuntime,
    backend_name: str,
    artifact: Artifact,
    options: Mapping[str, str],
    threads: int | None = 1,
    cores: tuple[int, ...] = (),
) -> Setup:
    backend = runtime.backend(backend_name)
    assert backend, "backends are checked when the user's text is parsed"
    settings = runtime.default_options(backend.name) | dict(options)
    threads = threads if backend.sets_threads else None
    return Setup(runtime, backend, threads, settings, artifact, cores)


def spell(runtime: str, backend: str | None, options: Mapping[str, object]) -> str:
    """As `-r` takes it."""
    head = f"{runtime}:{backend}" if backend else runtime
    return ",".join([head, *(f"{key}={value}" for key, value in options.items())])
