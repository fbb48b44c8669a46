"""The streamed matching of boxes against pycocotools."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgegauge.accuracy.average_precision import AveragePrecision, Boxes, Truth, mean_of

IMAGES, CATEGORY_IDS = 24, (9, 2, 5, 40)


def scene(seed):
    """Sides on a coarse grid and scores in steps, so that overlaps and scores tie. It has crowds,
    empty images, a category without objects, inverted boxes, and over 100 boxes of a category."""
    random = np.random.default_rng(seed)
    ids, annotations, found = (3 * random.permutation(IMAGES)).tolist(), [], []
    for image in ids:
        objects = 4.0 * random.integers((0, 0, 2, 2), (4, 4, 8, 8), (random.integers(9), 4))
        annotations += [
            {
                "image_id": image,
                "category_id": CATEGORY_IDS[random.integers(3)],
                "bbox": box,
                "area": box[2] * box[3] if random.random() < 0.95 else -1,
                "iscrowd": int(random.random() < 0.15),
            }
            for box in objects.tolist()
        ]
        count = random.choice([0, 5, 30, 500])
        sides = 2.0 * random.integers((0, 0, -1, 3), (8, 8, 16, 16), (count, 4))
        sides[: len(objects)] = objects[:count]
        found.append(
            Boxes(sides, random.integers(1, 30, count) / 30, random.integers(4, size=count))
        )
    for number, each in enumerate(annotations, 1):
        each["id"] = number
    coco = {
        "info": {},
        "images": [{"id": image} for image in ids],
        "annotations": annotations,
        "categories": [{"id": number, "name": str(number)} for number in CATEGORY_IDS],
    }
    return coco, found


def by_pycocotools(coco, found, images):
    truth = COCO()
    truth.dataset = coco
    truth.createIndex()
    results = [
        {"image_id": image["id"], "category_id": sorted(CATEGORY_IDS)[n], "bbox": box, "score": p}
        for image, boxes in zip(coco["images"], found, strict=False)
        for box, p, n in zip(*(each.tolist() for each in boxes), strict=True)
    ]
    judge = COCOeval(truth, truth.loadRes(results), "bbox")
    judge.params.imgIds = [coco["images"][n]["id"] for n in images]
    judge.params.areaRng, judge.params.maxDets = judge.params.areaRng[:1], [100]
    judge.evaluate()
    judge.accumulate()
    precisions = judge.eval["precision"][..., 0, 0].mean(1)
    return np.where(precisions < 0, np.nan, precisions)


@pytest.mark.parametrize("seed", range(6))
def test_each_overlap_and_category_equals_pycocotools_on_any_subset(seed):
    coco, found = scene(seed)
    # The last images are not reached, as when a challenge's time runs out.
    found, precision = found[:-3], AveragePrecision(Truth(coco))
    for image, boxes in enumerate(found):
        precision.add(image, boxes)
    for images in (range(IMAGES), range(1, IMAGES, 2)):
        ours = precision.precisions(images)
        assert 0.001 < mean_of(ours) < 0.9
        np.testing.assert_allclose(ours, by_pycocotools(coco, found, images), rtol=0, atol=1e-12)


def test_a_detector_that_finds_nothing_scores_zero():
    assert mean_of(AveragePrecision(Truth(scene(0)[0])).precisions(range(IMAGES))) == 0
