"""Samples that the reference is given and does not choose: the user's, or another model's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.check.effort import MINIMAL, CallCost
from edgegauge.check.reference_data import ReferenceData
from edgegauge.data.branches import Branch
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.progress import USUAL_SECONDS
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import Shape, default_shape, shape_of
from edgegauge.worker.tensors import Array, Sample

# The user's samples are all checked while that takes no more than this many budgets.
MAX_BUDGETS = 2


class SharedSamples(NamedTuple):
    samples: list[Sample]
    # For each input, where its values came from.
    values: list[str]
    branches: list[Branch]


def shared_samples(
    model: ModelUnderTest, like: ReferenceData, given: Sequence[Sample]
) -> SharedSamples | None:
    """`like`'s samples under this model's names.

    None if they do not fit. Inputs are paired by name if all names agree, and otherwise by order.
    """
    like = like.with_noise or like
    tensors, first = model.fixed.tensors, like.samples[0]
    ours, theirs = [tensor.name for tensor in tensors], list(first)
    if len(ours) != len(theirs):
        return None
    names = dict(zip(ours, ours if {*ours} == {*theirs} else theirs, strict=True))
    if not all(_fits(first[names[tensor.name]], tensor) for tensor in tensors):
        return None
    samples = [{name: sample[names[name]] for name in ours} for sample in like.samples]
    # The user's expected outputs hold for the user's inputs alone.
    if model.expected and not _begins_with(given, samples):
        return None
    origins = dict(zip(theirs, like.values, strict=False))
    values = [origins.get(names[name], "those of the first model") for name in ours]
    renamed = {theirs: ours for ours, theirs in names.items()}
    branches = [Branch(renamed[name], value) for name, value in like.branches]
    return SharedSamples(samples, values, branches)


def affordable_samples(
    samples: int, cost: CallCost, seconds: float | None, candidates: int
) -> tuple[int, str | None]:
    """How many of the user's samples to check, and a note if that is not all of them."""
    allowed = MAX_BUDGETS * max(seconds or 0, USUAL_SECONDS)
    in_time = int(allowed / max(cost.seconds * (1 + max(1, candidates)), 1e-9))
    in_space = limits.OUTPUT_SET_BYTES // max(1, cost.output_bytes)
    count = max(MINIMAL.samples, min(in_time, in_space))
    if count >= samples:
        return samples, None
    cause = (
        f"one call takes {cost.seconds:.2g} s. Give a longer --time to use more"
        if in_time < in_space
        else f"the outputs of one take {limits.describe_bytes(cost.output_bytes)}. "
        "Give the others in another run"
    )
    return count, f"Only the first {count} of your {samples} samples were used, since {cause}."


def _fits(values: Array, tensor: Tensor) -> bool:
    dtype = "string" if values.dtype == "O" else values.dtype.name
    return (values.shape, dtype) == (shape_of(tensor), tensor.dtype)


def _begins_with(samples: Sequence[Sample], start: Sequence[Sample]) -> bool:
    return len(start) <= len(samples) and all(
        np.array_equal(values, other[name])
        for sample, other in zip(samples, start, strict=False)
        for name, values in sample.items()
    )


def supplied_outputs(
    model: ModelUnderTest, seen: dict[str, Shape], picks: Sequence[int]
) -> list[Sample]:
    """Those of `--expect`. Text and raw files have no shape, and the model may not store one."""
    assert model.expected
    implied = model.expected.implied_shapes()
    tensors = [
        replace(t, shape=seen[t.name] if seen else implied.get(t.name) or default_shape(t))
        for t in model.facts.outputs
        if t.name in model.counted_outputs
    ]
    outputs = model.expected.samples(tensors, Preprocessing())
    if len(outputs) != len(model.user_samples):
        raise InputError(
            f"--input gives {len(model.user_samples)} samples and --expect {len(outputs)}. "
            "Give one expected output for each input."
        )
    counted = model.counted_outputs
    return [{name: each[name] for name in counted} for each in (outputs[n] for n in picks)]
