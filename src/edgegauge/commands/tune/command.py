"""`tune`: the fastest configuration that is still right, proven against the default."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack, get_args

from edgegauge import limits
from edgegauge.commands.evaluate.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.commands.evaluate.evaluator import Evaluator
from edgegauge.commands.export import export_models, file_stems
from edgegauge.commands.tune.space import parse_scopes
from edgegauge.commands.tune.tuner import Tuner
from edgegauge.engine.options import (
    PathText,
    Timing,
    as_list,
    make_folder,
    parse_size,
    require_range,
)
from edgegauge.engine.records import conduct, new_record, read_models
from edgegauge.engine.rows import Entry
from edgegauge.engine.runner import RunConfig
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.steps import Contest
from edgegauge.errors import InputError
from edgegauge.record.schema import Settings, Tuning
from edgegauge.record.tuning import Objective, Search
from edgegauge.runtimes.candidates import Threads, parse_threads
from edgegauge.runtimes.snippets.compose import snippet_for


def tune(
    model: PathText,
    runtimes: str | Sequence[str] = (),
    *,
    target: str = "local",
    threads: Threads | None = None,
    cpus: str | None = None,
    time: float | None = None,
    objective: Objective = "median",
    max_memory: int | str | None = None,
    exhaustive: bool = False,
    data: PathText | None = None,
    max_accuracy_drop: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Tuning:
    """Searches runtimes, backends, threads, cores and options. The winner's row is the first.

    `runtimes` narrow the search, and what they set stays fixed. Otherwise it is like `run`.
    """
    if objective not in get_args(Objective):
        raise InputError(f'--objective cannot be "{objective}". Choose from median, p90, cold.')
    targets, request = parse_request([target], runtimes, 1, cpus)
    counts = None if threads is None else parse_threads(threads)
    scopes = parse_scopes(as_list(runtimes), counts, cpus, remote=targets[0].is_remote)
    search = Search(objective=objective, exhaustive=exhaustive)
    search.max_memory_bytes = parse_size("--max-memory", max_memory)
    if (data is None) != (max_accuracy_drop is None):
        raise InputError("--data and --max-accuracy-drop go together. Give both.")
    require_range("--max-accuracy-drop", max_accuracy_drop, 0, 100)
    (options, reading), timing = split_flags(flags, has_data=data is not None), Timing(time)
    subjects = read_models(model, options, progress)
    evaluator = (
        None if data is None else Evaluator(prepare_datasets(data, subjects, None, **reading))
    )
    gate = partial(_keeps_accuracy, evaluator, max_accuracy_drop or 0) if evaluator else None
    contest = partial(Tuner, search=search, scopes=scopes, threads=counts, cpus=cpus, gate=gate)
    work = RunConfig(subjects, request, timing, timeout, contest=contest)
    settings = Settings(
        seed=options.seed,
        time=time,
        timeout=timeout,
        tolerance=options.tolerance,
        task=options.task,
    )
    record = new_record(Tuning, command, settings)
    record.search = search
    finish = partial(_hand_over, record, evaluator, make_folder("--export", export))
    return conduct(record, work, targets, progress, finish)


def _keeps_accuracy(
    evaluator: Evaluator, points: float, contest: Contest, default: Entry | None, leader: Entry
) -> str | None:
    figures = []
    for entry in (default or leader, leader):
        if not entry.row.accuracy and not entry.attempt.error:
            evaluator.mark(contest, entry)
        if not entry.row.accuracy:
            return f"{entry.candidate.text} failed on the data"
        figures.append(100 * (entry.row.accuracy.headline[0] or 0))
    if round(figures[0] - figures[1], 9) > points:
        return (
            f"its accuracy is {figures[1]:.2f}% against the default's {figures[0]:.2f}%, past "
            "--max-accuracy-drop"
        )
    return None


def _hand_over(
    record: Tuning, evaluator: Evaluator | None, export: Path | None, contests: Sequence[Contest]
) -> None:
    if evaluator:
        evaluator.finish(record, contests)
    for contest, stem in zip(contests, file_stems(contests, name_targets=False), strict=True):
        winner = contest.winner if isinstance(contest, Tuner) else None
        if not winner or not (setup := winner.attempt.setup):
            return
        row = winner.row
        try:
            if export:
                export_models(contest, export, stem, [winner])
        except OSError as error:
            record.errors.append(f"{export} could not be written: {error.strerror}.")
        path = row.exported or str(setup.artifact.model.path)
        record.search.snippet = row.program.command if row.program else snippet_for(setup, path)
