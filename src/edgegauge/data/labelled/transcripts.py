"""Recordings or images with the text that each holds, which is kept as it was written."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgegauge import limits
from edgegauge.data.columns import JSON_SUFFIXES, Table, plain_heading, read_columns
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import is_audio_name, is_sample_name, walk
from edgegauge.data.labelled.label_list import find_listed
from edgegauge.data.tables import Line, read_text
from edgegauge.errors import InputError

# As `plain_heading` spells them.
TEXT_HEADINGS = ("text", "sentence", "transcription", "transcript", "normalizedtext", "wrd")
LIBRISPEECH = ".trans.txt"


def read_transcript_list(path: Path, folder: Path, *, for_sequences: bool) -> Dataset | None:
    """Return None for another kind of list.

    `for_sequences` says that the model may write text, so two columns without headings are one.
    """
    if path.name.endswith(LIBRISPEECH):
        lines = _librispeech_lines(path)
        names, paths = find_listed(path, folder, lines, 0)
        return Dataset(str(path), len(names), {"text": [n.cells[1] for n in lines]}, names, paths)
    is_json = path.suffix.lower() in JSON_SUFFIXES
    try:
        table = read_columns(path, _is_header)
        columns = table.first_columns()
    except InputError:
        if is_json or _has_header(path):
            raise
        return None
    files = [
        n for n, cells in enumerate(columns) if 2 * sum(map(is_sample_name, cells)) > len(cells)
    ]
    kept = {h: n for n, h in enumerate(table.headings) if table.header and n not in files[:1]}
    if not table.header and for_sequences and table.width == 2 and files == [0]:
        kept = {"text": 1} if is_sample_name(columns[0][0]) else {}
    if not files or not kept:
        return None
    rows = list(table.rows())
    _refuse_excerpts(table, rows)
    names, paths = find_listed(path, folder, rows, files[0])
    texts = {heading: [line.cells[n] for line in rows] for heading, n in kept.items()}
    return Dataset(str(path), len(rows), texts, names, paths)


def read_transcribed_folder(folder: Path) -> Dataset | None:
    """Read recordings that each have a .txt beside them, or LibriSpeech's *.trans.txt."""
    files = list(walk(folder))
    recordings = list(filter(is_audio_name, files))
    if not recordings:
        return None
    lists = [name for name in files if name.endswith(LIBRISPEECH)]
    texts = {
        os.path.join(os.path.dirname(name), line.cells[0]): line.cells[1]
        for name in lists
        for line in _librispeech_lines(folder / name)
    }
    present = set(files)
    stems = [name.rpartition(".")[0] for name in recordings]
    beside = {stem: f"{stem}.txt" for stem in stems if f"{stem}.txt" in present}
    if not texts and 2 * len(beside) <= len(stems):
        return None
    for stem, name in beside.items():
        texts[stem] = read_text(folder / name, limits.TEXT_FILE_BYTES).strip()
    if lacking := [n for n, stem in zip(recordings, stems, strict=True) if stem not in texts]:
        raise InputError(
            f"{folder}: {len(lacking)} of {len(stems)} recordings have no transcript, such as "
            f"{lacking[0]}. Add a .txt beside each, or remove them."
        )
    paths: list[str | None] = [os.path.join(folder, name) for name in recordings]
    dataset = Dataset(
        str(folder), len(stems), {"text": [texts[s] for s in stems]}, recordings, paths
    )
    dataset.companions = [os.path.join(folder, name) for name in (*lists, *beside.values())]
    return dataset


def _is_header(cells: list[str], below: Sequence[Line] = ()) -> bool:
    is_named = any(plain_heading(cell) in TEXT_HEADINGS for cell in cells)
    return is_named and len(cells) > 1 and not any(map(is_sample_name, cells))


def _has_header(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(limits.MIB)
    return any(_is_header(line.split(separator)) for separator in ",;|\t")


def _librispeech_lines(path: Path) -> list[Line]:
    lines = enumerate(read_text(path, limits.TEXT_FILE_BYTES).split("\n"), 1)
    return [Line(n, [*line.strip().partition(" ")[::2]]) for n, line in lines if line.strip()]


def _refuse_excerpts(table: Table, rows: Sequence[Line]) -> None:
    """In a NeMo manifest, a text with an offset is that of a part of its recording."""
    if "offset" in table.header:
        place = table.header.index("offset")
        if line := next((each for each in rows if each.cells[place].strip("0.")), None):
            raise InputError(
                f"{table.path}, line {line.number} has an offset into its recording. Save each "
                "part as a file of its own."
            )
