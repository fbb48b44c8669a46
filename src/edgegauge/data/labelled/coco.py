"""COCO's annotations of objects."""

from pathlib import Path

import msgspec

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import Finder
from edgegauge.data.labelled.pairing import count_unmatched
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Unmatched


class Image(msgspec.Struct):
    id: int
    file_name: str


class Annotation(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0


class Category(msgspec.Struct):
    id: int
    name: str
    supercategory: object = None


class Annotations(msgspec.Struct):
    """Only what boxes need: outlines are most of such a file."""

    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category]


def read_coco(path: Path, folder: Path | None) -> Dataset:
    try:
        # Some exports write numbers as text, or ids as 1.0.
        found = msgspec.json.decode(read_text(path), type=Annotations, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is not a COCO file of objects ({error}). Name instances_*.json."
        ) from None
    names = [image.file_name for image in found.images]
    # As distributed, annotations/instances_val2017.json lies beside val2017/.
    beside = path.absolute().parent.parent / path.stem.rpartition("_")[2]
    places = [folder] if folder else [path.parent, beside, beside.parent / "images" / beside.name]
    for finder in map(Finder, places):
        if any(paths := [finder.find(name) for name in names]):
            break
    else:
        raise InputError(
            f"none of the images of {path} can be found. Name their folder with --images."
        )
    found.categories = [each for each in found.categories if not _is_root(each, found)]
    coco = msgspec.to_builtins(found)
    for number, each in enumerate(coco["annotations"], 1):
        area = each["bbox"][2] * each["bbox"][3] if each["area"] is None else each["area"]
        each.update(id=number, area=area, bbox=[*each["bbox"]], iscrowd=int(each["iscrowd"]))
    unmatched = _count_unmatched(found, paths)
    return Dataset(str(path), len(names), names=names, paths=paths, coco=coco, unmatched=unmatched)


def _is_root(category: Category, found: Annotations) -> bool:
    """Whether it is the parent that Roboflow lists before the classes, which has no objects."""
    if category.supercategory != "none":
        return False
    parents = [each.supercategory for each in found.categories if each is not category]
    # Its own name may have been changed since, so it is enough that all others have one parent.
    is_parent = bool(parents) and parents[0] not in (None, "", "none")
    is_parent &= category is found.categories[0] and all(each == parents[0] for each in parents)
    return is_parent and all(each.category_id != category.id for each in found.annotations)


def _count_unmatched(found: Annotations, paths: list[str | None]) -> Unmatched:
    """All the annotations of one image count as one label, as a YOLO set's file does."""
    labelled = dict.fromkeys(each.image_id for each in found.annotations)
    names = {image.id: image.file_name for image in found.images}
    present = {image.id: None for image, path in zip(found.images, paths, strict=True) if path}
    return count_unmatched(
        [names[number] for number in present if number not in labelled],
        [names.get(number, f"image_id {number}") for number in labelled if number not in present],
    )
