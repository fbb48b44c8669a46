"""Divides a capture's calls into those that calibrate and those that score."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from edgegauge import limits
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.convert.quantizers.recipe import digest_of
from edgegauge.data.capture.folder import Call
from edgegauge.data.capture.script import spread_calls
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Batch, Feeder
from edgegauge.data.streams import Stream
from edgegauge.engine.tensors.captured import CapturedInputs
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.formats.facts import Facts
from edgegauge.formats.shapes import find_tensor
from edgegauge.record.accuracy import DataUse
from edgegauge.worker.tensors import Sample

# Those that calibrate are held in memory.
CALIBRATION_BYTES = 256 * limits.MIB


@dataclass
class CallFeeder(Feeder):
    """Feeds each call as the program made it. The members of a batch count as samples."""

    captured: CapturedInputs | None = None
    calls: Sequence[Call] = ()

    def batches(self, size: int, count: int) -> Iterator[Batch]:
        assert self.captured
        start = 0
        for call in self.calls:
            if start >= count:
                return
            members = members_of(self.captured.read(call), self.captured.model.facts)
            stacks = {name: np.stack([each[name] for each in members]) for name in members[0]}
            yield Batch(range(start, start + len(members)), stacks, is_one_call=bool(members[1:]))
            start += len(members)


def members_of(sample: Sample, facts: Facts) -> list[Sample]:
    """Split a call whose inputs and outputs all start with the batch, e.g. into lines of text."""
    tensors, sizes = (*facts.inputs, *facts.outputs), {v.shape[:1] for v in sample.values()}
    leads = all(t.shape and t.shape[1:] and isinstance(t.shape[0], str) for t in tensors)
    # The first axis of a list of detections is open too, and is no batch.
    if not leads or facts.selection or len(sizes) > 1 or not (count := sizes.pop()[0]):
        return [sample]
    return [{name: values[n : n + 1] for name, values in sample.items()} for n in range(count)]


def divide_calls(
    model: ModelUnderTest, captured: CapturedInputs, most: int, part: int, calibrating: int
) -> tuple[list[Sample], EvalDataset | None]:
    """Of at most `most` calls, let one in `part` calibrate, up to `calibrating` samples."""
    calls = spread_calls(captured.capture, captured.entry, most, limits.REPLAY_BYTES)
    # By content, so that a page which the program read twice does not serve both ends.
    distinct: dict[bytes, tuple[Call, int]] = {}
    for call in calls:
        sample = captured.read(call)
        distinct.setdefault(digest_of(sample), (call, len(members_of(sample, model.facts))))
    shuffled = random.Random(0).sample([*distinct.values()], len(distinct))
    wanted = min(calibrating, sum(count for _, count in shuffled) // part)
    calibration: list[Sample] = []
    size = 0
    while len(calibration) < wanted and size < CALIBRATION_BYTES:
        sample = captured.read(shuffled.pop()[0])
        calibration += members_of(sample, model.facts)
        size += sum(values.nbytes for values in sample.values())
    if not (count := sum(count for _, count in shuffled)):
        return calibration, None
    source = captured.capture.folder.name
    feeder = CallFeeder(
        Dataset(source, count),
        model.fixed.tensors,
        model.options.preprocessing,
        captured=captured,
        calls=[call for call, _ in shuffled],
    )
    method = "the program's own calls"
    if model.contract.of_kind("state"):
        method += ", each with the state that the captured model had left"
    feeder.methods[method] = None
    use = DataUse(source=source, task="agree", samples=count, available=count)
    return calibration, EvalDataset(feeder, ClassNames({}), None, 0, use)


def as_stream(
    model: ModelUnderTest, captured: CapturedInputs, most: int
) -> tuple[list[Sample], Stream] | None:
    """Return the first calls of a model that is fed its own state, so that errors can add up."""
    fed_by = {
        name: find_tensor(model.facts.outputs, meaning.fed_by, "fed_by in --contract").name
        for name, meaning in model.contract.of_kind("state").items()
        if meaning.fed_by
    }
    entry = captured.entry
    if not fed_by or len(entry.shapes) > 1:
        return None
    calls = (c for c in captured.capture.calls() if c.model is entry and c.line.has_values)
    size = max(1, sum(each.size for each in captured.reader.first.line.inputs))
    samples = [*map(captured.read, islice(calls, min(most, max(1, CALIBRATION_BYTES // size))))]
    starts = {n for n, each in enumerate(samples) if not any(each[name].any() for name in fed_by)}
    return samples, Stream(fed_by, frozenset({0, *starts}))
