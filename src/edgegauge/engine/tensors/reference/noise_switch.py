"""Checks a model that draws noise, at the values of its inputs that switch the noise off.

A speech synthesiser, for example, multiplies each random draw by one value of a small input.
Such values are found by trying: with them at 0, the model must give the same outputs each time.
"""

import copy
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgegauge.check.probe import Probe
from edgegauge.check.reductions import are_equal
from edgegauge.check.reference_data import ReferenceData
from edgegauge.data.preprocessing import spell_numbers
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.formats.facts import Role
from edgegauge.runners.failure import CandidateError
from edgegauge.worker.tensors import Sample

# Each set of values costs at least two calls, and these allow 41 sets.
MAX_VALUES, MAX_ZEROS = 6, 3
# Noise that only moves a rounded number can leave two calls alike by chance.
CONFIRMING_CALLS = 3


class Place(NamedTuple):
    """One value of an input."""

    name: str
    position: int


class NoiseSwitch(NamedTuple):
    # The values that must be 0.
    places: tuple[Place, ...]
    # Whether the samples have them at 0 already.
    is_off: bool


def find_noise_switch(samples: Sequence[Sample], probe: Probe) -> NoiseSwitch | None:
    """Return the values to set to 0, or None if there are none that leave a useful output."""
    first = samples[0]
    places = [
        Place(name, position)
        for name, values in sorted(first.items(), key=lambda item: item[1].size)
        if values.dtype.kind == "f" and values.size <= MAX_VALUES
        for position in range(values.size)
    ][:MAX_VALUES]
    if not places:
        return None
    if _repeated_outputs(probe, first, CONFIRMING_CALLS):
        # A runtime that draws the same numbers in each call also repeats itself.
        zeros = tuple(p for p in places if not any(s[p.name].flat[p.position] for s in samples))
        is_switched = zeros and not _repeated_outputs(probe, _with_value(first, zeros, 1), 2)
        return NoiseSwitch(zeros, is_off=True) if is_switched else None
    sizes: dict[tuple[Place, ...], int] = {}
    for count in range(1, MAX_ZEROS + 1):
        for chosen in itertools.combinations(places, count):
            if not any({*smaller} <= {*chosen} for smaller in sizes) and (
                size := _useful_size(probe, [_with_value(s, chosen, 0) for s in samples[:2]])
            ):
                sizes[chosen] = size
    # A length of 0 also hides the noise in the length, and leaves next to no output.
    return NoiseSwitch(max(sizes, key=sizes.__getitem__), is_off=False) if sizes else None


def without_noise(
    model: ModelUnderTest, normal: ReferenceData, switch: NoiseSwitch
) -> ModelUnderTest:
    """Return a copy of the model that has the normal samples with the noise off."""
    quiet, names = copy.copy(model), {place.name for place in switch.places}
    quiet.user_samples = [_with_value(each, switch.places, 0) for each in normal.timed_samples]
    # Or the check would change these values, to see how the model responds.
    tensors = [
        replace(tensor, role=Role("fixed", values=(0,))) if tensor.name in names else tensor
        for tensor in model.fixed.tensors
    ]
    quiet.fixed = dataclasses.replace(model.fixed, tensors=tensors)
    return quiet


def timed_as_normal(
    quiet: ReferenceData, normal: ReferenceData, switch: NoiseSwitch, *, hides_values: bool
) -> ReferenceData:
    """Return the reference that checks with the noise off, and times the normal samples."""
    names = dict.fromkeys(place.name for place in switch.places)
    values = " and ".join(
        f'"{name}" at {spell_numbers(tuple(quiet.samples[0][name].ravel().tolist()))}'
        for name in names
    )
    if hides_values:
        values = " and ".join(f'value {n} of "{name}"' for name, n in switch.places) + " at 0"
    timing = "" if switch.is_off else "; it is timed with the noise on"
    return dataclasses.replace(
        quiet,
        with_noise=normal,
        how_checked=f"checked with {values}, which switches the model's noise off{timing}",
        generated=normal.generated,
        values=normal.values,
        shares_inputs=normal.shares_inputs,
        notes=normal.notes,
    )


def _with_value(sample: Sample, places: Iterable[Place], value: float) -> Sample:
    changed = dict(sample)
    for name, position in places:
        changed[name] = np.array(changed[name])
        changed[name].flat[position] = value
    return changed


def _useful_size(probe: Probe, samples: Sequence[Sample]) -> int:
    """Return the count of the outputs' values, or 0 unless they repeat and follow the inputs."""
    found: list[Sample] = []
    for sample in samples:
        if not (outputs := _repeated_outputs(probe, sample, CONFIRMING_CALLS)):
            return 0
        found.append(outputs)
    if are_equal(samples[0], samples[-1]):
        is_useful = any(len(np.unique(values)) > 1 for values in found[0].values())
    else:
        is_useful = not are_equal(found[0], found[-1])
    return sum(values.size for values in found[0].values()) if is_useful else 0


def _repeated_outputs(probe: Probe, sample: Sample, calls: int) -> Sample | None:
    """Return the outputs if all the calls give the same ones."""
    try:
        first = probe.stored_outputs(sample)
        is_repeated = all(are_equal(first, probe.stored_outputs(sample)) for _ in range(calls - 1))
    except CandidateError as error:
        # The model may refuse a 0, e.g. as a divisor.
        if error.stage == "run":
            return None
        raise
    return first if is_repeated else None
