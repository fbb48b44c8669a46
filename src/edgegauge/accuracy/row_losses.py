"""Holds each row of `eval` to the best score of the same model, or of its --reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.accuracy.loss import measure_loss, with_loss
from edgegauge.accuracy.metrics import Metrics
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.engine.timing import CheckedModel
from edgegauge.runtimes.candidates import Candidate

Model = CheckedModel[TensorWorkload]


def with_losses(
    evaluator: Evaluator, model: Model, reference_rows: Sequence[CheckedCandidate]
) -> Model:
    """Return the model with each row's loss as evidence."""
    own = _scores(evaluator, model.checked)
    if not own:
        return model
    baselines = {checked.label: metrics for checked, metrics in own.items()}
    if reference := model.workload.model.reference:
        for checked, metrics in _scores(evaluator, reference_rows).items():
            baselines[f"{reference.name} on {checked.label}"] = metrics
    name, best = max(baselines.items(), key=lambda item: item[1].figure(item[1].scored))
    # Any of them could have been the best by luck.
    comparisons = max(1, len(baselines) - 1)
    checked_rows = [
        with_loss(each, measure_loss(own[each], best, name, comparisons)) if each in own else each
        for each in model.checked
    ]
    return replace(model, checked=checked_rows)


def _scores(
    evaluator: Evaluator, rows: Sequence[CheckedCandidate]
) -> dict[CheckedCandidate, Metrics]:
    found = ((each, evaluator.result_of(each)) for each in rows if each.is_right)
    return {checked: result.metrics for checked, result in found if result}


def rows_of_reference(
    evaluator: Evaluator, workload: TensorWorkload, models: Sequence[Model]
) -> Sequence[CheckedCandidate]:
    """Return the rows of --reference if it is among `models`, or score it on its own runtime."""
    reference, runner = workload.model.reference, workload.reference.runner
    own = next(model for model in models if model.workload is workload)
    if not reference or not _scores(evaluator, own.checked):
        return []
    for model in models:
        if model.workload.model.source.model.sha256 == reference.model.sha256:
            return [] if model.workload is workload else model.checked
    if not runner or not workload.session.locate(runner.setup.runtime):
        return []
    blank = CheckedCandidate(Candidate(runner.setup.runtime, threads=1), workload.name)
    backend, artifact = blank.candidate.backends[0], workload.conversions.reference_file()
    with workload.outside_budget():
        checked = workload.session.attempt(
            partial(workload.checker().check_file, blank, backend, artifact)
        )
        if checked and checked.is_right:
            workload.session.attempt(partial(evaluator.evaluate, workload, checked))
    return [checked] if checked else []
