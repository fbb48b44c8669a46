"""`tune`: the fastest configuration that is still right, proven against the default."""

from collections.abc import Sequence
from typing import Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, prepare_datasets, split_flags
from edgegauge.commands.tune.tuner import TuneRequest, tune_model
from edgegauge.engine.guarded import guarded
from edgegauge.engine.limits import read_limits
from edgegauge.engine.options import PathText, as_list, make_folder
from edgegauge.engine.records import Invocation
from edgegauge.engine.replay.reading import read_replays
from edgegauge.engine.replay.workload import replay_workloads
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.export import export_models, file_stems
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.errors import InputError
from edgegauge.files.output_folder import OutputFolder
from edgegauge.flags import declared
from edgegauge.record.schema import Tuning
from edgegauge.record.tuning import Objective, Search
from edgegauge.runtimes.candidates import Threads, named_for, parse_threads
from edgegauge.runtimes.snippets.compose import snippet_for
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal
from edgegauge.search.settings.space import parse_scopes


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
    max_latency: float | str | None = None,
    max_size: int | str | None = None,
    max_memory: int | str | None = None,
    exhaustive: bool = False,
    data: PathText | None = None,
    max_accuracy_drop: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Tuning:
    """Searches runtimes, backends, threads, cores and options. The winner's row is the first.

    `runtimes` narrow the search, and what they set stays fixed. Of a capture, each model has a
    search of its own, the costliest first. Otherwise it is like `run`.
    """
    call = Invocation(Tuning, tune, locals())
    declared.OBJECTIVE.check(objective)
    targets, request = parse_request([target], runtimes, 1, cpus)
    counts = None if threads is None else parse_threads(threads)
    scopes = parse_scopes(
        named_for(targets, as_list(runtimes)), counts, cpus, remote=targets[0].is_remote
    )
    most = read_limits(max_latency, max_size, max_memory, max_accuracy_drop)
    if data is None and max_accuracy_drop is not None:
        raise InputError("--max-accuracy-drop needs labelled samples. Give them with --data.")
    options, reading = split_flags(flags, has_data=data is not None)
    replays = read_replays(model, options, call.timing, progress, as_jobs=False)
    read, limit = replays or read_models(model, options, progress), None
    if replays and (objective != "median" or data is not None):
        flag = "--objective" if data is None else "--data"
        raise InputError(
            f"{flag} does not go with a capture, which is tuned for the time of all its calls. "
            "Leave it out."
        )
    if read[1:] and (max_latency, max_size) != (None, None):
        raise InputError(
            "--max-latency and --max-size are for one model, and this capture has several. Name "
            "one model's folder in it."
        )
    if data is not None:
        dataset = prepare_datasets(data, read, None, **reading)[read[0]]
        limit = AccuracyLimit(read[0], dataset, max_accuracy_drop, "default")
    max_bytes = most.memory_bytes if most else None
    searches = {
        each: Search(objective=objective, exhaustive=exhaustive, max_memory_bytes=max_bytes)
        for each in read
    }
    call.record.search, *call.record.more_searches = searches.values()
    folder = make_folder("--export", export)
    asked = TuneRequest(scopes, counts, cpus, limit, Goal(objective, most))

    def measure(workload: TensorWorkload) -> TensorResult:
        return tune_model(asked, searches[workload.model], workload)

    workloads = replay_workloads(read, request)
    measured = call.measure(targets, workloads, each_model(measure), options, limits=most)
    if limit:
        limit.evaluator.add_to(call.record, measured)
    for result, stem in zip(measured, file_stems(measured), strict=True):
        _hand_over(call.record, searches[result.workload.model], result, folder, stem)
    return call.conclude()


def _hand_over(
    record: Tuning, search: Search, result: TensorResult, export: OutputFolder | None, stem: str
) -> None:
    """Export the winner's file, and write its snippet."""
    for winner, row in result.rows.items():
        if row.id != search.winner or not (setup := winner.setup):
            continue
        if export:
            export_models(record, result, export, stem, [winner])
        path = row.exported or str(setup.artifact.model.path)
        search.snippet = row.program.command if row.program else snippet_for(setup, path)
