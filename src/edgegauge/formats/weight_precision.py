"""How finely a file stores its weights, which may be coarser than it computes."""

from collections.abc import Iterable

from edgegauge.formats.facts import Facts, WeightPrecision
from edgegauge.formats.graph import SMALL_CONSTANT_ELEMENTS

# From finest to coarsest. "int8" stands for 8 bits or fewer.
ORDER: tuple[WeightPrecision, ...] = ("fp32", "fp16", "bf16", "int8")
BY_TYPE: dict[str, WeightPrecision] = {
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    **dict.fromkeys(("int8", "uint8", "int4", "uint4"), "int8"),
}


def coarsest(*precisions: WeightPrecision) -> WeightPrecision:
    return max(precisions, key=ORDER.index, default="fp32")


def precision_of_constants(constants: Iterable[tuple[str, int]]) -> WeightPrecision:
    """Each is a type and a count of values. Small ones count only if there are no others."""
    known = [(BY_TYPE[dtype], size) for dtype, size in constants if dtype in BY_TYPE]
    large = [precision for precision, size in known if size > SMALL_CONSTANT_ELEMENTS]
    return coarsest(*(large or [precision for precision, _ in known if precision != "int8"]))


def weight_precision(facts: Facts) -> WeightPrecision:
    """Return that of its weights, whether the file states it or its arithmetic implies it."""
    if facts.arithmetic == "fp32" or facts.arithmetic == "fp16":
        return coarsest(facts.stored_weights, facts.arithmetic)
    return "int8"
