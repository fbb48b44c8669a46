"""`eval`: how good is a model on labelled data, and how fast?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Unpack

import msgspec

from edgegauge import limits
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.evaluate.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.commands.evaluate.detection import DetectionMetrics
from edgegauge.commands.evaluate.evaluator import Evaluator
from edgegauge.engine.options import PathText, Timing, make_folder
from edgegauge.engine.records import Models, conduct, new_record, read_models
from edgegauge.engine.runner import RunConfig
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.steps import Contest
from edgegauge.record.schema import Evaluation, Settings
from edgegauge.runtimes.candidates import Threads
from edgegauge.timing.thermal import ThermalMonitor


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
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=True)
    (options, reading), timing = split_flags(flags), Timing(time)
    subjects = read_models(models, options, progress)
    evaluator = Evaluator(prepare_datasets(data, subjects, None, **reading))
    work = RunConfig(
        subjects, request, timing, timeout, contest=partial(MarkedContest, evaluator=evaluator)
    )
    settings = Settings(
        seed=options.seed,
        time=time,
        timeout=timeout,
        tolerance=options.tolerance,
        task=options.task,
    )
    record, folder = (
        new_record(Evaluation, command, settings),
        make_folder("--detections", detections),
    )

    def finish(contests: Sequence[Contest]) -> None:
        evaluator.finish(record, contests)
        if folder:
            _save_detections(record, evaluator, folder)

    return conduct(record, work, targets, progress, finish)


@dataclass(eq=False)
class MarkedContest(Contest):
    evaluator: Evaluator

    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        """A `wrong` row gets no time, but its accuracy says how much the error matters."""
        before = monotonic()
        for entry in (entry for entry in self.entries if entry.attempt.output_check):
            self.evaluator.mark(self, entry)
        super().measure(reference, thermal, started + monotonic() - before)


def _save_detections(record: Evaluation, evaluator: Evaluator, folder: Path) -> None:
    places = {row.id: number for number, row in enumerate(record.rows, 1)}
    for each in evaluator.marked:
        if isinstance(each.metrics, DetectionMetrics):
            path = folder / f"row{places[each.row.id]}.json"
            try:
                path.write_bytes(msgspec.json.encode(each.metrics.detections()))
            except OSError as error:
                record.errors.append(f"{path} could not be written: {error.strerror}.")
