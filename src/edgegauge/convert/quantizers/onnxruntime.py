"""ONNX Runtime's own quantiser."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe, is_transformer

TOOL = Quantizer("onnxruntime", "onnxruntime", ("onnx",), "onnx", "^Q|Integer|Quantize|NBits")

LOAD = """
import onnx
from onnxruntime import quantization

model = onnx.load(SOURCE)
for node in model.graph.node:
    node.name = node.name or node.output[0]
# A scale for each channel needs operator set 13.
if any(each.domain in ("", "ai.onnx") and each.version < 13 for each in model.opset_import):
    model = onnx.version_converter.convert_version(model, 13)
    model.ir_version = max(model.ir_version, 7)
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in [value for value in model.graph.input if value.name in weights]:
        model.graph.input.remove(value)
"""
HALF = """
import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

onnx.save(convert_float_to_float16(onnx.load(SOURCE), keep_io_types=True), TARGET)
"""
STATIC = """

class Feeds(quantization.CalibrationDataReader):
    rest = iter(samples)

    def get_next(self):
        return next(self.rest, None)


quantization.quantize_static(
    model, TARGET, Feeds(), nodes_to_exclude=KEEP_FLOAT,{}
)
"""
PER_CHANNEL = "\n    per_channel=True, activation_type=quantization.QuantType.{},"
FOUR_BITS = """
import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

tool = MatMulNBitsQuantizer(onnx.load(SOURCE), block_size=32, is_symmetric=True, accuracy_level=4)
tool.process()
tool.model.save_model_to_file(TARGET)
"""


def _static(name: str, arguments: str) -> Recipe:
    code = LOAD + STATIC.format(arguments)
    return Recipe(TOOL, name, code, calibrates=True, is_integer=True, can_keep_float=True)


RECIPES = (
    Recipe(TOOL, "fp16", HALF),
    Recipe(
        TOOL,
        "dynamic-int8",
        LOAD + "quantization.quantize_dynamic(model, TARGET, per_channel=True)\n",
        is_integer=True,
    ),
    _static("static-int8", PER_CHANNEL.format("QUInt8")),
    # The call with no options, which most guides show.
    _static("static-int8-default", ""),
    _static("static-16x8", PER_CHANNEL.format("QUInt16")),
    Recipe(TOOL, "weight-int4", FOUR_BITS, suits=is_transformer),
)
