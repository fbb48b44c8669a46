"""Outputs that hold boxes. Each layout is tried on the real outputs before it is trusted."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec.structs import replace

from edgegauge.contract.outputs import detector_layouts as layouts
from edgegauge.contract.outputs.detector import FIELDS, Detector, MisfitError, as_corners
from edgegauge.contract.outputs.detector_layouts import MAX_FRACTION, ROUNDING
from edgegauge.contract.outputs.observed import Observed, Reading, is_whole, reading
from edgegauge.formats.contract import Basis, BoxFormat, TaskMeaning
from edgegauge.worker.tensors import Array

NEEDS = "boxes with their scores, as a list or as a raw head"
# The most particular first. A level of a pyramid looks like a whole head.
LAYOUTS = (
    layouts.separate_lists,
    layouts.joined_list,
    layouts.levels,
    layouts.joined_head,
    layouts.separate_heads,
)
# A few boxes of any detector are degenerate.
SOUND_BOXES = 0.95
# A box may reach this far past the image, as a fraction of its side.
OVERHANG = 0.1
LIKELY = 0.1


def readings(observed: Observed) -> Iterator[Reading]:
    """Raises MisfitError if the contract names columns that cannot be what it says."""
    known = observed.known
    if known.boxes and known.scores:
        yield _tested(observed, Reading(known, "the contract names its columns"))
        return
    if not observed.image_shape and known.name != "detection":
        return
    for layout in LAYOUTS:
        found = []
        for each in layout(observed):
            stated = [(getattr(known, key), getattr(each.meaning, key)) for key in FIELDS]
            if each.doubt:
                found.append(each)
            elif all(ours in (None, theirs) for ours, theirs in stated):
                try:
                    found.append(_tested(observed, each._replace(meaning=known.over(each.meaning))))
                except MisfitError:
                    continue
        if found[1:]:
            options = " or ".join(f'"{each.meaning.scores}"' for each in found[:2])
            yield reading(found[0].evidence, f"its scores may be {options}", name="detection")
        elif found:
            yield found[0]
        if found:
            return


def _tested(observed: Observed, found: Reading) -> Reading:
    """Add the boxes' format and units. Raises MisfitError if the values contradict the reading."""
    meaning, samples = found.meaning, observed.samples
    raw = Detector(replace(meaning, box_format=None), [each.name for each in observed.outputs])
    read = [raw.read(sample) for sample in samples]
    boxes = np.concatenate([each.boxes for each in read])
    scores = np.concatenate([each.scores.max(axis=1, initial=0) for each in read])
    if any((np.abs(each.scores - 0.5) > 0.5 + ROUNDING).any() for each in read):
        raise MisfitError(f'"{meaning.scores}" does not hold scores from 0 to 1')
    if not all(is_whole(each.classes) for each in read if each.classes is not None):
        raise MisfitError(f'"{meaning.classes}" does not hold whole numbers')
    if raw.is_list:
        # A list is padded with zeros, or with boxes that are anywhere.
        boxes = boxes[scores >= LIKELY] if (scores >= LIKELY).any() else boxes[scores > 0]
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    if not boxes.size:
        is_stated = meaning.box_format and meaning.box_units
        return found if is_stated else found._replace(doubt="it found no box on these inputs")
    units: Literal["pixels", "fractions"] = (
        "pixels" if np.abs(boxes).max() > MAX_FRACTION else "fractions"
    )
    if meaning.box_units not in (None, units) and meaning.box_format != "offsets":
        largest = np.abs(boxes).max()
        raise MisfitError(f'"{meaning.boxes}" reaches {largest:.3g}, so it is in {units}')
    formats = _formats(boxes, units, meaning)
    if meaning.box_format in ("xyxy", "yxyx") and not _are_ordered(boxes):
        raise MisfitError(f'"{meaning.boxes}" does not hold corners')
    if not formats and raw.is_list and not meaning.box_format:
        raise MisfitError(f'"{meaning.boxes}" does not hold boxes')
    seen = TaskMeaning(box_format=None if formats[1:] else next(iter(formats), "offsets"))
    if (meaning.box_format or seen.box_format) != "offsets":
        seen = replace(seen, box_units=units)
    meaning = meaning.over(seen.stated_by(Basis("evidence", "the boxes' values")))
    doubt = None if meaning.box_format else "its boxes may be corners, or centres and sizes"
    return Reading(meaning, found.evidence, doubt)


def _formats(boxes: Array, units: str, meaning: TaskMeaning) -> list[BoxFormat]:
    """Return the formats that the values allow, and that some exporter uses for this layout."""
    has_sizes = (boxes[:, 2:] >= -ROUNDING / 10).all(axis=1).mean() >= SOUND_BOXES
    is_centred = has_sizes and (boxes[:, :2] >= -ROUNDING).all(axis=1).mean() >= SOUND_BOXES
    is_ordered = _are_ordered(boxes) and (boxes[:, 0] < 0).mean() < 1 / 3
    if not meaning.classes:
        # Anchors cover the image, so most centres lie further out than their boxes are wide.
        is_yolo = (meaning.scores or "").endswith("]") and is_centred
        if is_ordered and not (is_yolo and _is_one_box(boxes)):
            return ["xyxy"]
        return ["cxcywh"] if is_centred else []
    if units == "pixels":
        return ["xyxy"] if _are_ordered(boxes) else ["cxcywh"] if is_centred else []
    if not (meaning.boxes or "").endswith("]") and _are_ordered(boxes):
        # Separate lists in fractions are TensorFlow's.
        return ["yxyx"]
    corners = as_corners(boxes, "cxcywh")
    is_inside = (np.abs(corners - 0.5) <= 0.5 + OVERHANG).all(axis=1).mean() >= SOUND_BOXES
    fits: dict[BoxFormat, bool] = {"xyxy": _are_ordered(boxes), "cxcywh": is_centred and is_inside}
    return [name for name, holds in fits.items() if holds]


def _are_ordered(boxes: Array) -> bool:
    return bool((boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() >= SOUND_BOXES)


def _is_one_box(boxes: Array) -> bool:
    """Whether all the anchors give the same box, which shows nothing of its format."""
    return bool((boxes == boxes[0]).all())
