"""`score`: what would a challenge give this model?"""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import DataFlags, prepare_datasets
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.commands.challenge.frontier import find_frontier
from edgegauge.commands.challenge.rules import read_rules
from edgegauge.commands.challenge.scoring import Scorer
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import ModelOptions, PathText
from edgegauge.engine.records import Invocation
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import tensor_workloads
from edgegauge.errors import InputError
from edgegauge.record.schema import Scoring


@guarded
def score(
    model: PathText,
    runtimes: str | Sequence[str] = (),
    *,
    rules: PathText,
    data: PathText,
    baseline: PathText | None = None,
    target: str = "local",
    cpus: str | None = None,
    timeout: float = limits.CALL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **reading: Unpack[DataFlags],
) -> Scoring:
    """Validates the model, and if it passes, gives each row its `score`.

    `baseline` is a table of latencies and accuracies to fit the frontier to.
    """
    call = Invocation(Scoring, score, locals())
    ruling = read_rules(rules)
    ruling.require_budget()
    frontier = find_frontier(ruling, None if baseline is None else Path(baseline))
    targets, request = parse_request(
        target, runtimes or ruling.runtime or (), 1, cpus, own_runtime=True
    )
    if any(candidate.threads != 1 for candidate in request.named):
        raise InputError("a challenge is scored on one thread. Leave threads= out of -r.")
    options = ModelOptions(preprocessing=ruling.image_preprocessing(), has_data=True)
    (read,) = read_models(model, options, progress)
    if ruling.task == "classify":
        del read.counted_outputs[1:]
    reading["label_offset"] = reading.get("label_offset") or ruling.label_offset
    eval_sets = prepare_datasets(data, [read], task=ruling.task, **reading)
    call.record.rules = ruling.name
    measure = each_model(Scorer(ruling, eval_sets[read], frontier).measure)
    results = call.measure(targets, tensor_workloads([read], request), measure)
    Evaluator(eval_sets).add_to(call.record, results)
    return call.conclude()
