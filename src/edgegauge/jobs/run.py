"""`run`: which candidate is fastest, and is its output right?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import edgegauge
from edgegauge import limits
from edgegauge.data.images import Preprocessing
from edgegauge.data.supplied import Given
from edgegauge.errors import InputError
from edgegauge.jobs.bench import Progress, now
from edgegauge.jobs.candidates import Threads, parse_candidates, parse_threads
from edgegauge.jobs.export import export_models, file_stems, save_outputs
from edgegauge.jobs.options import ModelOptions, PathText, Timing, make_folder, require_range
from edgegauge.jobs.saving import save_record
from edgegauge.jobs.subject import Subject, distinct_names
from edgegauge.jobs.visit import Visit, Work, make_visits, plan_visits
from edgegauge.measure.climate import Cooling
from edgegauge.record.schema import Record, Settings
from edgegauge.sources.resolve import resolve
from edgegauge.targets.choice import choose_targets
from edgegauge.targets.topology import parse_cpus


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `run`. `record` holds what was measured, and has been saved."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


def run(
    models: PathText | Sequence[PathText],
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    runs: int | None = None,
    max_runs: int | None = None,
    warmup: int | None = None,
    one_at_a_time: bool = False,
    rate: float | None = None,
    sustain: float | None = None,
    cool_to: float | None = None,
    cool_wait: float = limits.COOLING_SECONDS,
    lock_clocks: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    seed: int = 0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    signature: str | None = None,
    inputs: Given | None = None,
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    bgr: bool = False,
    crop: float | None = None,
    expect: Given | None = None,
    reference: PathText | None = None,
    outputs: str | Sequence[str] = (),
    tolerance: float | None = None,
    export: PathText | None = None,
    save_outputs: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
) -> Record:
    """Checks and times each model on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge run`, with times in seconds. `progress` is called
    between measurements with a text and, where known, the fraction done. `command` is noted in the
    record.

    Raises InputError for bad usage or an unreadable file, TargetError if no target can be reached,
    and Interrupted on Ctrl-C. A candidate that fails raises nothing: its row has the status and the
    reason. Nor does a target that is lost on the way: the record's `errors` name it.
    """
    report = progress or (lambda text, done: None)
    targets, counts = choose_targets(target), parse_threads(threads)
    if cpus is not None:
        parse_cpus(cpus)
    remote = any(each.is_remote for each in targets)
    named = parse_candidates(_as_list(runtimes), counts, cpus, remote=remote)
    timing = Timing(time, runs, warmup, one_at_a_time, max_runs, rate, sustain)
    require_range("--cool-to", cool_to, 1, 150)
    require_range("--cool-wait", cool_wait, 0, limits.BUDGET_SECONDS)
    require_range("--lock-clocks", lock_clocks, 1, 100)
    require_range("--timeout", timeout, 0.001, limits.BUDGET_SECONDS)
    options = ModelOptions(
        shapes=shapes or {},
        dims=dims or {},
        signature=signature,
        inputs=inputs,
        expect=expect,
        preprocessing=Preprocessing(tuple(mean), tuple(std), bgr, crop),
        reference=reference,
        outputs=_as_list(outputs),
        tolerance=tolerance,
        seed=seed,
    )
    subjects = _read_subjects(models, options, report)
    folders = make_folder("--export", export), make_folder("--save-outputs", save_outputs)
    record = Record(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[],
        command=None if command is None else list(command),
        settings=Settings(
            seed=seed,
            time=time,
            runs=runs,
            max_runs=max_runs,
            warmup=warmup,
            rate=rate,
            sustain=sustain,
            cool_to=cool_to,
            cool_wait=cool_wait,
            lock_clocks=lock_clocks,
            timeout=timeout,
            tolerance=tolerance,
        ),
    )
    cooling = Cooling(cool_to, cool_wait)
    work = Work(subjects, named, counts, cpus, timing, cooling, lock_clocks, timeout)
    visits = plan_visits(targets, work, report)
    try:
        make_visits(visits)
    except KeyboardInterrupt:
        record.interrupted = True
        raise Interrupted(record) from None
    finally:
        _conclude(record, visits, *folders)
    errors = [visit.error for visit in visits if visit.error]
    is_misuse = len(visits) == 1 and isinstance(visits[0].error, InputError)
    if is_misuse or (len(errors) == len(visits) and not _has_results(record)):
        raise errors[0]
    return record


def _as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _read_subjects(
    models: PathText | Sequence[PathText], options: ModelOptions, report: Progress
) -> list[Subject]:
    """All of them first, so that a flaw in the last does not waste the measuring of the others."""
    sources = []
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        report(f"reading {os.fspath(model)}", None)
        sources.append(resolve(model, options.signature))
    if not sources:
        raise InputError("there is no model to run. Name a file, or zoo:mobilenet_v2.")
    names = distinct_names(sources)
    return [Subject(source, name, options) for source, name in zip(sources, names, strict=True)]


def _conclude(
    record: Record, visits: Sequence[Visit], export: Path | None, outputs: Path | None
) -> None:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    contests, several = [contest for visit in visits for contest in visit.contests], len(visits) > 1
    for visit in visits:
        record.machines += [visit.machine] if visit.machine else []
        record.errors += [str(visit.error)] if visit.error else []
        record.warnings += visit.warnings
        for contest in visit.contests:
            record.models.append(contest.model)
            record.rows += contest.rows(visit.error, name_target=several)
    for contest, stem in zip(contests, file_stems(contests, name_targets=several), strict=True):
        try:
            if export:
                export_models(contest, export, stem)
            if outputs:
                save_outputs(contest, outputs / stem if len(contests) > 1 else outputs)
        except OSError as error:
            record.errors.append(
                f"{error.filename or export or outputs} could not be written: {error.strerror}."
            )
    if record.interrupted or _has_results(record):
        save_record(record)


def _has_results(record: Record) -> bool:
    return any(row.status != "interrupted" or row.generations for row in record.rows)
