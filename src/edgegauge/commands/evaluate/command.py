"""`eval`: how good is a model on labelled data, and how fast?"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import msgspec

from edgegauge import limits
from edgegauge.commands.evaluate.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.commands.evaluate.detection import DetectionMetrics
from edgegauge.commands.evaluate.evaluator import Evaluator
from edgegauge.engine.checking import check_candidates
from edgegauge.engine.job import ModelJob
from edgegauge.engine.options import PathText, Timing, make_folder
from edgegauge.engine.reading import Models, read_models
from edgegauge.engine.records import add_results, conclude, new_record, settings_of
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.rows import ModelResult, build_result, rank_rows
from edgegauge.engine.runner import RunConfig, each_model, run_on_targets
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.timing import time_candidates, which_is_fastest
from edgegauge.flags.commands import EVALUATE
from edgegauge.record.schema import Evaluation
from edgegauge.runtimes.candidates import Threads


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
    evaluator = Evaluator(prepare_datasets(data, read, None, **reading))
    config = RunConfig(read, request, timing, timeout)
    record = new_record(
        Evaluation, command, settings_of(options, time=time, timeout=timeout), repeat
    )
    folder = make_folder("--detections", detections)
    results = run_on_targets(targets, config, each_model(partial(_measure, evaluator)), progress)
    measured = add_results(record, results)
    evaluator.add_to(record, measured)
    if folder:
        _save_detections(record, measured, evaluator, folder)
    return conclude(record, results)


def _measure(evaluator: Evaluator, job: ModelJob) -> ModelResult:
    reference = compute_reference(job)
    checked = check_candidates(job, reference)
    # A `wrong` row gets no time, but its accuracy says how much the error matters.
    with job.outside_budget():
        for each in (each for each in checked if each.output_check):
            job.session.attempt(partial(evaluator.evaluate, job, reference, each))
    timings = time_candidates(job, checked, which_is_fastest)
    return rank_rows(build_result(job, reference, checked, timings))


def _save_detections(
    record: Evaluation, results: Sequence[ModelResult], evaluator: Evaluator, folder: Path
) -> None:
    for number, checked in enumerate((each for result in results for each in result.rows), 1):
        if (each := evaluator.evaluated.get(checked)) and isinstance(
            each.metrics, DetectionMetrics
        ):
            path = folder / f"row{number}.json"
            try:
                path.write_bytes(msgspec.json.encode(each.metrics.detections()))
            except OSError as error:
                record.errors.append(f"{path} could not be written: {error.strerror}.")
