"""`--export` for any kind of workload: rows into folders, with failures kept in the record."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from edgegauge.engine.stems import model_stems
from edgegauge.errors import InputError
from edgegauge.exporting.choice import recommended_rows
from edgegauge.exporting.folder import Extras, export_row, folder_name
from edgegauge.files.output_folder import OutputFolder
from edgegauge.record.schema import ModelRun, Record, Row


@contextlib.contextmanager
def reporting_failure(record: Record, folder: OutputFolder) -> Iterator[None]:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    try:
        yield
    except OSError as error:
        record.errors.append(
            f"{folder.flag}: {folder.path} could not be written: {error.strerror}. Nothing was "
            "left half written. Free some space, or name another folder."
        )
    except KeyboardInterrupt:
        record.interrupted = True


def export_recommended(record: Record, folder: OutputFolder) -> None:
    ids = {row.id for row in recommended_rows(record)}
    for (model, rows), stem in zip(record.by_model(), model_stems(record), strict=True):
        export_rows(record, model, [row for row in rows if row.id in ids], folder, stem)
    if not ids and not record.errors:
        record.warnings.append(f"{folder.flag}: nothing was written, since nothing is recommended.")


def export_rows(
    record: Record,
    model: ModelRun,
    rows: Iterable[Row],
    folder: OutputFolder,
    stem: str,
    extras: Extras | None = None,
) -> None:
    """Write each of these rows that is `ok` into a folder of its own."""
    taken: list[str] = []
    with reporting_failure(record, folder):
        for row in (row for row in rows if row.status == "ok"):
            try:
                name = folder_name(stem, row)
                done = export_row(record, model, row, folder, stem, name, extras, taken)
            except InputError as error:
                record.errors.append(f"{folder.flag}: {error}")
                continue
            row.export, row.exported = done, done.path
            record.warnings += done.warnings
            taken.append(Path(done.path).parent.name)
