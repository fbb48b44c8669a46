"""Data sets in YOLO's layout: images/, a text file of boxes for each in labels/, and data.yaml."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import (
    SPLIT,
    held_out,
    is_allowed,
    is_image_name,
    plain,
    subfolders,
    visible,
    walk,
)
from edgegauge.data.labelled.name_files import MAX_BYTES, parse_document, read_names
from edgegauge.data.labelled.pairing import count_unmatched, pair_files
from edgegauge.data.labelled.yolo_labels import count_point_values, read_boxes
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

YAML = (".yaml", ".yml")
# The values of EXIF's orientation that swap width and height.
ORIENTATION, TURNED = 0x0112, (5, 6, 7, 8)


def is_yolo_set(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix.lower() in YAML
    homes = (subfolders(each) for each in (path, *subfolders(path).values()))
    return any(
        "images" in has and "labels" in has and any(has["labels"].rglob("*.[tT][xX][tT]"))
        for has in homes
    )


def read_yolo(path: Path) -> Dataset:
    """As COCO's annotations, with each category's id one above its class."""
    described = _description_in(path) if path.is_dir() else path
    settings = _settings(described) if described else {}
    images = [*_listed(described, settings)] if described else [*_images_in(_split_of(path))]
    if not images or not all(map(is_allowed, images)):
        raise InputError(f"--data: {path} leads to no images. Check its `path` and `val`.")
    label_files, spare = _find_labels(images)
    present = [*filter(None, label_files)]
    if not present:
        example = _label_folder(images[0].parent) / f"{images[0].stem}.txt"
        raise InputError(f"--data: no image has a label file, e.g. {example}. Put them there.")
    lists = [] if described else [path / "classes.txt", present[0].with_name("classes.txt")]
    source = described or next(filter(Path.is_file, lists), None)
    names = read_names(source)[0] if source else {}
    annotations: list[dict[str, Any]] = []
    points = count_point_values(present, settings.get("kpt_shape"), is_described=bool(described))
    for index, (image, labels) in enumerate(zip(images, label_files, strict=True)):
        if labels:
            width, height = _size_of(image)
            for number, x, y, across, down in read_boxes(labels, names, points):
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
    unmatched = count_unmatched(
        [name for name, labels in zip(shown, label_files, strict=True) if not labels],
        [each.name for each in spare],
    )
    return Dataset(
        str(path),
        len(images),
        {},
        shown,
        paths,
        companions=companions,
        coco=coco,
        unmatched=unmatched,
    )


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


def _find_labels(images: Sequence[Path]) -> tuple[list[Path | None], list[Path]]:
    """Return each image's label file, and the label files that belong to no image."""
    images = [Path(os.path.abspath(image)) for image in images]
    listed: dict[Path, list[str]] = {}
    for image in images:
        listed.setdefault(image.parent, []).append(image.name)
    found: dict[Path, Path] = {}
    spare: list[Path] = []
    for folder, names in listed.items():
        home = _label_folder(folder)
        if not (home.is_dir() and is_allowed(home)):
            continue
        inside = [path for path in visible(home) if is_allowed(path)]
        labels = [path.name for path in inside if _is_label_name(path.name)]
        # A list may name only some of a folder's images. The others' labels are not spare.
        beside = [path.name for path in visible(folder)] if folder.is_dir() else []
        existing = [*filter(is_image_name, beside)]
        pairs = pair_files([*dict.fromkeys([*existing, *names])], labels)
        found |= {folder / image: home / label for image, label in pairs.items()}
        paired = {pairs.get(image) for image in existing}
        spare += [home / label for label in labels if label not in paired]
        for inner in inside:
            if inner.is_dir() and plain(inner.name) not in map(plain, beside):
                spare += [inner / name for name in walk(inner) if _is_label_name(name)]
    return [found.get(image) for image in images], spare


def _is_label_name(name: str) -> bool:
    stem, suffix = os.path.splitext(os.path.basename(name).lower())
    return suffix == ".txt" and stem != "classes" and not SPLIT.fullmatch(stem)


def _label_folder(images: Path) -> Path:
    """Return the path with "labels" for its last "images", in the letter case that exists."""
    parts = Path(os.path.abspath(images)).parts
    places = [index for index, part in enumerate(parts) if part.lower() == "images"]
    if not places:
        return images
    folder = Path(*parts[: places[-1]])
    for part in ("labels", *parts[places[-1] + 1 :]):
        is_open = folder.is_dir() and is_allowed(folder) and not (folder / part).is_dir()
        folder = (subfolders(folder) if is_open else {}).get(part.lower(), folder / part)
    return folder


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
