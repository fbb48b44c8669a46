"""How far rounding may move a value, for each precision."""

from typing import NamedTuple


class Tolerance(NamedTuple):
    # Of the part's scale.
    fraction: float
    # Of a quantised output's steps.
    steps: float
    # Of the model's own response to 8-bit noise on that sample.
    noise: float
    # For the rms error: of how much the part varies between samples.
    variation: float = 0.25
    # The absolute error of a sigmoid or softmax, which does not shrink with its result.
    probability: float = 5e-4
    # A part that is past the tolerance still follows the reference down to this correlation.
    correlation: float = 0.9
    # The factor by which a probability may differ, however small it is. None: any.
    factor: float | None = None
    # The factor by which one class may differ while the others are right.
    class_factor: float = 2
    # In place of `noise`, for the rms of many values, in which luck averages out.
    noise_of_many: float | None = None


# From strictest to loosest. docs/evidence.md has how they fare on real models.
TOLERANCES = {
    "fp32": Tolerance(3e-4, 1, 0.02, probability=1e-6, correlation=0.999, factor=1.25),
    # fp32, where the runtime declares that it approximates a function of the model.
    "approximated": Tolerance(5e-3, 1, 0.25, probability=1e-4, correlation=0.999, factor=2),
    "int16": Tolerance(5e-3, 4, 0.25, probability=1e-4, correlation=0.999),
    "fp16": Tolerance(2e-2, 2, 2, correlation=0.99, class_factor=1.25),
    "hybrid": Tolerance(3e-2, 4, 3, noise_of_many=2),
    "int8": Tolerance(3e-2, 4, 3, noise_of_many=2),
    "bf16": Tolerance(0.1, 4, 12, 0.6),
    # A quantised model against a float one, whose weights were rounded as well.
    "requantized": Tolerance(0.1, 4, 12, 0.6),
}


def loosest(*precisions: str | None) -> str:
    return max((p for p in precisions if p in TOLERANCES), key=list(TOLERANCES).index)
