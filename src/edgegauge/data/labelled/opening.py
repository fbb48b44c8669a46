"""From the path of `--data` to a data set."""

import re
from pathlib import Path

from edgegauge.data.columns import JSON_SUFFIXES
from edgegauge.data.labelled.arrays import IDX_NAME, read_idx, read_npz
from edgegauge.data.labelled.coco import read_coco
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import folder_per_class, subfolders, visible
from edgegauge.data.labelled.label_list import SUFFIX, NoFilesError, read_label_list
from edgegauge.data.labelled.masks import read_masks
from edgegauge.data.labelled.transcripts import (
    read_transcribed_folder,
    read_transcript_list,
)
from edgegauge.data.labelled.yolo import is_yolo_set, read_yolo
from edgegauge.errors import InputError
from edgegauge.files.guard import is_report, note_read

LISTS_FILES = re.compile(
    rf"""(?:{SUFFIX})["']?[ \t]*[,;| \t][ \t]*\S|[,;|\t][^\n]*(?:{SUFFIX})""".encode(),
    re.IGNORECASE,
)
NAMES_A_FILE = re.compile(rf'(?:{SUFFIX})"'.encode(), re.IGNORECASE)
NOT_LABELS = re.compile("readme|licen[cs]e|copying|credits", re.IGNORECASE)
SNIFFED_BYTES = 16384


def open_dataset(
    path: Path, images: Path | None, *, for_detector: bool, is_dense: bool = False
) -> Dataset:
    """`images` is the folder that a list's names start from, if not its own.

    `is_dense` says that the model may give more than one score for each class. Raises
    NoFilesError for a table that may hold the samples themselves, which only a model can tell.
    """
    dataset = _open(path, images, for_detector, is_dense)
    note_read(dataset.source, *dataset.paths, *dataset.companions)
    return dataset


def _open(path: Path, images: Path | None, for_detector: bool, is_dense: bool) -> Dataset:
    for flag, given in (("--data", path), ("--images", images)):
        if given and not given.exists():
            raise InputError(f"{flag}: {given} does not exist. Check the path.")
    try:
        if (is_dense or for_detector) and is_yolo_set(path):
            return read_yolo(path)
        if is_dense and path.is_dir() and (found := read_masks(path)):
            return found
        if kind := _detection_layout(path):
            if for_detector or is_dense:
                advice = "Convert its annotations to COCO's JSON, and name that file."
            else:
                advice = "It does not suit a classifier, which needs one label for each image."
            raise InputError(f"--data: {path} is a {kind}. {advice}")
        if index := _index_in(path, for_detector) if path.is_dir() else path:
            return _read(index, images, is_dense)
        if is_dense and (found := read_transcribed_folder(path)):
            return found
        if found := folder_per_class(path):
            return found
        raise InputError(
            f"--data: {path} holds no folder for each class, label list, IDX, .npz or COCO "
            "file. Name the file that has the labels."
        )
    except OSError as error:
        raise InputError(
            f"--data: {error.filename or path} cannot be read: {error.strerror}."
        ) from None


def _detection_layout(path: Path) -> str | None:
    """Its folders would pass for classes."""
    if is_yolo_set(path):
        return "YOLO detection set"
    boxes = subfolders(path).get("annotations") if path.is_dir() else None
    return "Pascal VOC detection set" if boxes and any(boxes.glob("*.xml")) else None


def _read(path: Path, images: Path | None, is_dense: bool) -> Dataset:
    suffix, folder = path.suffix.lower(), images or path.parent
    if suffix == ".json" and not _is_json_lines(path):
        return read_coco(path, images)
    if suffix == ".npz":
        return read_npz(path)
    if IDX_NAME.search(path.name):
        return read_idx(path)
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".gz", ".tar", ".tgz", ".npy"):
        raise InputError(
            f"--data cannot take {path}. Save a workbook as CSV, unpack an archive, put arrays in "
            "an .npz, and of an IDX pair name the images."
        )
    if found := read_transcript_list(path, folder, for_sequences=is_dense):
        return found
    if suffix in JSON_SUFFIXES:
        raise NoFilesError(
            f'{path} names no files. Write e.g. {{"file": "cat.jpg", "label": 3}} on each line.'
        )
    return read_label_list(path, folder)


def _is_json_lines(path: Path) -> bool:
    """NeMo calls its manifests .json. COCO's file is one object, and has nested lists."""
    with path.open("rb") as file:
        line = file.readline(SNIFFED_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
    return (
        line.startswith(b"{")
        and line.endswith(b"}")
        and bool(NAMES_A_FILE.search(line))
        and b"[{" not in line.replace(b" ", b"")
    )


def _index_in(folder: Path, for_detector: bool) -> Path | None:
    """The one file that holds its labels."""
    files = [path for path in visible(folder) if path.is_file()]
    if for_detector:
        found = [p for p in files if p.suffix == ".json" and not is_report(p)] or sorted(
            folder.glob("annotations/instances*.json")
        )
    else:
        found = [p for p in files if IDX_NAME.search(p.name) or p.suffix == ".npz" or _is_list(p)]
        tests = [p for p in found if IDX_NAME.search(p.name) and re.search("t10k|test", p.name)]
        found = tests[:1] or found
    if len(found) > 1:
        raise InputError(
            f"--data: {folder} holds {found[0].name} and {found[1].name}. Name the one to use."
        )
    return found[0] if found else None


def _is_list(path: Path) -> bool:
    if path.suffix.lower() in JSON_SUFFIXES:
        return _is_json_lines(path)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or NOT_LABELS.search(path.name):
        return False
    with path.open("rb") as file:
        head = file.read(SNIFFED_BYTES)
    # One in another encoding must get its message, and not be passed over.
    lists_files = LISTS_FILES.search(head.replace(b"\0", b""))
    return bool(lists_files) or path.name.lower().endswith("labels.csv")
