"""Segmentation sets: a folder of images beside one of masks with the same names."""

import os
import re
from pathlib import Path

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import held_out, is_image_name, subfolders, walk
from edgegauge.data.labelled.pairing import count_unmatched, pair_files, stem_of
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

IMAGES = ("images", "imgs", "jpegimages")
MASKS = ("segmentationclass", "masks", "annotations", "labels")
MASK_ENDING = re.compile("[-_](mask|seg|label)$", re.IGNORECASE)


def read_masks(folder: Path) -> Dataset | None:
    inside = subfolders(folder)
    images, masks = (
        next((inside[n] for n in names if n in inside), None) for names in (IMAGES, MASKS)
    )
    if not images or not masks:
        return None
    images, masks = held_out(images), held_out(masks)
    mask_names = [name for name in walk(masks) if is_image_name(name)]
    if not mask_names:
        return None
    names = [name for name in walk(images) if is_image_name(name)]
    pairs = pair_files(names, mask_names, lambda stem: MASK_ENDING.sub("", stem))
    paired = {*pairs.values()}
    # Pascal VOC keeps all splits in one folder.
    split = folder / "ImageSets" / "Segmentation" / "val.txt"
    if split.is_file():
        chosen = set(read_text(split).split())
        names = [name for name in names if stem_of(name) in chosen]
    found = [pairs.get(name) for name in names]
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
        unmatched=count_unmatched(
            [name for name in names if name not in pairs],
            [name for name in mask_names if name not in paired],
        ),
    )
