"""`run`: which candidate is fastest, and is its output right?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import edgegauge
from edgegauge import limits
from edgegauge.data.images import Preprocessing
from edgegauge.data.supplied import Given
from edgegauge.errors import InputError
from edgegauge.jobs.bench import now, open_bench
from edgegauge.jobs.candidates import Threads, default_candidates, parse_candidates, parse_threads
from edgegauge.jobs.contest import Contest, Progress
from edgegauge.jobs.export import export_models, file_stems, save_outputs
from edgegauge.jobs.options import ModelOptions, PathText, Timing, make_folder, require_range
from edgegauge.jobs.saving import save_record
from edgegauge.jobs.subject import Subject, distinct_names
from edgegauge.record.schema import Record, Settings
from edgegauge.sources.resolve import resolve
from edgegauge.targets.choice import choose_target


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `run`. `record` holds what was measured, and has been saved."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


def run(
    models: PathText | Sequence[PathText],
    runtimes: str | Sequence[str] = (),
    *,
    target: str = "local",
    threads: Threads = 1,
    time: float | None = None,
    runs: int | None = None,
    warmup: int | None = None,
    one_at_a_time: bool = False,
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

    The arguments are the flags of `edgegauge run`. `progress` is called between measurements with
    a text and, where known, the fraction done. `command` is noted in the record.

    Raises InputError for bad usage or an unreadable file, and Interrupted on Ctrl-C. A candidate
    that fails raises nothing: its row has the status and the reason.
    """
    report = progress or (lambda text, done: None)
    place, counts = choose_target(target), parse_threads(threads)
    named = parse_candidates(_as_list(runtimes), counts)
    timing = Timing(time, runs, warmup, one_at_a_time)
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
            seed=seed, time=time, runs=runs, warmup=warmup, timeout=timeout, tolerance=tolerance
        ),
    )
    contests: list[Contest] = []
    try:
        with open_bench(place, timeout) as bench:
            record.machines.append(bench.survey.machine)
            for subject in subjects:
                candidates = named or default_candidates(bench, subject.source.model, counts)
                contests.append(Contest(bench, subject, candidates, timing, report))
            for contest in contests:
                contest.hold()
    except KeyboardInterrupt:
        record.interrupted = True
        raise Interrupted(record) from None
    finally:
        _conclude(record, contests, *folders)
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
    record: Record, contests: Sequence[Contest], export: Path | None, outputs: Path | None
) -> None:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    stems = file_stems([contest.subject.name for contest in contests])
    for contest, stem in zip(contests, stems, strict=True):
        record.models.append(contest.model)
        record.rows += contest.rows()
        try:
            if export:
                export_models(contest, export, stem)
            if outputs:
                save_outputs(contest, outputs / stem if len(contests) > 1 else outputs)
        except OSError as error:
            record.errors.append(
                f"{error.filename or export or outputs} could not be written: {error.strerror}."
            )
    if record.interrupted or any(
        row.status != "interrupted" or row.generations for row in record.rows
    ):
        save_record(record)
