"""Samples that are consecutive frames, whose state comes from the call before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgegauge.data.generate import SPREADS, generate
from edgegauge.data.values import to_stored
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.worker.tensors import Sample


@dataclass(frozen=True)
class Stream:
    # For each input that takes a state, the output that gives it.
    fed_by: Mapping[str, str]
    # The frames that begin a recording. They keep the state that they have.
    starts: frozenset[int]


def from_zero_state(
    frames: Sequence[Sample], tensors: Sequence[Tensor], stream: Stream, seed: int
) -> list[Sample]:
    """Complete each frame. Inputs that nobody gave keep one generated value throughout."""
    rest = generate(tensors, SPREADS[0], np.random.default_rng(seed))
    for tensor in (each for each in tensors if each.name in stream.fed_by):
        rest[tensor.name] = to_stored(np.zeros(shape_of(tensor)), tensor.dtype, tensor.quantization)
    return [rest | frame for frame in frames]
