"""Segmentation sets: a folder of images beside one of masks with the same names."""

import os
import re
from pathlib import Path

import numpy as np

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import held_out, is_image_name, subfolders, walk
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

IMAGES = ("images", "imgs", "jpegimages")
MASKS = ("segmentationclass", "masks", "annotations", "labels")
MASK_ENDING = re.compile("[-_](mask|seg|label)$")


def read_masks(folder: Path) -> Dataset | None:
    inside = subfolders(folder)
    images, masks = (
        next((inside[n] for n in names if n in inside), None) for names in (IMAGES, MASKS)
    )
    if not images or not masks:
        return None
    images, masks = held_out(images), held_out(masks)
    by_stem = {_stem(name): name for name in walk(masks) if is_image_name(name)}
    by_stem = {MASK_ENDING.sub("", stem): name for stem, name in by_stem.items()} | by_stem
    if not by_stem:
        return None
    names = [name for name in walk(images) if is_image_name(name)]
    # Pascal VOC keeps all splits in one folder.
    split = folder / "ImageSets" / "Segmentation" / "val.txt"
    if split.is_file():
        chosen = set(read_text(split).split())
        names = [name for name in names if _stem(name) in chosen]
    found = [by_stem.get(_stem(name)) for name in names]
    if not any(found):
        raise InputError(
            f"--data: no mask in {masks} is named as an image in {images}. Rename them."
        )
    paths = [name and os.path.join(masks, name) for name in found]
    return Dataset(
        str(folder),
        len(names),
        names=names,
        paths=[os.path.join(images, name) for name in names],
        companions=[*filter(None, paths), *([str(split)] if split.is_file() else [])],
        masks=paths,
    )


def read_mask(path: str | None) -> Array:
    """A number for each pixel. An InputError's text follows the image's name."""
    from PIL import Image

    if not path:
        raise InputError("has no mask.")
    try:
        with Image.open(path) as image:
            values = np.asarray(image.convert("L") if image.mode in ("1", "LA") else image)
    # Pillow's decoders have no closed list of errors.
    except Exception as error:
        raise InputError(f"has a mask that cannot be decoded ({error}). Save it again.") from None
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any():
        raise InputError("has a mask in colours. Save it with a palette, or as class numbers.")
    return (values[..., 0] if values.ndim == 3 else values).astype(np.int32)


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]
