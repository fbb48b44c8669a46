"""ONNX Runtime's own quantiser."""

from edgegauge.convert.quantizers.recipe import Quantizer, Recipe, is_transformer

TOOL = Quantizer("onnxruntime", "onnxruntime", ("onnx",), "onnx", "^Q|Integer|Quantize|NBits")

READ = """
import onnx

model = onnx.load(SOURCE)
for node in model.graph.node:
    node.name = node.name or node.output[0]
"""
PREPARE = f"""
import tempfile
{READ}\
from onnxruntime import quantization

# A scale for each channel needs operator set 13.
if any(each.domain in ("", "ai.onnx") and each.version < 13 for each in model.opset_import):
    model = onnx.version_converter.convert_version(model, 13)
    model.ir_version = max(model.ir_version, 7)
# The optimiser folds no weight that is also listed as an input.
weights = {{tensor.name for tensor in model.graph.initializer}}
for value in [value for value in model.graph.input if value.name in weights]:
    model.graph.input.remove(value)

kept = {{name for node in model.graph.node if node.name in KEEP_FLOAT for name in node.output}}
# It folds batch normalisation into the convolutions, which would otherwise stay in float.
with tempfile.TemporaryDirectory() as folder:
    plain, prepared = f"{{folder}}/plain.onnx", f"{{folder}}/prepared.onnx"
    onnx.save(model, plain)
    try:
        quantization.quant_pre_process(plain, prepared)
    except Exception:  # Its symbolic shape inference does not know every operator.
        quantization.quant_pre_process(plain, prepared, skip_symbolic_shape=True)
    model = onnx.load(prepared)
# A product that was fused with the addition of a computed tensor has no integer kernel.
weights = {{tensor.name for tensor in model.graph.initializer}}
for index, node in reversed(list(enumerate(model.graph.node))):
    is_fused = node.op_type == "Gemm" and "/MatMulAddFusion" in node.name
    is_plain = not any(each.name.startswith("trans") and each.i for each in node.attribute)
    if is_fused and is_plain and node.input[2] not in weights:
        del node.attribute[:]
        product = f"{{node.output[0]}}/product"
        add = onnx.helper.make_node("Add", [product, node.input.pop()], node.output, product)
        node.op_type, node.output[0] = "MatMul", product
        model.graph.node.insert(index + 1, add)
# With a scale for each channel, the tool fails on a bias of the shape [1, N].
uses = [(node.op_type, n, name) for node in model.graph.node for n, name in enumerate(node.input)]
biases = {{name for *place, name in uses if place == ["Gemm", 2]}}
biases -= {{name for *place, name in uses if place != ["Gemm", 2]}}
for tensor in model.graph.initializer:
    if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
        del tensor.dims[0]
        for value in [value for value in model.graph.value_info if value.name == tensor.name]:
            model.graph.value_info.remove(value)
# A fused node has the output of its last part, and a name that starts with that of its first.
excluded = [
    node.name
    for node in model.graph.node
    if node.name.split("/MatMulAddFusion")[0] in KEEP_FLOAT or kept.intersection(node.output)
]
"""
HALF = f"""{READ}\
from onnxruntime.transformers.float16 import convert_float_to_float16

onnx.save(convert_float_to_float16(model, keep_io_types=True, node_block_list=KEEP_FLOAT), TARGET)
"""
DYNAMIC = """\
# The tool turns each Gemm into a MatMul of this name.
excluded += [f"{name}_MatMul" for name in excluded]
quantization.quantize_dynamic(
    model, TARGET, per_channel=True, reduce_range=SEVEN_BITS, nodes_to_exclude=excluded
)
"""
FEEDS = """

class Feeds(quantization.CalibrationDataReader):
    rest = iter(samples)

    def get_next(self):
        return next(self.rest, None)


"""
STATIC = (
    FEEDS
    + """\
quantization.quantize_static(
    model, TARGET, Feeds(), nodes_to_exclude=excluded,{}
)
"""
)
PER_CHANNEL = "\n    per_channel=True, activation_type=quantization.QuantType.{},"
QNN = (
    FEEDS
    + """\
from onnxruntime.quantization.execution_providers import qnn

# An attention mask's -3.4e38 would leave no steps for the scores, and -100 masks as well.
attends = any(node.op_type == "Softmax" for node in model.graph.node)
values = [each.t for node in model.graph.node for each in node.attribute if each.name == "value"]
for tensor in [*model.graph.initializer, *values] if attends else []:
    if tensor.data_type == onnx.TensorProto.FLOAT:
        array = onnx.numpy_helper.to_array(tensor)
        if (masked := array <= -1e4).any() and (masked | (array == 0)).all():
            milder = np.where(masked, np.float32(-100), array)
            tensor.CopyFrom(onnx.numpy_helper.from_array(milder, tensor.name))
# The preprocessing fails on metadata.
metadata = {{each.key: each.value for each in model.metadata_props}}
del model.metadata_props[:]
with tempfile.TemporaryDirectory() as folder:
    onnx.save(model, path := f"{{folder}}/plain.onnx")
    # It fuses the patterns that the NPU has one operator for, e.g. GELU.
    if qnn.qnn_preprocess_model(path, fused := f"{{folder}}/fused.onnx"):
        path = fused
    config = qnn.get_qnn_qdq_config(
        path, Feeds(), per_channel=True, weight_type=quantization.QuantType.QInt8,
        activation_type=quantization.QuantType.{},
    )
    config.nodes_to_exclude = excluded
    quantization.quantize(path, TARGET, config)
model = onnx.load(TARGET)
onnx.helper.set_model_props(model, metadata)
onnx.save(model, TARGET)
"""
)
FOUR_BITS = f"""{READ}\
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

tool = MatMulNBitsQuantizer(
    model, block_size=32, is_symmetric=True, accuracy_level=4, nodes_to_exclude=KEEP_FLOAT
)
tool.process()
tool.model.save_model_to_file(TARGET)
"""


def _static(name: str, arguments: str) -> Recipe:
    return Recipe(TOOL, name, PREPARE + STATIC.format(arguments), calibrates=True, is_integer=True)


def _for_qnn(name: str, activations: str) -> Recipe:
    code = PREPARE + QNN.format(activations)
    return Recipe(TOOL, name, code, calibrates=True, is_integer=True, backend="qnn")


RECIPES = (
    Recipe(TOOL, "fp16", HALF),
    Recipe(TOOL, "dynamic-int8", PREPARE + DYNAMIC, is_integer=True),
    _static("static-int8", PER_CHANNEL.format("QUInt8") + " reduce_range=SEVEN_BITS,"),
    # The call with no options, which most guides show.
    _static("static-int8-default", ""),
    _static("static-16x8", PER_CHANNEL.format("QUInt16")),
    Recipe(TOOL, "weight-int4", FOUR_BITS, suits=is_transformer),
    _for_qnn("qnn-int8", "QUInt8"),
    _for_qnn("qnn-16x8", "QUInt16"),
)
