"""An output that is a waveform."""

from collections.abc import Iterator

import numpy as np

from edgegauge.contract.outputs.observed import Observed, Output, Reading, first_reason, reading

NEEDS = "a waveform"
WORDS = {"audio", "wav", "wave", "waveform"}
MIN_SAMPLES, MAX_CHANNELS = 2000, 2
# Neighbouring samples of a sound are alike, which those of a long vector of features are not.
MIN_CORRELATION = 0.3


def readings(observed: Observed) -> Iterator[Reading]:
    for output in observed.outputs:
        if output.wide_axes and output.values.size and not output.is_labels:
            *channels, _ = sorted(output.shape[axis] for axis in output.wide_axes)
            evidence = first_reason(
                (output.is_named(WORDS), f'its output is named "{output.name}"'),
                (not observed.image_shape and _oscillates(output), "it oscillates around 0"),
            )
            is_signal = max(channels, default=1) <= MAX_CHANNELS and not channels[1:]
            yield reading(evidence if is_signal else None, name="audio", output=output.name)


def _oscillates(output: Output) -> bool:
    values, longest = output.values, max(output.arrays, key=np.size)
    if max(longest.shape) < MIN_SAMPLES or np.abs(values).max() > 1:
        return False
    signal = np.nan_to_num(np.moveaxis(longest, int(np.argmax(longest.shape)), -1).ravel())
    is_smooth = signal[1:] @ signal[:-1] > MIN_CORRELATION * (signal @ signal)
    return bool(is_smooth and abs(values.mean()) < 0.2 * values.std())
