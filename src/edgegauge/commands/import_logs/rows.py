"""What every imported row has."""

from edgegauge.record.schema import Check, ProgramUse, Row

NOT_CHECKED = "a log says nothing of whether the outputs were right"


def new_row(
    log: str, model: str | None, runtime: str, program: str | None, candidate: str | None = None
) -> Row:
    """Return a row that has failed until it gets figures. Without a model, the log names it."""
    name = (model or log).replace("\\", "/").rstrip("/").rpartition("/")[2]
    return Row(
        id=f"{name}/{candidate or runtime}",
        model=name,
        target="imported",
        runtime=runtime,
        candidate=candidate or runtime,
        imported_from=log,
        program=ProgramUse(name=program) if program else None,
        status="failed",
        check=Check(reason=NOT_CHECKED),
    )
