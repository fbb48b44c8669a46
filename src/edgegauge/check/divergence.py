"""Whether a language model's divergence from its reference is what its weights' bits explain."""

import numpy as np

from edgegauge.worker.tensors import Array

# The KL divergence that weights of at least so many bits may have, as a multiple of what rounding
# the same model to 4 bits costs. docs/evidence.md has the measurements behind them.
MULTIPLES = {16: 0.05, 8: 0.15, 6: 0.6, 5: 1.0, 4: 2.0, 3: 8.0, 0: 32.0}
# That cost where the reference is no checkpoint. It is SmolLM2-135M's; larger models lose less.
USUAL_ROUNDING_KL = 0.6
# Past this a model predicts another text, whatever its bits.
MAX_KL = 6.0
MIN_LIMIT = 1e-6
# The few positions that are scored step by step give a noisier mean.
STEPS_ALLOWANCE = 2.0
# Of the logits' spread. On a CPU a repeat is exact; a GPU may add in another order.
MAX_REPEAT_ERROR = 0.01
# A wrong rope base can cost less than 4-bit weights do, and so hide below their limit. It shows in
# the direction of the error: the model is closer to a reference that has the same fault. Late
# positions show it most.
ROPE_FACTORS, ROPE_POSITIONS = {"smaller": 0.1, "larger": 10.0}, 384
MIN_STANDARD_ERRORS = 3.0


def is_closer(other_kl: Array, true_kl: Array) -> bool:
    """Whether it is clearly closer to the other reference, which has the last positions."""
    gain = true_kl[-len(other_kl) :] - other_kl
    return bool(gain.mean() > MIN_STANDARD_ERRORS * gain.std() / np.sqrt(len(gain)))


def distinct_up_to(distance: Array, rounded_from_other: Array, rounded_from_true: Array) -> float:
    """The divergence up to which honest rounding stays well on the true reference's side.

    Rounding blurs a model's use of its context, as some wrong bases do, and so pulls it towards
    them in proportion to its divergence. `distance` is that between the two references.
    """
    last = -len(rounded_from_other)
    apart = float(distance[last:].mean())
    pull = apart + float((rounded_from_true[last:] - rounded_from_other).mean())
    return min(MAX_KL, float(rounded_from_true.mean()) * apart / max(2 * pull, 1e-12))


def kl_limit(bits: int, rounding_kl: float | None) -> float:
    multiple = next(multiple for least, multiple in MULTIPLES.items() if bits >= least)
    cost = USUAL_ROUNDING_KL if rounding_kl is None else rounding_kl
    return min(max(multiple * cost, MIN_LIMIT), MAX_KL)


def repeats(logits: Array, earlier: Array) -> bool:
    kept = earlier > -1e4
    if logits.shape != earlier.shape or not kept.any():
        return False
    error = np.sqrt(np.mean(np.square(logits[kept] - earlier[kept], dtype=np.float64)))
    return bool(error <= MAX_REPEAT_ERROR * earlier[kept].std())
