"""Data sets in YOLO's layout: images/, a text file of boxes for each in labels/, and data.yaml."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import (
    held_out,
    is_allowed,
    is_image_name,
    subfolders,
    visible,
    walk,
)
from edgegauge.data.labelled.name_files import MAX_BYTES, parse_document, read_names
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

YAML = (".yaml", ".yml")
# Labelling tools round boxes this far past the edge.
OVERHANG = 0.01
# The values of EXIF's orientation that swap width and height.
ORIENTATION, TURNED = 0x0112, (5, 6, 7, 8)


def is_yolo_set(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in YAML
    homes = (subfolders(each) for each in (path, *subfolders(path).values()))
    return any(
        "images" in has and "labels" in has and any(has["labels"].rglob("*.txt")) for has in homes
    )


def read_yolo(path: Path) -> Dataset:
    """As COCO's annotations, with each category's id one above its class."""
    described = _description_in(path) if path.is_dir() else path
    settings = _settings(described) if described else {}
    images = [*_listed(described, settings)] if described else [*_images_in(_split_of(path))]
    if not images or not all(map(is_allowed, images)):
        raise InputError(f"--data: {path} leads to no images. Check its `path` and `val`.")
    label_files = [_label_file(image) for image in images]
    present = [each for each in label_files if each.is_file() and is_allowed(each)]
    if not present:
        raise InputError(
            f"--data: no image has a label file, e.g. {label_files[0]}. Put them there."
        )
    lists = [] if described else [path / "classes.txt", present[0].with_name("classes.txt")]
    source = described or next(filter(Path.is_file, lists), None)
    names = read_names(source)[0] if source else {}
    annotations: list[dict[str, Any]] = []
    labelled = set(present)
    for index, (image, labels) in enumerate(zip(images, label_files, strict=True)):
        if labels in labelled:
            width, height = _size_of(image)
            for number, x, y, across, down in _boxes(labels, names, "kpt_shape" in settings):
                box = [x * width, y * height, across * width, down * height]
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": index, "category_id": number + 1}
                    | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
                )
    if not annotations:
        raise InputError(f"--data: the label files of {path} are all empty. Add the boxes.")
    names = names or {n: str(n) for n in range(max(a["category_id"] for a in annotations))}
    home = os.path.commonpath([image.absolute().parent for image in images])
    shown = [os.path.relpath(image, home) for image in images]
    coco = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(shown)],
        "annotations": annotations,
        "categories": [{"id": number + 1, "name": name} for number, name in names.items()],
    }
    companions = [str(each) for each in (source, *present) if each]
    paths: list[str | None] = [str(image) if image.is_file() else None for image in images]
    return Dataset(str(path), len(images), {}, shown, paths, companions=companions, coco=coco)


def _description_in(folder: Path) -> Path | None:
    found = [path for path in visible(folder) if path.suffix.lower() in YAML]
    found = [path for path in found if path.stem == "data"] or found
    if found[1:]:
        raise InputError(
            f"--data: {folder} holds {found[0].name} and {found[1].name}. Name the one to use."
        )
    return next(iter(found), None)


def _settings(path: Path) -> dict[str, Any]:
    found = parse_document(path, read_text(path, MAX_BYTES), "Mend that line.")
    if not isinstance(found, dict) or not found.get("names"):
        raise InputError(f"--data: {path} has no `names`. Name a YOLO data set's data.yaml.")
    return found


def _listed(path: Path, settings: dict[str, Any]) -> Iterator[Path]:
    split = settings.get("val") or settings.get("validation") or settings.get("test")
    if not split:
        raise InputError(f"--data: {path} has no `val` or `test`. Add the images to measure on.")
    root = path.parent / _as_path(settings.get("path") or "")
    for entry in map(_as_path, split if isinstance(split, list) else [split]):
        # `path` is often its author's, and Roboflow writes ../valid for a folder beside the file.
        tries = [root / entry, path.parent / entry, path.parent / str(entry).removeprefix("../")]
        tries.insert(1, path.parent / root.name / entry)
        found = next((each for each in tries if each.exists() and is_allowed(each)), None)
        if not found:
            raise InputError(f"--data: {path} names {tries[0]}, which does not exist. Mend `val`.")
        if found.is_dir():
            yield from _images_in(found)
        else:
            lines = filter(None, map(str.strip, read_text(found).split("\n")))
            yield from (found.parent / _as_path(line) for line in lines)


def _as_path(text: object) -> Path:
    return Path(os.path.expanduser(str(text).replace("\\", "/")))


def _split_of(folder: Path) -> Path:
    """Either images/val or val/images."""
    images = subfolders(folder).get("images")
    if not images and held_out(folder) == folder:
        raise InputError(f"--data: {folder} has no val or test folder. Name the split to use.")
    return held_out(images or folder)


def _images_in(folder: Path) -> Iterator[Path]:
    return (folder / name for name in walk(folder) if is_image_name(name))


def _label_file(image: Path) -> Path:
    parts = [*Path(os.path.abspath(image)).with_suffix(".txt").parts]
    if places := [index for index, part in enumerate(parts) if part.lower() == "images"]:
        parts[places[-1]] = "Labels" if parts[places[-1]] == "Images" else "labels"
    return Path(*parts)


def _size_of(path: Path) -> tuple[int, int]:
    from PIL import Image

    try:
        with Image.open(path) as image:
            width, height = image.size
            is_turned = image.getexif().get(ORIENTATION) in TURNED
    # It will be left out and named when it is decoded.
    except Exception:
        return 1, 1
    return (height, width) if is_turned else (width, height)


def _boxes(
    path: Path, names: dict[int, str], has_points: bool
) -> list[tuple[int, float, float, float, float]]:
    """A class, and left, top, width and height from 0 to 1. A repeated line counts once."""
    boxes = []
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if not text.strip():
            continue
        try:
            number, *values = map(float, text.split())
        except ValueError:
            number, values = math.nan, []
        values = values[:4] if has_points else values
        flaw = None
        if not number.is_integer() or len(values) < 4 or len(values) % 2:
            flaw = "is not a class followed by a box or an outline. Write `class x y width height`"
        elif not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
            flaw = "has values outside 0 to 1. Divide pixels by the image's width and height"
        elif not (number in names if names else 0 <= number < 100_000):
            flaw = f"has class {number:.0f}, which has no name. Classes count from 0"
        if flaw:
            raise InputError(f"--data: line {line} of {path} {flaw}.")
        if len(values) == 4:
            x, y, width, height = values
            boxes.append((int(number), x - width / 2, y - height / 2, width, height))
        else:
            left, top = min(values[::2]), min(values[1::2])
            boxes.append((int(number), left, top, max(values[::2]) - left, max(values[1::2]) - top))
    return [*dict.fromkeys(boxes)]
