"""Writes one row's folder from a record alone, so that `--export` and `export` do the same."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import msgspec

from edgegauge.contract.exported import FILE
from edgegauge.envs.cache import key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.errors import InputError
from edgegauge.exporting.contents import contents_of
from edgegauge.exporting.description import input_changes
from edgegauge.exporting.example.runtime import NoExampleError
from edgegauge.files.guard import note_read
from edgegauge.files.home import Home
from edgegauge.files.manifest import Origin, checksum
from edgegauge.files.output_folder import OutputFolder
from edgegauge.record.export import EXAMPLE, Export, RowFile, StoredFile, Usage
from edgegauge.record.schema import ModelRun, Record, Row

MAX_STEM = 100
# Adds files to an export, given the path that its model has for now.
Extras = Callable[[Path], None]


def plain_stem(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[-MAX_STEM:] or "model"


def folder_name(stem: str, row: Row) -> str:
    kind = "repaired" if row.repaired else row.file.format if row.file else ""
    weights = row.file.variant if row.llm and row.file else None
    chip = row.applied.options.get("chip")
    page = "web" if row.worker == "script" else None
    return plain_stem("-".join(filter(None, [stem, kind, weights, chip, page])))


def origin_in(folder: OutputFolder, name: str, place: str, sha256: str) -> Origin:
    """A file's place counts from the folder, so that a project can be moved with its exports."""
    if os.path.exists(place):
        place = os.path.relpath(os.path.abspath(place), os.path.abspath(folder.path))
    return Origin(name, key_of(place), sha256)


def export_row(
    record: Record,
    model: ModelRun,
    row: Row,
    folder: OutputFolder,
    stem: str,
    name: str,
    extras: Extras | None = None,
    keep: Collection[str] = (),
) -> Export:
    """Write the folder `name`, whose model is called `stem`. The folders in `keep` stay.

    Raises InputError if the row cannot be exported, and OSError if the folder cannot be written.
    """
    file, usage = require_exportable(record, model, row)
    contents = contents_of(model, usage, row, file, stem)
    file_name, notes = contents.name, [*_doubts(model, row)]
    done = Export(row=row.id, path="", input_changes=input_changes(file), notes=notes)
    note_read(*(each.path for each in contents.copies.values()))

    def fill(draft: Path) -> None:
        own = draft / name
        for location, stored in contents.copies.items():
            _copy(record, row, stored, own, location)
        described = Home().hide_all(contents.description)
        (own / FILE).write_bytes(msgspec.json.format(msgspec.json.encode(described)) + b"\n")
        done.notes += contents.add_files(own)
        try:
            example = contents.example(own)
            (own / EXAMPLE).write_text(example.code, "utf-8")
            done.example_takes = example.takes
            done.notes += example.notes
        except NoExampleError as error:
            done.notes.append(f"There is no {EXAMPLE}, since {error}.")
        if extras:
            extras(own / file_name)

    origin = origin_in(folder, usage.source_name, usage.source_path, model.sha256 or "")
    written = folder.add(fill, origin, keep)
    done.path, done.warnings = str(written.paths[name] / file_name), written.warnings
    return done


def require_exportable(record: Record, model: ModelRun, row: Row) -> tuple[RowFile, Usage]:
    """Return what the record has of the row's file, or raise InputError with the reason."""
    if row.status != "ok":
        reason = (row.reason or "it has no result").rstrip(".")
        raise InputError(f"{row.id} is not exported, since it is {row.status}: {reason}.")
    if model.job:
        raise InputError(f"{row.id} is the sum of a job. Name a row of one of its models.")
    if row.imported_from:
        raise InputError(f"{row.id} is read from a log, so the record knows no file to export.")
    if row.llm and model.format == "checkpoint" and not row.route:
        raise InputError(f"{row.id} ran the checkpoint itself. Name a row that converts it.")
    if not (row.file and model.usage):
        raise InputError(
            f"the record does not say which file {row.id} ran. That is so for a lab's record, for "
            "one from before `edgegauge export` existed, and for a graph without weights. "
            f"{_how_to_repeat(record, row)}"
        )
    return row.file, model.usage


def _copy(record: Record, row: Row, stored: StoredFile, folder: Path, location: str) -> None:
    """The hash is that of the copy, so that no change in between can pass."""
    if os.path.isabs(location) or ".." in Path(location).parts:
        raise InputError(f'the record puts weights at "{location}", outside the export. Run again.')
    source, copy = Path(stored.path), folder / location
    copy.parent.mkdir(parents=True, exist_ok=True)
    if is_there := os.path.isfile(source) and os.access(source, os.R_OK):
        shutil.copyfile(source, copy)
        if checksum(copy) == stored.sha256:
            return
    if is_there:
        cause = "has changed since it was measured"
    else:
        cause = "has left the cache" if source.is_relative_to(cache_folder()) else "is not there"
    raise InputError(f"{row.id} needs {source}, which {cause}. {_how_to_repeat(record, row)}")


def _how_to_repeat(record: Record, row: Row) -> str:
    words = list(record.repeat or ())
    if "--lab" in words or not words:
        return (
            f"Measure it on this machine with `-r {shlex.quote(row.candidate)}`, and export that."
        )
    return (
        f"Make it again with `{shlex.join(words)}`, and then run "
        f"`edgegauge export latest --row {shlex.quote(row.id)} --to DIR`."
    )


def _doubts(model: ModelRun, row: Row) -> Iterator[str]:
    if model.untrained:
        yield "The model is untrained, so its answers mean nothing."
    if row.check.verdict != "ok":
        yield f"Its outputs are {row.check.verdict}: {(row.check.reason or '').rstrip('.')}."
    if row.llm and row.llm.splits_text_alike is False:
        yield "Its own tokenizer splits a text into other tokens than tokenizer.json does."
    for limit in (each for each in row.limits if each.verdict != "met"):
        finding = "is over" if limit.verdict == "missed" else "was not measured well enough for"
        yield f"It {finding} the limit on {limit.kind}."
    if row.variant and row.variant.rejected:
        yield f"quantize did not recommend it: {row.variant.rejected.rstrip('.')}."
    if row.trial and row.trial.stage == "rejected" and row.trial.reason:
        yield f"tune rejected it: {row.trial.reason.rstrip('.')}."
