"""`run`: which candidate is fastest, and is its output right?"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from edgegauge.engine.gate import Gating
from edgegauge.engine.guarded import guarded
from edgegauge.engine.limits import hold_to_limits, read_limits
from edgegauge.engine.options import ModelFlags, PathText, make_folder, sweep_options
from edgegauge.engine.ranking import rank_candidates
from edgegauge.engine.records import Invocation
from edgegauge.engine.replay.gate import gate_jobs
from edgegauge.engine.replay.ranking import rank_replays
from edgegauge.engine.replay.reading import read_replays
from edgegauge.engine.replay.workload import replay_workloads
from edgegauge.engine.runner import Measure, each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.export import require_room_for_outputs, write_files
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reading import Models, read_sweep
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_percentage
from edgegauge.flags.timing import TimingFlags
from edgegauge.record.schema import Record
from edgegauge.runtimes.candidates import Threads


class RunFlags(TimingFlags, ModelFlags):
    pass


@guarded
def run(
    models: Models,
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads | None = None,
    cpus: str | None = None,
    fail_if_slower: float | str | None = None,
    fail_if_changed: bool = False,
    max_latency: float | str | None = None,
    max_size: int | str | None = None,
    max_memory: int | str | None = None,
    export: PathText | None = None,
    save_outputs: PathText | None = None,
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[RunFlags],
) -> Record:
    """Checks and times each model on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge run`, with times in seconds, and `until` and
    `fail_if_slower` as 0.03 or "3%", and `max_latency` as 0.02 or "20ms".
    `progress` is called between measurements with a text and,
    where known, the fraction done. `command` is noted in the record.

    A model may be a capture's folder, whose calls are then replayed. Without `threads`, those get
    as many as the captured program had, and any other model gets one.

    A list of sizes in `dims`, or of shapes in `shapes`, is a sweep: each size gets its own ranking.

    Raises InputError for bad usage or an unreadable file, TargetError if no target can be reached,
    and Interrupted on Ctrl-C. A candidate that fails raises nothing: its row has the status and the
    reason. Nor does a target that is lost on the way: the record's `errors` name it.
    """
    call = Invocation(Record, run, locals())
    limit = parse_percentage("--fail-if-slower", fail_if_slower)
    limits = read_limits(max_latency, max_size, max_memory)
    is_gated = limit is not None or fail_if_changed
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=is_gated)
    points = sweep_options(**call.without_timing(flags))
    # A gate takes its models for versions of one, which the parts of a bundle are not.
    replays = read_replays(models, points[0][1], call.timing, progress)
    read = replays or read_sweep(models, points, progress, opens_bundles=not is_gated)
    if fail_if_changed and _count_models(read) < 2:
        raise InputError("--fail-if-changed compares models. Give the old one, then the new one.")
    jobs = [each.captured.job for each in replays if each.captured and each.captured.job]
    if len(jobs) > len({*jobs}) and (max_size, max_memory) != (None, None):
        raise InputError(
            "--max-size and --max-memory are for one model, and this capture has several. Name "
            "one model's folder in it."
        )
    exports = make_folder("--export", export)
    outputs = make_folder("--save-outputs", save_outputs)
    if outputs:
        require_room_for_outputs(outputs, read, [each.name for each in targets])
    gates: dict[str, Any] = {"fail_if_slower": limit, "fail_if_changed": fail_if_changed or None}
    gates["limits"] = limits
    measure = _measure_for(replays, Gating(limit, fail_if_changed) if is_gated else None)
    results = call.measure(
        targets, replay_workloads(read, request), measure, read[0].options, **gates
    )
    for result in results:
        # In a gate, the old model is only what the new one is compared with.
        rows = [*result.rows.values()]
        is_old = is_gated and _count_models(read) > 1 and not any(row.gate for row in rows)
        if not is_old and (result.run.job or not jobs):
            hold_to_limits(rows, limits)
    write_files(call.record, [each for each in results if not each.run.job], exports, outputs)
    return call.conclude()


def _count_models(read: Sequence[ModelUnderTest]) -> int:
    return len({each.sweep.model if each.sweep else each.name for each in read})


def _measure_for(replays: Sequence[ModelUnderTest], gating: Gating | None) -> Measure[Any]:
    if not gating:
        return rank_replays if replays else each_model(rank_candidates)
    in_jobs = [bool(each.captured and each.captured.job) for each in replays]
    if any(in_jobs) and not all(in_jobs):
        raise InputError("a gate compares whole captures or single models. Name only one kind.")
    return partial(gate_jobs, gating) if any(in_jobs) else gating.measure
