"""`profile`: where does the time go, and where does a wrong output begin?"""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from edgegauge import limits
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import ModelFlags, model_options
from edgegauge.engine.records import Invocation
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.reading import Models, read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import tensor_workloads
from edgegauge.profiling.candidates import MAX_TIMED_CALLS, profile_candidates
from edgegauge.record.schema import Profiling
from edgegauge.runtimes.candidates import Threads


@guarded
def profile(
    models: Models,
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    diverge: bool = False,
    timeout: float = limits.CALL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **model: Unpack[ModelFlags],
) -> Profiling:
    """Times each operator, by default on the model's own runtime. Otherwise it is like `run`.

    With `diverge`, each `wrong` row also gets the first operator that leaves the reference.
    """
    call = Invocation(Profiling, profile, locals(), max_runs=MAX_TIMED_CALLS)
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=True)
    options = model_options(**model)
    workloads = tensor_workloads(read_models(models, options, progress), request)
    measure = each_model(partial(profile_candidates, diverge=diverge))
    call.measure(targets, workloads, measure, options)
    return call.conclude()
