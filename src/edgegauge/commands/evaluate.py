"""`eval`: how good is a model on labelled data, and how fast?"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.engine.budget import alpha_of
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import check_candidates
from edgegauge.engine.export import origin_of, reporting_failure
from edgegauge.engine.guarded import guarded
from edgegauge.engine.job import ModelJob
from edgegauge.engine.options import PathText, Timing, make_folder
from edgegauge.engine.reading import Models, read_models
from edgegauge.engine.records import add_results, conclude, new_record, settings_of
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.rows import ModelResult, rank_rows
from edgegauge.engine.runner import RunConfig, run_on_targets
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.summary import compare_pairs
from edgegauge.engine.together import CheckedModel, build_results, time_together
from edgegauge.files.home import Home
from edgegauge.files.output_folder import OutputFolder
from edgegauge.flags.commands import EVALUATE
from edgegauge.record.schema import Evaluation
from edgegauge.report.spreadsheet import as_csv
from edgegauge.runtimes.candidates import Threads
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.stopping import Question, WhichIsFastest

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
    detections: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Evaluation:
    """Gives each row its `accuracy` on `data`. Without `runtimes`, each model's own is used.

    `detections` is a folder for a detector's results in COCO's format. Otherwise it is like `run`.
    """
    repeat = repeat_command("eval", EVALUATE, given_to(evaluate, locals()))
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=True)
    (options, reading), timing = split_flags(flags), Timing(time)
    read = read_models(models, options, progress)
    evaluator = Evaluator(
        prepare_datasets(data, read, None, **reading), keeps_boxes=detections is not None
    )
    config = RunConfig(read, request, timing, timeout)
    record = new_record(
        Evaluation, command, settings_of(options, time=time, timeout=timeout), repeat
    )
    folder = make_folder("--detections", detections)
    if folder:
        folder.require_room("row[0-9].json", "row[0-9][0-9].json", ROW_NAMES)
    results = run_on_targets(targets, config, partial(_measure, evaluator), progress)
    measured = add_results(record, results)
    evaluator.add_to(record, measured)
    if folder:
        _save_detections(record, measured, evaluator, folder)
    return conclude(record, results)


def _measure(evaluator: Evaluator, jobs: Sequence[ModelJob]) -> list[ModelResult]:
    """All rows take turns, and each is compared with the first."""
    with jobs[0].exclusive():
        models = [_check_and_evaluate(evaluator, job) for job in jobs]
        checked = [each for model in models for each in model.checked]
        jobs[0].session.attempt(partial(evaluator.scoreboard.require_any, checked))
        results = build_results(models, time_together(models, _against_the_first))
    if not results[1:]:
        return [rank_rows(results[0])]
    timed = [row for result in results for row in result.rows.values() if row.generations]
    compare_pairs([(row, timed[0]) for row in timed[1:]], alpha_of(jobs[0].timing))
    for result in results if timed else ():
        result.run.baseline = timed[0].id
    return results


def _check_and_evaluate(evaluator: Evaluator, job: ModelJob) -> CheckedModel:
    reference = compute_reference(job)
    checked = check_candidates(job, reference)
    # A `wrong` row gets no time, but its accuracy says how much the error matters.
    with job.outside_budget():
        for each in (each for each in checked if each.output_check):
            job.session.attempt(partial(evaluator.evaluate, job, reference, each))
    return CheckedModel(job, reference, checked, job.seconds)


def _against_the_first(measurements: Mapping[CheckedCandidate, Measurement]) -> Question:
    return WhichIsFastest([*measurements.values()], True)


def _save_detections(
    record: Evaluation, results: Sequence[ModelResult], evaluator: Evaluator, folder: OutputFolder
) -> None:
    rows = enumerate((pair for result in results for pair in result.rows.items()), 1)
    found = {
        f"row{number}.json": (row, each.metrics)
        for number, (checked, row) in rows
        if (each := evaluator.evaluated.get(checked)) and isinstance(each.metrics, DetectionMetrics)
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
