"""`run`: which candidate is fastest, and is its output right?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from edgegauge import limits
from edgegauge.commands.export import export_models, file_stems, save_outputs
from edgegauge.commands.gate import GatedContest
from edgegauge.engine.options import (
    ModelFlags,
    PathText,
    Timing,
    make_folder,
    parse_percentage,
    require_range,
    sweep_options,
)
from edgegauge.engine.records import Models, conduct, new_record, read_sweep
from edgegauge.engine.runner import RunConfig
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.steps import Contest
from edgegauge.errors import InputError
from edgegauge.record.schema import Record, Settings
from edgegauge.runtimes.candidates import Threads
from edgegauge.timing.thermal import Cooling


def run(
    models: Models,
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    until: float | str | None = None,
    runs: int | None = None,
    max_runs: int | None = None,
    warmup: int | None = None,
    one_at_a_time: bool = False,
    rate: float | None = None,
    sustain: float | None = None,
    cool_to: float | None = None,
    cool_wait: float = limits.COOLING_SECONDS,
    lock_clocks: float | None = None,
    fail_if_slower: float | str | None = None,
    fail_if_changed: bool = False,
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    save_outputs: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **model: Unpack[ModelFlags],
) -> Record:
    """Checks and times each model on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge run`, with times in seconds, and `until` and
    `fail_if_slower` as 0.03 or "3%". `progress` is called between measurements with a text and,
    where known, the fraction done. `command` is noted in the record.

    A list of sizes in `dims`, or of shapes in `shapes`, is a sweep: each size gets its own ranking.

    Raises InputError for bad usage or an unreadable file, TargetError if no target can be reached,
    and Interrupted on Ctrl-C. A candidate that fails raises nothing: its row has the status and the
    reason. Nor does a target that is lost on the way: the record's `errors` name it.
    """
    limit = parse_percentage("--fail-if-slower", fail_if_slower)
    is_gated = limit is not None or fail_if_changed
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=is_gated)
    timing = Timing(
        time,
        runs,
        warmup,
        one_at_a_time,
        max_runs,
        rate,
        sustain,
        parse_percentage("--until", until),
    )
    require_range("--cool-to", cool_to, 1, 150)
    require_range("--cool-wait", cool_wait, 0, limits.BUDGET_SECONDS)
    require_range("--lock-clocks", lock_clocks, 1, 100)
    subjects = read_sweep(models, sweep_options(**model), progress)
    options = subjects[0].options
    work = RunConfig(subjects, request, timing, timeout, Cooling(cool_to, cool_wait), lock_clocks)
    if fail_if_changed and len({s.sweep.model if s.sweep else s.name for s in subjects}) < 2:
        raise InputError("--fail-if-changed compares models. Give the old one, then the new one.")
    if is_gated:
        contest = partial(GatedContest, limit=limit, fail_if_changed=fail_if_changed, fields={})
        work = replace(work, contest=contest)
    folders = make_folder("--export", export), make_folder("--save-outputs", save_outputs)
    settings = Settings(
        seed=options.seed,
        time=time,
        until=timing.until,
        runs=runs,
        max_runs=max_runs,
        warmup=warmup,
        rate=rate,
        sustain=sustain,
        cool_to=cool_to,
        cool_wait=cool_wait,
        lock_clocks=lock_clocks,
        timeout=timeout,
        tolerance=options.tolerance,
        task=options.task,
        fail_if_slower=limit,
        fail_if_changed=fail_if_changed or None,
    )
    record = new_record(Record, command, settings)
    write_files = partial(_write_files, record, len(targets) > 1, *folders)
    return conduct(record, work, targets, progress, write_files)


def _write_files(
    record: Record,
    name_targets: bool,
    export: Path | None,
    outputs: Path | None,
    contests: Sequence[Contest],
) -> None:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    for contest, stem in zip(
        contests, file_stems(contests, name_targets=name_targets), strict=True
    ):
        try:
            if export:
                export_models(contest, export, stem)
            if outputs:
                save_outputs(contest, outputs / stem if len(contests) > 1 else outputs)
        except OSError as error:
            record.errors.append(
                f"{error.filename or export or outputs} could not be written: {error.strerror}."
            )
