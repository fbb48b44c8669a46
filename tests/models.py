"""Small generated models, which carry the suite where the corpus is absent."""

import subprocess
import sys

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from edgegauge.convert.mnn import SCRIPT
from edgegauge.formats.tflite.writer import TfliteWriter, serialize

SIDE, FILTERS, CLASSES = 24, 8, 10
FEATURES = (SIDE // 2) ** 2 * FILTERS
RELU = 1


def classifier_weights(seed=0):
    random = np.random.default_rng(seed)
    return (
        random.normal(0, 0.4, (FILTERS, 2, 2, 3)).astype(np.float32),
        random.normal(0, 0.05, (CLASSES, FEATURES)).astype(np.float32),
    )


def classifier_in_numpy(picture):
    """What `classifier_tflite` computes, with no runtime involved."""
    kernel, dense = classifier_weights()
    patches = picture.reshape(SIDE // 2, 2, SIDE // 2, 2, 3)
    features = np.einsum("yaxbc,fabc->yxf", patches, kernel).clip(0)
    return (dense @ features.ravel())[None]


def classifier_tflite(path, seed=0, output_name="logits"):
    kernel, dense = classifier_weights(seed)
    writer = TfliteWriter("classifier")
    picture = writer.tensor("picture", (1, SIDE, SIDE, 3), "float32")
    features = writer.tensor("features", (1, SIDE // 2, SIDE // 2, FILTERS), "float32")
    bias = writer.constant("bias", np.zeros(FILTERS, np.float32))
    writer.operator(
        "CONV_2D", [picture, writer.constant("kernel", kernel), bias], [features], "Conv2DOptions",
        strideH=2, strideW=2, fusedActivationFunction=RELU,
    )  # fmt: skip
    scores = writer.tensor("scores", (1, 1, 1, CLASSES), "float32")
    head = writer.constant("head", dense.reshape(CLASSES, SIDE // 2, SIDE // 2, FILTERS))
    writer.operator(
        "CONV_2D", [features, head, writer.constant("zeros", np.zeros(CLASSES, np.float32))],
        [scores], "Conv2DOptions", strideH=1, strideW=1, padding=1,
    )  # fmt: skip
    logits = writer.tensor(output_name, (1, CLASSES), "float32")
    shape = writer.constant("shape", np.array([1, CLASSES], np.int32))
    writer.operator("RESHAPE", [scores, shape], [logits], "ReshapeOptions", newShape=[1, CLASSES])
    path.write_bytes(writer.finish([picture], [logits]))
    return path


def classifier_onnx(path, weights_as_inputs=False, **saving):
    """The same function as `classifier_tflite`, with its channels first."""
    kernel, dense = classifier_weights()
    dense = dense.reshape(CLASSES, -1, FILTERS).transpose(0, 2, 1).reshape(CLASSES, -1)
    listed = f", float[{FILTERS},3,2,2] kernel" if weights_as_inputs else ""
    return write_onnx(
        path,
        f"""(float[1,3,{SIDE},{SIDE}] picture{listed}) => (float[1,{CLASSES}] logits) {{
            convolved = Conv<kernel_shape = [2, 2], strides = [2, 2]>(picture, kernel)
            features = Relu(convolved)
            flat = Flatten(features)
            logits = Gemm<transB = 1>(flat, dense, bias)
        }}""",
        {"kernel": kernel.transpose(0, 3, 1, 2), "dense": dense, "bias": np.zeros(CLASSES, "f")},
        **saving,
    )


def write_onnx(path, graph, constants=None, domains="", **saving):
    header = f'<ir_version: 8, opset_import: ["" : 17{domains}]> graph '
    model = onnx.parser.parse_model(header + graph)
    for name, values in (constants or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    onnx.save(model, path, **saving)
    return path


def onnx_to_mnn(source, path, *flags):
    files = ["-f", "ONNX", "--modelFile", source, "--MNNModel", path]
    subprocess.run([sys.executable, "-c", SCRIPT, *files, *flags], check=True, capture_output=True)
    return path


def chain_tflite(path, *operators, shape=(1, 16), name="x"):
    """Operators with one input and no options, one after another. ADD doubles."""
    writer = TfliteWriter("chain")
    first = last = writer.tensor(name, shape, "float32")
    for number, name in enumerate(operators):
        result = writer.tensor(f"y{number}", shape, "float32")
        writer.operator(name, [last, last] if name == "ADD" else [last], [result])
        last = result
    path.write_bytes(writer.finish([first], [last]))
    return path


def accumulator_tflite(path):
    """A recurrent layer whose state is a variable tensor, so that no two calls agree."""
    random = np.random.default_rng(0)
    writer = TfliteWriter("accumulator")
    x, y = writer.tensor("x", (1, 8), "float32"), writer.tensor("y", (1, 8), "float32")
    state = writer.tensor("state", (1, 8), "float32")
    writer.graph.tensors[state].isVariable = True
    weights = [
        writer.constant("weights", random.normal(0, 1, (8, 8)).astype(np.float32)),
        writer.constant("recurrent", np.eye(8, dtype=np.float32)),
        writer.constant("bias", np.zeros(8, np.float32)),
    ]
    writer.operator("RNN", [x, *weights, state], [y], "RNNOptions")
    path.write_bytes(writer.finish([x], [y]))
    return path


def two_signatures_tflite(path):
    """`double` takes four values, and `negate` six."""
    writer, graphs, signatures = TfliteWriter("two"), [], []
    for index, (key, size) in enumerate([("double", 4), ("negate", 6)]):
        writer.graph = graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [0], [1]
        for side in "xy":
            writer.tensor(f"{key}_{side}", (size,), "float32")
        writer.operator(*(("NEG", [0]) if index else ("ADD", [0, 0])), [1])
        signature, ports = schema.SignatureDefT(), [schema.TensorMapT(), schema.TensorMapT()]
        for number, port in enumerate(ports):
            port.name, port.tensorIndex = "xy"[number], number
        signature.signatureKey, signature.subgraphIndex = key, index
        signature.inputs, signature.outputs = ports[:1], ports[1:]
        graphs.append(graph)
        signatures.append(signature)
    writer.model.subgraphs, writer.model.signatureDefs = graphs, signatures
    path.write_bytes(serialize(writer.model))
    return path


def streaming_tflite(path):
    """CIRCULAR_BUFFER keeps four frames, and answers "not enough data yet" every other call."""
    writer = TfliteWriter("streaming")
    frame = writer.tensor("frame", (1, 1, 1, 8), "int8", [0.1])
    window = writer.tensor("window", (1, 4, 1, 8), "int8", [0.1])
    result = writer.tensor("result", (1, 4, 1, 8), "float32")
    writer.graph.tensors[window].isVariable = True
    writer.operator("CIRCULAR_BUFFER", [frame], [window])
    writer.operator("DEQUANTIZE", [window], [result])
    path.write_bytes(writer.finish([frame], [result]))
    return path


def overflowing_tflite(path, side=32):
    """Its second operator's values pass 65504, which fp16 cannot hold; its outputs are small."""
    random, writer = np.random.default_rng(0), TfliteWriter("overflowing")
    first = last = writer.tensor("x", (1, side, side, 32), "float32")
    for number, scale in enumerate([10.0, 1e4, 1e-4, 1e-3]):
        result = writer.tensor(f"y{number}", (1, side, side, 32), "float32")
        kernel = writer.constant(f"k{number}", random.normal(0, scale, (32, 1, 1, 32)).astype("f"))
        bias = writer.constant(f"b{number}", np.zeros(32, np.float32))
        writer.operator(
            "CONV_2D", [last, kernel, bias], [result], "Conv2DOptions", strideH=1, strideW=1
        )
        last = result
    path.write_bytes(writer.finish([first], [last]))
    return path


def layered_onnx(path, spoiled=None):
    """Four dense layers. The one numbered `spoiled` has other weights."""
    random = np.random.default_rng(0)
    weights = {f"w{n}": random.normal(0, 0.3, (16, 16)).astype("f") for n in range(4)}
    if spoiled is not None:
        weights[f"w{spoiled}"] = weights[f"w{spoiled}"].T.copy()
    layers = "\n".join(f"m{n} = MatMul(t{n}, w{n})\nt{n + 1} = Tanh(m{n})" for n in range(4))
    return write_onnx(path, f"(float[1,16] t0) => (float[1,16] t4) {{ {layers} }}", weights)
