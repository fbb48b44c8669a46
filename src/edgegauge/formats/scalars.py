"""Roles of the inputs that hold no data: flags, rates, thresholds and sizes."""

import math

from edgegauge.formats.facts import Role, Tensor
from edgegauge.formats.graph import Graph
from edgegauge.formats.value_flow import uses_of_values

# As a Resize's scales, or a voice's noise, length and variation.
MAX_SETTING_VALUES = 4
SPEECH_SAMPLE_RATE = 16000
# A constant this large is a rate, which goes with one input length and so is no choice.
MIN_RATE = 1000
BRANCHING = ("if", "where", "select", "selectv2")
# The second value is only checked: a factor of 1 would hide that it is ignored.
FACTORS = (1.0, 1.25)
FACTOR_WORDS = {"speed", "rate", "scale", "scales", "temperature", "penalty", "gain", "factor"}
THRESHOLD_WORDS = {"threshold", "thresh", "thres", "thr"}
SCORE_THRESHOLD, IOU_THRESHOLD, MAX_DETECTIONS = 0.25, 0.5, 100
# NonMaxSuppression's arguments after its boxes and scores, by position.
SUPPRESSION_ARGUMENTS = {2: MAX_DETECTIONS, 3: IOU_THRESHOLD, 4: SCORE_THRESHOLD}
IMAGE_WORDS, SIZE_WORDS = {"im", "img", "image", "orig", "original"}, {"shape", "size", "sizes"}


def flag_role(tensor: Tensor, graph: Graph, key: str) -> Role | None:
    """Its values each select a branch."""
    if tensor.shape not in ((), (1,), (1, 1)):
        return None
    if tensor.dtype == "bool":
        return Role("flag", values=(1, 0))
    constants, is_condition = [], False
    for node, position, offset in uses_of_values(graph, key):
        is_condition |= node.op in BRANCHING and position == 0
        if node.op in ("equal", "notequal") and position < 2:
            other = graph.constants.get(node.inputs[1 - position])
            if other is not None and other.size == 1 and other.dtype.kind == "i":
                constants.append(int(other.item()) - offset)
    if not constants:
        return Role("flag", values=(1, 0)) if is_condition else None
    if constants[0] >= MIN_RATE:
        return Role("fixed", values=(constants[0],))
    neither = next(value for value in range(len(constants) + 1) if value not in constants)
    return Role("flag", values=(*dict.fromkeys(constants), neither))


def setting_role(
    tensor: Tensor, graph: Graph, key: str, words: set[str], *, is_size: bool
) -> Role | None:
    """`words` are those of its name. `is_size`: the graph computes a size from it."""
    if tensor.shape is None or tensor.dtype in ("bool", "string") or tensor.quantization:
        return None
    # An open first axis is the batch.
    sizes = [1 if isinstance(size, str) else size for size in tensor.shape[:1]]
    sizes += [
        size if isinstance(size, int) else MAX_SETTING_VALUES + 1 for size in tensor.shape[1:]
    ]
    if math.prod(sizes) > MAX_SETTING_VALUES:
        return None
    is_float = "float" in tensor.dtype
    for node, position, _ in uses_of_values(graph, key):
        if node.op.startswith("nonmaxsuppression") and position in SUPPRESSION_ARGUMENTS:
            return Role("setting", values=(SUPPRESSION_ARGUMENTS[position],))
    if {"sr", "samplerate"} & words or ("rate" in words and {"sample", "sampling"} & words):
        return Role("fixed", values=(SPEECH_SAMPLE_RATE,))
    if sizes[-1:] == [2] and IMAGE_WORDS & words and SIZE_WORDS & words:
        return Role("image_size")
    if is_float and THRESHOLD_WORDS & words:
        is_score = {"score", "conf", "confidence"} & words
        return Role("setting", values=(SCORE_THRESHOLD if is_score else IOU_THRESHOLD,))
    # 1 is the factor that changes nothing, and the size that always fits.
    if is_size:
        return Role("setting", values=(1,))
    return Role("setting", values=FACTORS) if is_float and FACTOR_WORDS & words else None
