"""Finds out whether a backend exists, on a model so plain that a refusal is about the machine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.backend_cache import Availability, BackendCache, locating_options
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.formats.shapes import shape_of
from edgegauge.runners.failure import ModelDeclinedError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.sources.probe_models import probe_models
from edgegauge.sources.resolve import resolve


def find_backends(
    session: TargetSession,
    candidates: Sequence[Candidate],
    progress: Progress,
    *,
    refresh: bool = False,
) -> list[Availability]:
    """Return whether each candidate's backend exists. Cached ones are not probed."""
    cache = BackendCache(session)
    found: dict[int, Availability] = {}
    to_probe: dict[KnownRuntime, dict[int, Candidate]] = {}
    for index, candidate in enumerate(candidates):
        if not may_be_absent(candidate):
            found[index] = "present"
        elif not refresh and (known := cache.get(candidate)):
            found[index] = known
        else:
            to_probe.setdefault(candidate.runtime, {})[index] = candidate
    for number, (runtime, group) in enumerate(to_probe.items()):
        progress(f"finding the backends of {runtime.name}", number / len(to_probe))
        for index, availability in zip(group, _probe(session, [*group.values()]), strict=True):
            found[index] = availability
            cache.put(group[index], availability)
    return [found[index] for index in range(len(candidates))]


def may_be_absent(candidate: Candidate) -> bool:
    """Every build has its plain CPU backends. What the user's own file provides is always tried."""
    backend = candidate.backends[0]
    return not backend.needs and bool(backend.remedy or backend.device != "cpu")


def probe_model(runtime: KnownRuntime) -> ModelUnderTest:
    files = probe_models()
    path = next((p for name, p in files.items() if name in runtime.declared.formats), files["onnx"])
    return ModelUnderTest(resolve(path), path.name, ModelOptions())


def availability_of(checked: CheckedCandidate) -> Availability:
    """Judge by a try of the probe model. A crash, a hang or a failed conversion proves nothing."""
    if checked.loaded:
        return "emulated" if checked.is_checked_only else "present"
    error, setup = checked.error, checked.setup
    # An NPU that takes only integers declines the probe model.
    if not error or not setup or isinstance(error, ModelDeclinedError):
        return "unknown"
    if error.stage == "load":
        # An NPU's compiler may refuse even a float convolution.
        return "unknown" if setup.backend.device == "npu" else "absent"
    return "absent" if error.status in ("fallback", "unsupported") else "unknown"


def _probe(session: TargetSession, candidates: Sequence[Candidate]) -> Iterator[Availability]:
    """Try the probe model on these backends, which all belong to one runtime."""
    runtime = candidates[0].runtime
    built = _built_backends(session, runtime)
    trials = [
        replace(each, backend=name, options=locating_options(each), threads=1, cpus=None)
        for each in candidates
        for name in [each.backends[0].name.partition("+")[0]]
    ]
    possible = [trial for trial in trials if not built or trial.backend in built]
    session.pool.prestart(
        [found for t in possible if (found := session.locate(runtime, t.backends[0]))]
    )
    model = probe_model(runtime)
    # Only loading is in question, so there is no reference to compute.
    sample = {t.name: np.ones(shape_of(t), t.dtype) for t in model.fixed.tensors}
    checker = CandidateChecker(session, ConversionCache(model), ReferenceData([sample]))
    for trial in trials:
        yield availability_of(checker.check(trial)) if trial in possible else "absent"


def _built_backends(session: TargetSession, runtime: KnownRuntime) -> Sequence[str]:
    """Return the backends that the runtime lists. Empty if only trying can tell."""
    located = session.locate(runtime)
    if not located or located.kind != "python" or runtime.declared.built_backends is list:
        return ()
    with session.pool.borrow(located) as worker:
        return worker.backends
