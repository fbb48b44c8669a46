"""Small and large changes to a sample, to learn how a model responds to them."""

from collections.abc import Sequence

import numpy as np

from edgegauge.data.generate import is_continuous
from edgegauge.data.values import to_stored
from edgegauge.formats.facts import Tensor
from edgegauge.worker.tensors import Sample


def dither(sample: Sample, tensors: Sequence[Tensor], random: np.random.Generator) -> Sample:
    """Noise the size of 8-bit rounding: what the model makes of it is its own noise floor."""
    result = dict(sample)
    for tensor in filter(is_continuous, tensors):
        values = sample[tensor.name]
        if not values.size:
            continue
        if values.dtype.kind == "f":
            span = float(np.ptp(values.astype(np.float64))) or float(np.abs(values).max())
            noise = span / 255 * random.uniform(-0.5, 0.5, values.shape)
        else:
            noise = random.choice([-1.0, 0.0, 1.0], values.shape, p=[0.125, 0.75, 0.125])
        result[tensor.name] = to_stored(np.asarray(values + noise), tensor.dtype, None)
    return result


def perturbations(sample: Sample, tensors: Sequence[Tensor]) -> list[Sample]:
    """The sample as a faulty pipeline would deliver it: channels reversed, or axes swapped."""
    reversed_channels, swapped_axes = dict(sample), dict(sample)
    for tensor in filter(is_continuous, tensors):
        values, layout = sample[tensor.name], tensor.layout
        if not values.ndim:
            continue
        wide = [axis for axis, size in enumerate(values.shape) if size > 1] or [0]
        channels = layout.index("C") if layout and layout.index("C") in wide else wide[-1]
        reversed_channels[tensor.name] = np.flip(values, channels)
        pair = (layout.index("H"), layout.index("W")) if layout else (wide[0], wide[-1])
        swapped = values.swapaxes(*pair) if len(wide) > 1 else np.roll(values, 1)
        swapped_axes[tensor.name] = swapped.reshape(values.shape)
    return [
        variant
        for variant in (reversed_channels, swapped_axes)
        if any(values.size > 1 and values is not sample[name] for name, values in variant.items())
    ]
