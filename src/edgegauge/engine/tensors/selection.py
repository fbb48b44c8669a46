"""Which candidates a command measures: those that the user named, or those of the target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from edgegauge.convert.routes import ConversionRoutes
from edgegauge.engine.options import as_list
from edgegauge.engine.session import TargetSession
from edgegauge.runtimes.candidates import (
    Candidate,
    Threads,
    distinct_counts,
    find_backend,
    named_for,
    parse_candidates,
    parse_threads,
)
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.sources.model import Model
from edgegauge.targets.choice import choose_targets
from edgegauge.targets.target import Target
from edgegauge.targets.topology import parse_cpus
from edgegauge.worker.adapter import Runtime


@dataclass(frozen=True)
class Request:
    """Which candidates to measure."""

    # Empty: those that each target has, with these threads and cores.
    named: Sequence[Candidate] = ()
    threads: Sequence[int | None] = (1,)
    cpus: str | None = None
    # Of those, only the first that reads the model as it is.
    own_runtime: bool = False
    # Set if the user left the threads open: gives the named candidates for other counts.
    named_with: Callable[[Sequence[int | None]], Sequence[Candidate]] | None = None

    def with_default_threads(self, count: int | None) -> "Request":
        if not self.named_with:
            return self
        return replace(self, named=self.named_with([count]), threads=[count])

    def candidates(self, session: TargetSession, model: Model) -> Sequence[Candidate]:
        if self.named:
            return self.named
        found = default_candidates(session, model, self.threads, self.cpus)
        if self.own_runtime and found:
            first = max(found, key=lambda c: model.facts.is_among(c.runtime.declared.formats))
            return [candidate for candidate in found if candidate.runtime is first.runtime]
        return found


def parse_request(
    target: str | Sequence[str],
    runtimes: str | Sequence[str],
    threads: Threads | None,
    cpus: str | None,
    *,
    own_runtime: bool = False,
) -> tuple[list[Target], Request]:
    targets, counts = choose_targets(target), parse_threads(1 if threads is None else threads)
    if cpus is not None:
        parse_cpus(cpus)
    remote = any(each.is_remote for each in targets)
    parse = partial(
        parse_candidates, named_for(targets, as_list(runtimes)), cpus=cpus, remote=remote
    )
    return targets, Request(
        parse(counts), counts, cpus, own_runtime, parse if threads is None else None
    )


def default_candidates(
    session: TargetSession, model: Model, threads: Sequence[int | None], cpus: str | None
) -> list[Candidate]:
    def suits(declared: Runtime) -> bool:
        any_size = session.device.machine.architecture in declared.suits_any_size_on
        return any_size or model.bytes <= (declared.suits_up_to_bytes or model.bytes)

    def could_take(runtime: KnownRuntime) -> bool:
        routes = ConversionRoutes(model.facts, runtime.declared.formats)
        return bool(routes.usable or routes.install_command)

    def is_offered(runtime: KnownRuntime) -> bool:
        if runtime.declared.own_family_only:
            is_local = not session.connection.target.is_remote
            return could_take(runtime) and (is_local or runtime in session.installed)
        return runtime in session.installed and suits(runtime.declared)

    runtimes = list(filter(is_offered, session.runtimes))
    if not any(map(could_take, runtimes)):
        # Its row says how to get it.
        runtimes += (
            r
            for r in session.runtimes
            if r not in session.installed and could_take(r) and session.remedy(r)
        )
    usual = [
        Candidate(runtime, threads=count, cpus=cpus)
        for runtime in runtimes
        for count in distinct_counts(find_backend(runtime, None), threads)
    ]
    # A page knows for certain that its GPU works, which elsewhere only a trial shows.
    has_gpu = (browser := session.device.machine.browser) and browser.has_real_gpu
    backends = ((r, each) for r in runtimes for each in r.declared.backends if has_gpu)
    return usual + [Candidate(r, each.name) for r, each in backends if each.device == "gpu"]
