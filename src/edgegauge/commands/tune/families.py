"""Which backends `tune` spends its time on."""

from collections.abc import Sequence

from edgegauge.convert.routes import ConversionRoutes
from edgegauge.engine.tensors.backend_probe import find_backends
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.record.tuning import Search
from edgegauge.runtimes.setup import spell
from edgegauge.search.settings.space import Family, Scope, families_of


def choose_families(
    workload: TensorWorkload, scopes: Sequence[Scope], search: Search
) -> tuple[list[Family], list[Family]]:
    """Return the backends to search, and those to turn to if none of them runs.

    Absent and emulated backends are in neither, and are listed in `search`.
    """
    session, facts = workload.session, workload.model.facts
    families: list[tuple[Family, bool]] = []
    to_find = []
    for scope in scopes:
        runtime, is_named = scope.candidate.runtime, bool(scope.candidate.backend)
        found = list(families_of(scope, session, facts, with_caches=search.objective == "cold"))
        routes = ConversionRoutes(facts, runtime.declared.formats)
        if not (session.locate(runtime) and routes.usable):
            # One row is enough to say why.
            found = found[:1]
        elif not is_named:
            to_find += [family.base for family in found]
        families += [(family, is_named) for family in found]
    states = find_backends(session, to_find, workload.progress, refresh=search.exhaustive)
    known = {base.text: state for base, state in zip(to_find, states, strict=True)}
    usual, last_resort = [], []
    for family, is_named in families:
        state = None if is_named else known.get(family.base.text)
        backend = family.base.backends[0]
        if state in ("absent", "emulated"):
            listed = search.absent if state == "absent" else search.emulated
            name = spell(family.base.runtime.name, backend.name.partition("+")[0], {})
            if name not in listed:
                listed.append(name)
        elif backend.slow and not is_named:
            last_resort.append(family)
        else:
            usual.append(family)
    return usual, last_resort
