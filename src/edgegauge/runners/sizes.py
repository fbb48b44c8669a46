"""The bytes that a model's tensors take, and how large its outputs may be."""

import math
import resource
from collections.abc import Sequence

from edgegauge import limits
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import bytes_of
from edgegauge.runners.failure import CandidateError


class OutputSizeError(CandidateError):
    """No other runtime would do better, so none needs to be tried."""

    def __init__(self, size: int, limit: int) -> None:
        bound = "the limit is" if limit >= limits.OUTPUT_BYTES else "the free memory allows"
        super().__init__(
            "unsupported",
            f"the outputs of one call take {limits.describe_bytes(size)}, and {bound} "
            f"{limits.describe_bytes(limit)}. Use a smaller --shape or --dim, or export the model "
            "with smaller outputs (e.g. end it with an ArgMax)",
        )


def max_output_bytes(available_bytes: int | None) -> int:
    """Of one call on this machine."""
    room = available_bytes or math.inf
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        # That limit is for each process, and none holds more than half of the copies.
        room = min(room, 2 * address_space)
    return int(min(limits.OUTPUT_BYTES, room / limits.OUTPUT_COPIES))


def declared_bytes(tensors: Sequence[Tensor]) -> int:
    """Of those whose dimensions are all numbers."""
    return sum(map(bytes_of, tensors))
