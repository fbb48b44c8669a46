"""`export`: a folder for a row of a saved record."""

import os
from dataclasses import replace

from edgegauge.engine.options import PathText, make_folder
from edgegauge.engine.saving import RecordName, find_record
from edgegauge.engine.stems import model_stems
from edgegauge.envs.cache_lock import using_cache
from edgegauge.errors import EdgegaugeError, InputError
from edgegauge.exporting.choice import recommended_rows
from edgegauge.exporting.folder import export_row, folder_name, plain_stem, require_exportable
from edgegauge.files.guard import guarding
from edgegauge.files.home import Home
from edgegauge.flags import declared
from edgegauge.flags.export import TO
from edgegauge.record.export import Export
from edgegauge.record.schema import Record, Row
from edgegauge.report.phrases import label_of
from edgegauge.report.text import first_few

MAX_ROWS_NAMED = 12


def export(record: RecordName, *, to: PathText, row: str | None = None) -> list[Export]:
    """Writes a folder into `to` for a row of a record, and returns what it wrote.

    `record` is one itself, its file, or "latest". `row` is a row's id, or its name in the table.
    Without it, each model's recommended or fastest row is written.

    Raises InputError for a row that did not pass, or whose file has gone or changed.
    """
    with using_cache(), guarding([TO], {TO.keyword: to}):
        found = find_record(record)
        ids = [each.id for each in (_default_rows(found) if row is None else [_named(found, row)])]
        chosen = [
            (model, each, stem)
            for (model, rows), stem in zip(found.by_model(), model_stems(found), strict=True)
            for each in rows
            if each.id in ids
        ]
        for model, each, _ in chosen:
            require_exportable(found, model, each)
        folder = make_folder(TO.spelling, to)
        assert folder
        # The same owner as at run time, so that either can renew what the other wrote.
        folder = replace(folder, flag=declared.EXPORT.spelling)
        written: list[Export] = []
        for model, each, stem in chosen:
            variant = each.file and each.file.variant
            # A variant must not replace the folder of `quantize --export`, which holds more.
            if row is None and (each.llm or not variant):
                name = folder_name(stem, each)
            else:
                name = plain_stem(f"{stem}-{Home().hide(_label(each))}")
            stem = f"{stem}-{plain_stem(variant)}" if variant and not each.llm else stem
            keep = [os.path.basename(os.path.dirname(done.path)) for done in written]
            try:
                done = export_row(found, model, each, folder, stem, name, keep=keep)
            except OSError as error:
                raise EdgegaugeError(
                    f"{TO.spelling}: {folder.path} could not be written: {error.strerror}. Nothing "
                    "was left half written. Free some space, or name another folder."
                ) from None
            done.warnings = [text.removeprefix(f"{folder.flag}: ") for text in done.warnings]
            written.append(done)
        return written


def _default_rows(record: Record) -> list[Row]:
    if rows := recommended_rows(record):
        return rows
    if passed := [row.id for row in record.rows if row.status == "ok"]:
        raise InputError(
            f"the record recommends no row. Choose one with --row: "
            f"{first_few(passed, MAX_ROWS_NAMED)}."
        )
    raise InputError("no row of the record is ok. `edgegauge report` shows why.")


def _named(record: Record, text: str) -> Row:
    for spellings in (
        lambda row: {row.id},
        lambda row: {_label(row), label_of(row)},
        lambda row: {row.candidate, row.runtime, f"{row.model}/{row.runtime}"},
    ):
        if len(rows := [row for row in record.rows if text in spellings(row)]) == 1:
            return rows[0]
        if rows:
            break
    ids = first_few([row.id for row in rows or record.rows], MAX_ROWS_NAMED)
    problem = f'"{text}" names {len(rows)} rows' if rows else f'the record has no row "{text}"'
    raise InputError(f"--row: {problem}. Choose from {ids}.")


def _label(row: Row) -> str:
    """Return its id without the model and the target."""
    return row.id.removeprefix(f"{row.model}/").removesuffix(f"@{row.target}")
