"""`eval`: how good is a model on labelled data, and how fast?"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.drop_limit import check_drop
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.accuracy.row_losses import rows_of_reference, with_losses
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.comparison import compare_pairs
from edgegauge.engine.exports import reporting_failure
from edgegauge.engine.guarded import guarded
from edgegauge.engine.limits import hold_to_limits, read_limits
from edgegauge.engine.options import PathText, make_folder
from edgegauge.engine.ranking import rank_rows
from edgegauge.engine.records import Invocation
from edgegauge.engine.rows import build_results
from edgegauge.engine.runner import all_models
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.export import export_models, file_stems, origin_of
from edgegauge.engine.tensors.reading import Models, read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload, tensor_workloads
from edgegauge.engine.timing import CheckedModel, time_candidates
from edgegauge.errors import InputError
from edgegauge.exporting.choice import recommended_rows
from edgegauge.files.home import Home
from edgegauge.files.output_folder import OutputFolder
from edgegauge.record.limits import Limits
from edgegauge.record.schema import Evaluation
from edgegauge.report.spreadsheet import as_csv
from edgegauge.runtimes.candidates import Threads
from edgegauge.timing.stopping import WhichIsFastest

# COCO's format for results is a bare list, with no place for a model's name.
ROW_NAMES = "row-names.csv"


@guarded
def evaluate(
    models: Models,
    runtimes: str | Sequence[str] = (),
    *,
    data: PathText,
    target: str | Sequence[str] = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    max_latency: float | str | None = None,
    max_size: int | str | None = None,
    max_memory: int | str | None = None,
    max_accuracy_drop: float | None = None,
    detections: PathText | None = None,
    export: PathText | None = None,
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Evaluation:
    """Gives each row its `accuracy` on `data`. Without `runtimes`, each model's own is used.

    `detections` is a folder for a detector's results in COCO's format. Otherwise it is like `run`.
    """
    call = Invocation(Evaluation, evaluate, locals())
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=True)
    most = read_limits(max_latency, max_size, max_memory, max_accuracy_drop)
    options, reading = split_flags(flags)
    read = read_models(models, options, progress)
    datasets = prepare_datasets(data, read, None, **reading)
    evaluator = Evaluator(datasets, keeps_boxes=detections is not None)
    folder = make_folder("--detections", detections)
    if folder:
        folder.require_room("row[0-9].json", "row[0-9][0-9].json", ROW_NAMES)
    exports = make_folder("--export", export)
    measure = all_models(partial(_measure, evaluator, most))
    measured = call.measure(targets, tensor_workloads(read, request), measure, options, limits=most)
    evaluator.add_to(call.record, measured)
    if exports:
        _export_fastest(call.record, measured, exports)
    if folder:
        _save_detections(call.record, measured, evaluator, folder)
    return call.conclude()


def _measure(
    evaluator: Evaluator, most: Limits | None, workloads: Sequence[TensorWorkload]
) -> list[TensorResult]:
    """Let all rows take turns, and compare each with the first."""
    first, points = workloads[0], most.accuracy_drop if most else None
    is_alone = not (workloads[1:] or first.candidates[1:] or first.model.reference)
    if points is not None and is_alone:
        raise InputError(
            "--max-accuracy-drop needs something to compare with. Give the old model first, or "
            "name it with --reference."
        )
    models = [_check_and_evaluate(evaluator, each) for each in workloads]
    references = [rows_of_reference(evaluator, each.workload, models) for each in models]
    models = [with_losses(evaluator, *pair) for pair in zip(models, references, strict=True)]
    checked = [each for model in models for each in model.checked]
    workloads[0].session.attempt(partial(evaluator.scoreboard.require_any, checked))
    timings = time_candidates(models, lambda timed: WhichIsFastest([[*timed.values()]], True))
    results = build_results(models, timings)
    _compare_times(results, timings.alpha)
    # The old model is only what the others are compared with.
    held = results[1:] if points is not None and results[1:] else results
    for result in held:
        hold_to_limits(result.rows.values(), most)
    if points is not None:
        is_by_reference = first.model.reference and not results[1:]
        baselines = references[0] if is_by_reference else models[0].checked
        _hold_to_accuracy(evaluator, points, held, baselines)
        for result in () if is_by_reference else held:
            _withdraw_unfair_passes(evaluator, results[0], result)
    return results


def _compare_times(results: Sequence[TensorResult], alpha: float) -> None:
    if not results[1:]:
        rank_rows(results, alpha)
        return
    timed = [row for result in results for row in result.rows.values() if row.generations]
    compare_pairs([(row, timed[0]) for row in timed[1:]], alpha)
    for result in results if timed else ():
        result.run.baseline = timed[0].id


def _hold_to_accuracy(
    evaluator: Evaluator,
    points: float,
    results: Sequence[TensorResult],
    baselines: Sequence[CheckedCandidate],
) -> None:
    """The baseline is the first that has a score. It proves nothing if it is itself wrong."""
    first = next(filter(None, map(evaluator.scored, baselines)), None)
    baseline = first if first and first.checked.is_right else None
    for checked, row in (pair for result in results for pair in result.rows.items()):
        if row.status == "ok" or evaluator.scored(checked):
            row.limits.append(check_drop(points, evaluator.scored(checked), baseline))


class _Scaling(NamedTuple):
    used: object
    is_stated: bool


def _image_scaling(evaluator: Evaluator, result: TensorResult) -> _Scaling | None:
    """None where the model gets no pixels, or takes them as they are."""
    model = result.workload.model
    feeder, tensor = evaluator.eval_sets[model].feeder, model.fixed.tensors[0]
    given = feeder.preprocessing
    if not feeder.has_pixels or not (used := given.normalisation(tensor)):
        return None
    return _Scaling(used, bool(given.mean or given.std or tensor.mean or tensor.std))


def _withdraw_unfair_passes(evaluator: Evaluator, old: TensorResult, new: TensorResult) -> None:
    """An old model that is fed wrongly scores so badly that any new one would pass."""
    theirs = evaluator.eval_sets[old.workload.model]
    before, after = _image_scaling(evaluator, old), _image_scaling(evaluator, new)
    if theirs.use.hints:
        reason = (
            f"a setting is probably wrong for {old.run.name}. {theirs.use.hints[0].rstrip('.')}"
        )
    elif (
        before and after and after.is_stated and not before.is_stated and before.used != after.used
    ):
        reason = (
            "only the new model states how images are scaled. Add --preset, or --mean and --std"
        )
    else:
        return
    for row in new.rows.values():
        if row.limits and (last := row.limits[-1]).kind == "accuracy" and last.verdict == "met":
            row.limits[-1] = replace(last, verdict="unproven", high=None, reason=reason)


def _export_fastest(record: Evaluation, results: Sequence[TensorResult], to: OutputFolder) -> None:
    ids = {row.id for row in recommended_rows(record)}
    for result, stem in zip(results, file_stems(results), strict=True):
        export_models(record, result, to, stem, [c for c, r in result.rows.items() if r.id in ids])


def _check_and_evaluate(
    evaluator: Evaluator, workload: TensorWorkload
) -> CheckedModel[TensorWorkload]:
    workload.compute_reference()
    workload.takes_untimed = True
    checked = workload.check_candidates()
    # A `wrong` row gets no time, but its accuracy says how much the error matters.
    with workload.outside_budget():
        for each in (each for each in checked if each.output_check):
            workload.session.attempt(partial(evaluator.evaluate, workload, each))
    return CheckedModel(workload, [*map(evaluator.scoreboard.review, checked)], workload.seconds)


def _save_detections(
    record: Evaluation, results: Sequence[TensorResult], evaluator: Evaluator, folder: OutputFolder
) -> None:
    rows = enumerate((pair for result in results for pair in result.rows.items()), 1)
    found = {
        f"row{number}.json": (row, each.metrics)
        for number, (checked, row) in rows
        if (each := evaluator.result_of(checked)) and isinstance(each.metrics, DetectionMetrics)
    }

    def fill(draft: Path) -> None:
        for name, (_, metrics) in found.items():
            with (draft / name).open("wb") as file:
                file.writelines(metrics.results_json())
        lines = [[name, row.model, row.candidate, row.target] for name, (row, _) in found.items()]
        names = as_csv(["file", "model", "candidate", "target"], Home().hide_all(lines))
        (draft / ROW_NAMES).write_bytes(names)

    if found:
        with reporting_failure(record, folder):
            written = folder.replace_all(fill, origin_of(results[0], folder))
            record.warnings += written.warnings
            for name, (row, _) in found.items():
                assert row.accuracy
                row.accuracy.detections = str(written.paths[name])
