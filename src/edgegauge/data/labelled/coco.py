"""COCO's annotations of objects."""

from pathlib import Path

import msgspec

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import Finder
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError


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


class Annotations(msgspec.Struct):
    """Only what boxes need: outlines are most of such a file."""

    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category]


def read_coco(path: Path, folder: Path | None) -> Dataset:
    try:
        found = msgspec.json.decode(read_text(path), type=Annotations)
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
    coco = msgspec.to_builtins(found)
    for number, each in enumerate(coco["annotations"], 1):
        area = each["bbox"][2] * each["bbox"][3] if each["area"] is None else each["area"]
        each.update(id=number, area=area, bbox=[*each["bbox"]], iscrowd=int(each["iscrowd"]))
    return Dataset(str(path), len(names), names=names, paths=paths, coco=coco)
