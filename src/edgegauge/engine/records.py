"""What every measuring command does: read the models, visit the targets, and keep the record."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import edgegauge
from edgegauge.engine.model import ModelUnderTest, distinct_names, require_distinct_sizes
from edgegauge.engine.options import ModelOptions, PathText
from edgegauge.engine.runner import RunConfig, Visit, make_visits, plan_visits
from edgegauge.engine.saving import save_record
from edgegauge.engine.session import Progress, now
from edgegauge.engine.steps import Contest
from edgegauge.engine.sweep import Point
from edgegauge.errors import InputError
from edgegauge.record.schema import Record, Settings
from edgegauge.sources.resolve import Source, resolve
from edgegauge.targets.target import Target

AnyRecord = TypeVar("AnyRecord", bound=Record)
Models = PathText | Sequence[PathText]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C while measuring. `record` holds what was measured, and has been saved."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


def silent(text: str, done: float | None) -> None:
    pass


def new_record(
    kind: type[AnyRecord], command: Sequence[str] | None, settings: Settings | None = None
) -> AnyRecord:
    return kind(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[],
        command=None if command is None else list(command),
        settings=settings,
    )


def read_models(
    models: Models, options: ModelOptions, progress: Progress | None
) -> list[ModelUnderTest]:
    return [
        ModelUnderTest(source, name, options) for source, name in _read(models, options, progress)
    ]


def read_sweep(
    models: Models, points: Sequence[tuple[Point, ModelOptions]], progress: Progress | None
) -> list[ModelUnderTest]:
    """Each model at each point. The models of one size are neighbours, as a gate needs them."""
    named = _read(models, points[0][1], progress)
    subjects = [
        ModelUnderTest(source, point.name_for(name), options, point.describe(name))
        for point, options in points
        for source, name in named
    ]
    require_distinct_sizes(subjects)
    return subjects


def _read(
    models: Models, options: ModelOptions, progress: Progress | None
) -> list[tuple[Source, str]]:
    """All of them first, so that a flaw in the last does not waste the measuring of the others."""
    sources = []
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        if os.fspath(model).lower().endswith(".toml"):
            raise InputError(
                f"{model} is a suite. Give it alone, to `edgegauge run` or run_suite()."
            )
        (progress or silent)(f"reading {os.fspath(model)}", None)
        sources.append(resolve(model, options.signature))
    if not sources:
        raise InputError("there is no model to run. Name a file, or zoo:mobilenet_v2.")
    return list(zip(sources, distinct_names(sources), strict=True))


def conduct(
    record: AnyRecord,
    work: RunConfig,
    targets: Sequence[Target],
    progress: Progress | None,
    finish: Callable[[Sequence[Contest]], object] = len,
) -> AnyRecord:
    """Fills the record in and saves it. `finish` may add to it before that."""
    visits = plan_visits(targets, work, progress or silent)
    try:
        make_visits(visits)
    except KeyboardInterrupt:
        record.interrupted = True
        raise Interrupted(record) from None
    finally:
        gather(record, visits, name_targets=len(visits) > 1)
        finish([contest for visit in visits for contest in visit.contests])
        if record.interrupted or _has_results(record):
            save_record(record)
    errors = [visit.error for visit in visits if visit.error]
    is_misuse = len(visits) == 1 and isinstance(visits[0].error, InputError)
    if is_misuse or (len(errors) == len(visits) and not _has_results(record)):
        raise errors[0]
    return record


def gather(record: Record, visits: Sequence[Visit], *, name_targets: bool) -> None:
    for visit in visits:
        record.machines += [visit.machine] if visit.machine else []
        record.errors += [str(visit.error)] if visit.error else []
        record.warnings += visit.warnings
        for contest in visit.contests:
            record.models.append(contest.model)
            record.rows += contest.rows(visit.error, name_target=name_targets)


def _has_results(record: Record) -> bool:
    return any(row.status != "interrupted" or row.generations for row in record.rows)
