"""Looks for a neighbouring setting that does far better, which is how a wrong one shows."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgegauge.commands.evaluate.classification import UNMARKED, ClassMarks
from edgegauge.commands.evaluate.detection import DetectionMarks
from edgegauge.commands.evaluate.inference import Sitting
from edgegauge.data.images import pixel_table
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.preprocessing import PRESETS, spell_numbers
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

TRIED_SAMPLES = 64
# "Far better": by this share of the samples, and this many standard errors.
LEAST_GAIN, STANDARD_ERRORS = 0.15, 1.7
# All the tries together may take about this long.
TRYING_SECONDS = 30


def hints_for(sitting: Sitting, marks: ClassMarks | DetectionMarks) -> list[str]:
    if isinstance(marks, DetectionMarks):
        return list(_for_detector(sitting, marks))
    offset, is_marked = sitting.paper.offset, marks.ranks != UNMARKED
    right, labels = marks.ranks[is_marked] == 1, marks.labels[is_marked]
    better = [
        (theirs, f"--label-offset {offset + shift}")
        for shift in (1, -1)
        if _is_far_better(theirs := marks.predicted[is_marked] == labels + shift, right)
    ]
    if not better:
        right = (marks.ranks == 1)[:TRIED_SAMPLES][is_marked[:TRIED_SAMPLES]]
        better = (
            list(_other_preprocessing(sitting, right, is_marked))
            if right.sum() < (1 - LEAST_GAIN) * len(right)
            else []
        )
    return [
        f"With `{flags}`, {theirs.sum()} of {len(theirs)} samples come out right, against "
        f"{right.sum()} as it is."
        for theirs, flags in sorted(better, key=lambda each: -each[0].sum())[:1]
    ]


def _other_preprocessing(
    sitting: Sitting, right: Array, is_marked: Array
) -> Iterator[tuple[Array, str]]:
    count, neighbours = min(TRIED_SAMPLES, len(is_marked)), dict(_neighbours(sitting.paper.feeder))
    affordable = max(2, int(1e9 * TRYING_SECONDS / count / max(1, sitting.probe.loaded.call_ns)))
    for flags, feeder in list(neighbours.items())[:affordable]:
        marks = ClassMarks(sitting.paper)
        with contextlib.suppress(InputError):
            for answers in sitting.opening(feeder, count):
                marks.take(answers)
        if _is_far_better(theirs := (marks.ranks == 1)[:count][is_marked[:count]], right):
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
        yield (
            "no --bgr" if now.bgr else "--bgr",
            replace(feeder, preprocessing=replace(now, bgr=not now.bgr)),
        )
    for preset in (preset for preset in PRESETS.values() if len(preset.mean) in (1, channels)):
        other = replace(now, mean=preset.mean, std=preset.std, bgr=preset.bgr)
        table = pixel_table(tensor, other, channels)
        if not any(np.allclose(table, known) for known in tables):
            tables.append(table)
            flags = f"--mean {spell_numbers(other.mean)} --std {spell_numbers(other.std)}"
            yield flags + " --bgr" * other.bgr, replace(feeder, preprocessing=other)


def _is_far_better(theirs: Array, ours: Array) -> bool:
    gain, disagreements = int(theirs.sum()) - int(ours.sum()), int((theirs != ours).sum())
    return gain > 0 and gain >= max(
        LEAST_GAIN * len(ours), STANDARD_ERRORS * math.sqrt(disagreements)
    )


def _for_detector(sitting: Sitting, marks: DetectionMarks) -> Iterator[str]:
    images = [*marks.found][:TRIED_SAMPLES]
    ours = marks.mean_precision(images)
    for shift in (1, -1):
        if (theirs := marks.mean_precision(images, shift)) > 2 * ours + 0.02:
            yield (
                f"With `--label-offset {sitting.paper.offset + shift}`, mAP on {len(images)} "
                f"images is {theirs:.1%}, against {ours:.1%} as it is."
            )
