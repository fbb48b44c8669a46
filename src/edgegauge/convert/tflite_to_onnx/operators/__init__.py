"""The table of operators: LiteRT's name for each, and the rule that writes its ONNX nodes.

A rule returns its results in any order of axes and in any type. They are then rounded or cast.
"""

from edgegauge.convert.tflite_to_onnx.call import Rule
from edgegauge.convert.tflite_to_onnx.operators import (
    control_flow,
    detection,
    elementwise,
    images,
    indexing,
    matrices,
    reductions,
    shapes,
)

RULES: dict[str, Rule] = {
    **control_flow.RULES,
    **detection.RULES,
    **elementwise.RULES,
    **images.RULES,
    **indexing.RULES,
    **matrices.RULES,
    **reductions.RULES,
    **shapes.RULES,
}
