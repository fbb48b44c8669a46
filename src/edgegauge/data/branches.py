"""Samples that take the other branches of a model's flags. They are checked, and not timed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.formats.facts import Tensor
from edgegauge.worker.tensors import Sample

MAX_BRANCHES = 6


class Branch(NamedTuple):
    input: str
    value: int | float

    def of(self, sample: Sample) -> Sample:
        return sample | {self.input: np.full_like(sample[self.input], self.value)}


def other_branches(generated: Sequence[Tensor], sample: Sample) -> list[Branch]:
    """One input differs from `sample` in each. Every input has a turn before any has a second."""
    ranked = [
        (rank, Branch(tensor.name, value))
        for tensor in generated
        if tensor.role and tensor.role.kind in ("flag", "setting")
        for rank, value in enumerate(
            each for each in tensor.role.values if (sample[tensor.name] != _as(tensor, each)).any()
        )
    ]
    return [branch for _, branch in sorted(ranked, key=lambda each: each[0])]


def describe_branches(
    generated: Sequence[Tensor], sample: Sample, checked: Sequence[Branch]
) -> str | None:
    """For a row. `sample` is a timed one."""
    flags = {t.name: t for t in generated if t.role and t.role.kind == "flag"}
    if not flags:
        return None

    def listed(branches: Sequence[Branch]) -> str:
        return ", ".join(f"{name}={_as(flags[name], value)}" for name, value in branches)

    others = other_branches([*flags.values()], sample)
    parts = {
        "timed with": [Branch(name, sample[name].item()) for name in flags],
        "checked also with": [branch for branch in others if branch in checked],
        "not checked with": [branch for branch in others if branch not in checked],
    }
    said = "; ".join(f"{lead} {listed(branches)}" for lead, branches in parts.items() if branches)
    return f"{said}. Choose what is timed with --input"


def _as(tensor: Tensor, value: float) -> object:
    return np.dtype(tensor.dtype).type(value)
