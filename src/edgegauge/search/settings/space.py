"""The configurations that `tune` may try: what adapters declare, and what the target has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edgegauge.engine.session import TargetSession
from edgegauge.formats.facts import Facts
from edgegauge.runtimes.candidates import Candidate, parse_candidates
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.search.settings.priorities import Change
from edgegauge.targets.topology import NAMES, Topology
from edgegauge.worker.adapter import Backend

USUAL_THREADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
# An option's value that leaves the choice to the runtime.
ITS_OWN = "auto"


@dataclass(frozen=True)
class Scope:
    """A runtime to search, with whatever the user fixed."""

    candidate: Candidate
    # None: as many as the target has cores for.
    threads: Sequence[int | None] | None


@dataclass(frozen=True)
class Family:
    base: Candidate
    factors: dict[str, list[str]]

    def candidate(self, changes: Sequence[Change]) -> Candidate:
        options, base = dict(changes), self.base
        count, cpus = options.pop("threads", str(base.threads)), options.pop("cpus", base.cpus)
        threads = int(count) if count.isdigit() else None
        return replace(base, options=base.options | options, threads=threads, cpus=cpus)


def parse_scopes(
    texts: Sequence[str], threads: Sequence[int | None] | None, cpus: str | None, *, remote: bool
) -> list[Scope]:
    scopes = []
    for text in texts:
        found = parse_candidates([text], [1], cpus, remote=remote)
        is_fixed = re.search(r"(?i),\s*threads\s*=", text)
        counts = [candidate.threads for candidate in found] if is_fixed else threads
        scopes.append(Scope(replace(found[0], named=False), counts))
    return scopes


def families_of(
    scope: Scope, session: TargetSession, facts: Facts, *, with_caches: bool
) -> Iterator[Family]:
    """Yield a family for each backend of the scope, the usual backend first."""
    asked = scope.candidate
    for backend in _backends(asked, session.device.machine.architecture):
        first, *counts = thread_counts(scope, session) if backend.sets_threads else [1]
        base = replace(asked, backend=backend.name, threads=first)
        yield Family(
            base, factors_of(asked, backend, counts, session, facts, with_caches=with_caches)
        )


def thread_counts(scope: Scope, session: TargetSession) -> Sequence[int | None]:
    cores = session.device.machine.cores
    return scope.threads or [*(count for count in USUAL_THREADS if count < cores), cores]


def factors_of(
    asked: Candidate,
    backend: Backend,
    counts: Sequence[int | None],
    session: TargetSession,
    facts: Facts,
    *,
    with_caches: bool,
) -> dict[str, list[str]]:
    """Return the other values of each setting that `asked` leaves open."""
    factors = {
        "threads": [str(count or ITS_OWN) for count in counts if backend.sets_threads],
        "cpus": [] if asked.cpus or backend.device != "cpu" else _sets(session.device.topology),
        **{
            option.name: [c for c in option.choices if c not in (option.default, ITS_OWN)]
            for option in asked.runtime.declared.options
            if option.searched
            and option.applies_to(backend.name)
            and option.name not in asked.options
            and not (option.integers_only and facts.arithmetic.startswith("fp"))
            and (with_caches or not option.start_only)
        },
    }
    return {name: values for name, values in factors.items() if values}


def own_settings(runtime: KnownRuntime, given: dict[str, str], cpus: str | None) -> Candidate:
    """Return the runtime with its own defaults, and only the options that the model needs."""
    declared = runtime.declared.options
    needed = {o.name: given[o.name] for o in declared if o.completes_model and o.name in given}
    automatic = {option.name: ITS_OWN for option in declared if ITS_OWN in option.choices}
    return Candidate(runtime, options=needed | automatic, threads=None, cpus=cpus)


def _backends(asked: Candidate, architecture: str) -> list[Backend]:
    if asked.backend:
        return asked.backends
    runtime, declared = asked.runtime, asked.runtime.declared
    given = [option for option in declared.options if option.name in asked.options]
    last = declared.default_backends[-1]
    names = [
        f"{each.name}+{last}" if declared.lists_backends and each.name != last else each.name
        for each in declared.backends
        if architecture in (each.architectures or architecture)
        and all(option.applies_to(each.name) for option in given)
        and each.needs in ("", *asked.options)
    ]
    return [backend for name in names if (backend := runtime.backend(name))]


def _sets(topology: Topology) -> list[str]:
    """Return the name of each kind of core, if there are several and all may be used."""
    kinds = [kind for kind in topology.kinds if {*kind.cores} & {*topology.usable}]
    return list(NAMES[: len(kinds)]) if len(kinds) == len(topology.kinds) > 1 else []
