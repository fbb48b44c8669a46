"""Refuses outputs that hold no answer. Scoring them would give a figure that means nothing."""

import numpy as np

from edgegauge.accuracy.unusable import OutputValuesError
from edgegauge.worker.tensors import Array


def require_numbers(what: str, values: Array, *, are_scores: bool = False) -> None:
    """Raise OutputValuesError for NaN or infinity. A class's score may be log(0)."""
    if np.isfinite(values).all():
        return
    has_nan = np.isnan(values).any()
    if has_nan or not are_scores or np.isposinf(values).any():
        raise OutputValuesError(
            f"{what} holds {'NaN' if has_nan else 'infinity'} for a sample of the data. Check "
            "the model's weights, its precision, and the scaling of its inputs (--mean, --std)."
        )
