"""Looks for a neighbouring setting that does far better, which is how a wrong one shows."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgegauge.accuracy.classification import UNSCORED, ClassMetrics
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.inference import InferencePass
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.renumbering import other_order
from edgegauge.accuracy.segmentation import SegmentationMetrics
from edgegauge.data.images import pixel_table
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.preprocessing import PRESETS, spell_numbers
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.worker.tensors import Array

TRIED_SAMPLES = 64
# With fewer samples of each class, some order would fit by chance.
MIN_PER_CLASS = 8
# "Far better": by this fraction of the samples, and this many standard errors.
MIN_GAIN, STANDARD_ERRORS = 0.15, 1.7
# For a detector: twice the mAP, and this much more.
MIN_MAP_GAIN = 0.02
# All the tries together may take about this long.
TRYING_SECONDS = 30


def hints_for(inference: InferencePass, metrics: Metrics) -> list[str]:
    if isinstance(metrics, DetectionMetrics):
        return [f"{each} as it is." for each in metrics.better_offsets(MIN_MAP_GAIN)]
    if isinstance(metrics, SegmentationMetrics):
        found = other_order(metrics.confusion)
        return [f"{found} Save the masks with the model's numbers."] if found else []
    if not isinstance(metrics, ClassMetrics):
        return []
    offset, is_scored = inference.eval_data.offset, metrics.ranks != UNSCORED
    right, labels = metrics.ranks[is_scored] == 1, metrics.labels[is_scored]
    better = [
        (theirs, f"--label-offset {offset + shift}")
        for shift in (1, -1)
        if _is_far_better(theirs := metrics.predicted[is_scored] == labels + shift, right)
        # Shifted, one of two classes is right whatever the model says.
        and (theirs.sum() > np.bincount(labels).max() or theirs.all())
    ]
    for order in declared.LABEL_ORDER.choices:
        with contextlib.suppress(InputError):
            others = inference.eval_data.labelling_in(order, metrics.classes).classes
            theirs = (metrics.predicted == others[: len(is_scored)])[is_scored]
            better += [(theirs, f"--label-order {order}")] if _is_far_better(theirs, right) else []
    if not better and MIN_PER_CLASS * metrics.classes <= len(labels):
        confusion = np.zeros((metrics.classes,) * 2, int)
        np.add.at(confusion, (labels, metrics.predicted[is_scored]), 1)
        if found := other_order(confusion):
            return [f"{found} Pass the class names in the model's order with --labels."]
    if not better:
        right = (metrics.ranks == 1)[:TRIED_SAMPLES][is_scored[:TRIED_SAMPLES]]
        if right.sum() < (1 - MIN_GAIN) * len(right):
            better = list(_other_preprocessing(inference, right, is_scored))
    return [
        f"With `{flags}`, {theirs.sum()} of {len(theirs)} samples come out right, against "
        f"{right.sum()} as it is."
        for theirs, flags in sorted(better, key=lambda each: -each[0].sum())[:1]
    ]


def _other_preprocessing(
    inference: InferencePass, right: Array, is_scored: Array
) -> Iterator[tuple[Array, str]]:
    count = min(TRIED_SAMPLES, len(is_scored))
    neighbours = dict(_neighbours(inference.eval_data.feeder))
    affordable = max(2, int(1e9 * TRYING_SECONDS / count / max(1, inference.probe.loaded.call_ns)))
    for flags, feeder in list(neighbours.items())[:affordable]:
        metrics = ClassMetrics(inference.eval_data)
        with contextlib.suppress(InputError):
            for predictions in inference.opening(feeder, count):
                metrics.take(predictions)
        if _is_far_better(theirs := (metrics.ranks == 1)[:count][is_scored[:count]], right):
            yield theirs, flags


def _neighbours(feeder: Feeder) -> Iterator[tuple[str, Feeder]]:
    tensor, now = feeder.tensors[0], feeder.preprocessing
    for used, unused in (("uint8", "int8"), ("int8", "uint8")):
        if f"raw {used}" in feeder.methods:
            yield f"--raw-type {unused}", replace(feeder, raw_type=unused)
    if not feeder.has_pixels:
        return
    channels = 3 if feeder.is_colour else 1
    tables = [pixel_table(tensor, now, channels)]
    if feeder.is_colour:
        swapped = replace(now, bgr=not now.bgr)
        yield "no --bgr" if now.bgr else "--bgr", replace(feeder, preprocessing=swapped)
    for preset in (preset for preset in PRESETS.values() if len(preset.mean) in (1, channels)):
        other = replace(now, mean=preset.mean, std=preset.std, bgr=preset.bgr)
        table = pixel_table(tensor, other, channels)
        if not any(np.allclose(table, known) for known in tables):
            tables.append(table)
            flags = f"--mean {spell_numbers(other.mean)} --std {spell_numbers(other.std)}"
            yield flags + (" --bgr" if other.bgr else ""), replace(feeder, preprocessing=other)


def _is_far_better(theirs: Array, ours: Array) -> bool:
    gain, disagreements = int(theirs.sum()) - int(ours.sum()), int((theirs != ours).sum())
    return gain > 0 and gain >= max(
        MIN_GAIN * len(ours), STANDARD_ERRORS * math.sqrt(disagreements)
    )
