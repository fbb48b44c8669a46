"""Lines up the operators of two profiles."""

import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from edgegauge.record.profile import OperatorTime

# Aligning two lists takes time in proportion to the product of their lengths.
MAX_ALIGNED = 2000
# Families whose members all compute the same, whatever a runtime calls them.
UNIFORM = ("convolution", "depthwise convolution", "dense", "softmax")
SYNONYMS = {
    "sub": "subtract", "mul": "multiply", "div": "divide",
    "sigmoid": "logistic", "transpose": "permute", "concat": "concatenat(e|ion)",
    "slice": "stridedslice|crop", "maxpool": r"maxpool(ing)?(2d)?",
    "averagepool": r"(average|avg)pool(ing)?(2d)?", "layernorm": "layernormalization",
}  # fmt: skip

Pair = tuple[OperatorTime | None, OperatorTime | None]


def aligned(ours: Sequence[OperatorTime], theirs: Sequence[OperatorTime]) -> list[Pair]:
    """Two share a line only if they compute the same function, and as much of it."""
    keys = [[(_function(op), op.multiply_accumulates) for op in side] for side in (ours, theirs)]
    matcher = SequenceMatcher(None, keys[0], keys[1], autojunk=len(ours) > MAX_ALIGNED)
    pairs: list[Pair] = []
    for tag, first, last, start, end in matcher.get_opcodes():
        if tag != "equal":
            pairs += [*zip_longest(ours[first:last], ()), *zip_longest((), theirs[start:end])]
            continue
        for one, other in zip(ours[first:last], theirs[start:end], strict=True):
            sizes = {math.prod(op.output_shapes[0]) for op in (one, other) if op.output_shapes}
            # A runtime may pad the channels of a convolution, whose work is known to be equal.
            is_same = len(sizes) < 2 or one.multiply_accumulates
            pairs += [(one, other)] if is_same else [(one, None), (None, other)]
    return pairs


def _function(operator: OperatorTime) -> str:
    if operator.family in UNIFORM:
        return operator.family
    # XNNPACK adds the layout and the type in brackets.
    plain = re.sub(r"\(.*|[\s_]", "", operator.type.lower().removesuffix("_copy"))
    return next((name for name, pattern in SYNONYMS.items() if re.fullmatch(pattern, plain)), plain)
