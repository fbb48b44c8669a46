"""COCO's average precision for boxes, computed as pycocotools does, but one image at a time.

An image's boxes are matched to its objects as they arrive. Only the outcome is kept, so a data set
with a million boxes takes a few megabytes, and any subset of its images is scored without matching
again.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from edgegauge.worker.tensors import Array

OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
# Of one category in one image, only this many boxes count.
MAX_BOXES = 100
# COCO ignores what has an area outside 0 to this.
MAX_AREA = 1e10
# A box's outcomes at all the overlaps are the bits of one number.
BITS = (1 << np.arange(len(OVERLAPS))).astype(np.uint16)
OUTCOME = np.dtype([("image", np.int32), ("hit", np.uint16), ("ignored", np.uint16)])
MATCHED = np.dtype([("category", np.int32), ("score", np.float64), ("outcome", OUTCOME)])


class Boxes(NamedTuple):
    """What a detector found in one image."""

    # A line of x, y, width and height for each, in pixels.
    sides: Array
    scores: Array
    # Places in `Truth.categories`.
    categories: Array


class Objects(NamedTuple):
    """The annotations of one image."""

    sides: Array
    categories: Array
    is_crowd: Array
    is_ignored: Array


class Truth:
    """COCO annotations as arrays. Images and categories go by their place, and not by their id."""

    def __init__(self, coco: Mapping[str, Any]) -> None:
        by_id = {each["id"]: each for each in coco["categories"]}
        self.categories = [by_id[number] for number in sorted(by_id)]
        self.places = {each["id"]: place for place, each in enumerate(self.categories)}
        self.image_ids: list[int] = [each["id"] for each in coco["images"]]
        self._annotations = defaultdict(list)
        for each in coco["annotations"]:
            if each["category_id"] in self.places:
                self._annotations[each["image_id"]].append(each)

    def objects(self, image: int) -> Objects:
        found = self._annotations.get(self.image_ids[image], [])
        return Objects(
            np.array([each["bbox"] for each in found], np.float64).reshape(-1, 4),
            np.array([self.places[each["category_id"]] for each in found], int),
            np.array([each["iscrowd"] for each in found], bool),
            np.array([*map(_is_ignored, found)], bool),
        )

    def counts(self, images: Sequence[int]) -> Array:
        """Return how many objects of each category these images hold for a detector to find."""
        places = [
            self.places[each["category_id"]]
            for image in images
            for each in self._annotations.get(self.image_ids[image], ())
            if not _is_ignored(each)
        ]
        return np.bincount(np.array(places, int), minlength=len(self.categories))


class AveragePrecision:
    """Add all the images first, and then ask for the precisions of any of them."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._matched: dict[int, Array] = {}

    def add(self, image: int, boxes: Boxes) -> None:
        best_first = np.lexsort((-boxes.scores, boxes.categories))
        categories = boxes.categories[best_first]
        ranks = np.arange(len(categories)) - np.searchsorted(categories, categories)
        boxes = Boxes(*(values[best_first[ranks < MAX_BOXES]] for values in boxes))
        matched = self._matched[image] = np.zeros(len(boxes.scores), MATCHED)
        matched["category"], matched["score"] = boxes.categories, boxes.scores
        outcomes = matched["outcome"]
        outcomes["image"] = image
        outcomes["hit"], outcomes["ignored"] = _match(boxes, self._truth.objects(image))

    def precisions(self, images: Sequence[int]) -> Array:
        """Return the average precision by overlap and category, or NaN where there is no object.

        An image that was not added counts as one in which nothing was found.
        """
        is_chosen = np.zeros(len(self._truth.image_ids), bool)
        is_chosen[[*images]] = True
        counts = self._truth.counts(images)
        found = np.full((len(OVERLAPS), len(counts)), np.nan)
        for category in np.flatnonzero(counts):
            outcomes = self._ranked[category]
            outcomes = outcomes[is_chosen[outcomes["image"]]]
            for level, bit in enumerate(BITS):
                hits = outcomes["hit"][outcomes["ignored"] & bit == 0] & bit
                found[level, category] = _average_precision(hits, counts[category])
        return found

    @cached_property
    def _ranked(self) -> list[Array]:
        """For each category, the outcomes from the best score down. Ties go by the image's id."""
        images = sorted(self._matched, key=self._truth.image_ids.__getitem__)
        matched = np.concatenate([np.zeros(0, MATCHED), *map(self._matched.pop, images)])
        # So that adding an image now is an error, and not an omission.
        del self._matched
        order = np.lexsort((-matched["score"], matched["category"]))
        sizes = np.bincount(matched["category"], minlength=len(self._truth.categories))
        return np.split(matched["outcome"][order], np.cumsum(sizes)[:-1])


def mean_of(precisions: Array) -> float:
    known = precisions[~np.isnan(precisions)]
    return float(known.mean()) if known.size else 0.0


def _is_ignored(annotation: Mapping[str, Any]) -> bool:
    return bool(annotation["iscrowd"]) or not 0 <= annotation["area"] <= MAX_AREA


def _match(boxes: Boxes, objects: Objects) -> tuple[Array, Array]:
    """Return, as bits, the overlaps at which each box finds an object, and those where it is void.

    In order of score, each box takes the free object that it overlaps most. It takes an ignored one
    only if there is no other, and a crowd stays free.
    """
    overlaps = _overlaps(boxes, objects)
    hit, ignored = np.zeros((2, len(overlaps)), np.uint16)
    is_free = np.ones((len(OVERLAPS), len(objects.sides)), bool)
    for box in np.flatnonzero((overlaps >= OVERLAPS[0]).any(1)):
        near = np.flatnonzero(overlaps[box] >= OVERLAPS[0])
        # Of equal overlaps, the last object wins.
        near = near[np.lexsort((-near, -overlaps[box, near], objects.is_ignored[near]))]
        may_take = is_free[:, near] & (overlaps[box, near] >= OVERLAPS[:, None])
        levels = np.flatnonzero(may_take.any(1))
        taken = near[may_take[levels].argmax(1)]
        is_free[levels, taken] = objects.is_crowd[taken]
        hit[box], ignored[box] = BITS[levels].sum(), BITS[levels[objects.is_ignored[taken]]].sum()
    with np.errstate(all="ignore"):
        areas = boxes.sides[:, 2] * boxes.sides[:, 3]
    is_out_of_range = (areas < 0) | (areas > MAX_AREA)
    ignored[is_out_of_range] |= ~hit[is_out_of_range]
    return hit, ignored


def _overlaps(boxes: Boxes, objects: Objects) -> Array:
    """Intersection over union, by box and object. With a crowd, it is over the box's own area."""
    ours, theirs = boxes.sides[:, None], objects.sides[None]
    with np.errstate(all="ignore"):
        ends = np.minimum(ours[..., :2] + ours[..., 2:], theirs[..., :2] + theirs[..., 2:])
        shared = (ends - np.maximum(ours[..., :2], theirs[..., :2])).clip(0).prod(-1)
        own = ours[..., 2:].prod(-1)
        union = np.where(objects.is_crowd, own, own + theirs[..., 2:].prod(-1) - shared)
        is_alike = boxes.categories[:, None] == objects.categories
        return np.where(is_alike & (shared > 0), shared / union, 0)


def _average_precision(hits: Array, objects: int) -> float:
    """The mean, over 101 recalls, of the best precision at that recall or a higher one."""
    tried = np.flatnonzero(hits) + 1
    found = np.arange(1, len(tried) + 1)
    best_from_here = np.maximum.accumulate((found / tried)[::-1])[::-1]
    return float(np.append(best_from_here, 0)[np.searchsorted(found / objects, RECALLS)].mean())
