"""`tune`: the fastest configuration that is still right, proven against the default."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack, get_args

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.jobs.bench import Progress
from edgegauge.jobs.candidates import Threads, parse_request, parse_threads
from edgegauge.jobs.conduct import conduct, new_record, read_subjects
from edgegauge.jobs.contest import Contest
from edgegauge.jobs.export import export_models, file_stems
from edgegauge.jobs.options import (
    ModelFlags,
    PathText,
    Timing,
    as_list,
    make_folder,
    model_options,
    parse_size,
)
from edgegauge.jobs.tuning.space import parse_scopes
from edgegauge.jobs.tuning.tournament import Tournament
from edgegauge.jobs.visit import Work
from edgegauge.record.schema import Settings, Tuning
from edgegauge.record.tuning import Objective, Search
from edgegauge.snippets.compose import snippet_for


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
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[ModelFlags],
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
    options, timing = model_options(**flags), Timing(time)
    subjects = read_subjects(model, options, progress)
    contest = partial(Tournament, search=search, scopes=scopes, threads=counts, cpus=cpus)
    work = Work(subjects, request, timing, timeout, contest=contest)
    settings = Settings(seed=options.seed, time=time, timeout=timeout, tolerance=options.tolerance)
    record = new_record(Tuning, command, settings)
    record.search = search
    finish = partial(_hand_over, record, make_folder("--export", export))
    return conduct(record, work, targets, progress, finish)


def _hand_over(record: Tuning, export: Path | None, contests: Sequence[Contest]) -> None:
    for contest, stem in zip(contests, file_stems(contests, name_targets=False), strict=True):
        winner = contest.winner if isinstance(contest, Tournament) else None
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
