"""`tune`: the fastest configuration that is still right, proven against the default."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.tune.space import parse_scopes
from edgegauge.commands.tune.trials import Tried
from edgegauge.commands.tune.tuner import TuneRequest, tune_model
from edgegauge.engine.export import export_models, file_stems
from edgegauge.engine.guarded import guarded
from edgegauge.engine.job import ModelJob
from edgegauge.engine.options import (
    PathText,
    Timing,
    as_list,
    make_folder,
)
from edgegauge.engine.reading import read_models
from edgegauge.engine.records import add_results, conclude, new_record, settings_of
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.runner import RunConfig, each_model, run_on_targets
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.errors import InputError
from edgegauge.files.output_folder import OutputFolder
from edgegauge.flags import declared
from edgegauge.flags.commands import TUNE
from edgegauge.flags.parsing import parse_size
from edgegauge.record.schema import Tuning
from edgegauge.record.tuning import Objective, Search
from edgegauge.runtimes.candidates import Threads, parse_threads
from edgegauge.runtimes.snippets.compose import snippet_for


@guarded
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
    repeat = repeat_command("tune", TUNE, given_to(tune, locals()))
    declared.OBJECTIVE.check(objective)
    targets, request = parse_request([target], runtimes, 1, cpus)
    counts = None if threads is None else parse_threads(threads)
    scopes = parse_scopes(as_list(runtimes), counts, cpus, remote=targets[0].is_remote)
    search = Search(objective=objective, exhaustive=exhaustive)
    search.max_memory_bytes = parse_size("--max-memory", max_memory)
    if (data is None) != (max_accuracy_drop is None):
        raise InputError("--data and --max-accuracy-drop go together. Give both.")
    declared.MAX_ACCURACY_DROP.check(max_accuracy_drop)
    (options, reading), timing = split_flags(flags, has_data=data is not None), Timing(time)
    models = read_models(model, options, progress)
    evaluator = None if data is None else Evaluator(prepare_datasets(data, models, None, **reading))
    constraint = partial(_keeps_accuracy, evaluator, max_accuracy_drop or 0) if evaluator else None
    config = RunConfig(models, request, timing, timeout)
    record = new_record(Tuning, command, settings_of(options, time=time, timeout=timeout), repeat)
    record.search, folder = search, make_folder("--export", export)
    measure = each_model(partial(tune_model, TuneRequest(scopes, counts, cpus, constraint), search))
    results = run_on_targets(targets, config, measure, progress)
    measured = add_results(record, results)
    if evaluator:
        evaluator.add_to(record, measured)
    for result, stem in zip(measured, file_stems(measured), strict=True):
        _hand_over(record, result, folder, stem)
    return conclude(record, results)


def _keeps_accuracy(
    evaluator: Evaluator,
    points: float,
    job: ModelJob,
    reference: ReferenceData,
    default: Tried | None,
    leader: Tried,
) -> str | None:
    percents = []
    for tried in (default or leader, leader):
        checked = tried.checked
        if checked not in evaluator.evaluated and not checked.error:
            evaluator.evaluate(job, reference, checked)
        if checked not in evaluator.evaluated:
            if tried is default:
                evaluator.scoreboard.require_any([checked])
            if tried.measurement:
                tried.measurement.failure = checked.error
            return f"{checked.candidate.text} failed on the data"
        percents.append(100 * (evaluator.evaluated[checked].accuracy.headline[0] or 0))
    if round(percents[0] - percents[1], 9) > points:
        return (
            f"its accuracy is {percents[1]:.2f}% against the default's {percents[0]:.2f}%, past "
            "--max-accuracy-drop"
        )
    return None


def _hand_over(record: Tuning, result: ModelResult, export: OutputFolder | None, stem: str) -> None:
    """Exports the winner's file, and writes its snippet."""
    for winner, row in result.rows.items():
        if row.id != record.search.winner or not (setup := winner.setup):
            continue
        if export:
            export_models(record, result, export, stem, [winner])
        path = row.exported or str(setup.artifact.model.path)
        record.search.snippet = row.program.command if row.program else snippet_for(setup, path)
