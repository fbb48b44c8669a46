"""The built-in converter on whole models: their types of weights, their layout, and refusals."""

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import need_runtime, need_tool, only_row, quick, sound_int8
from tflite_graphs import Net, assert_same, converted, kinds, open_session

from edgegauge.convert.tflite_to_onnx.source import UnsupportedError
from edgegauge.formats.onnx.reader import facts_of
from edgegauge.formats.tflite.reader import read
from edgegauge.sources.resolve import resolve

STEP = {"strideH": 1, "strideW": 1}


def quantized(net, values, dtype, axis=None):
    """Weights as LiteRT's converter stores them, and their scales."""
    others = tuple(a for a in range(values.ndim) if a != axis)
    scale = np.abs(values).max(axis=others, keepdims=True) / 127
    offset = 128 if dtype == "uint8" else 0
    stored = (np.round(values / scale) + offset).astype(dtype)
    return net.constant(stored, scale.ravel(), offset, axis or 0), scale.ravel()


def quantized_net(dtype):
    """A residual block with a ReLU6 that the range does not imply, then a classifier's head."""
    net, fine = Net(), 256 if dtype == "int16" else 1
    zero_point = {"int8": -5, "uint8": 123, "int16": 0}[dtype]

    def tensor(scale):
        return net.tensor((), dtype, scale / fine, zero_point)

    def layer(name, x, scale, shape, result, axis, **options):
        is_old = dtype == "uint8"
        weights, scales = quantized(
            net, net.normal(*shape) / 3, dtype if is_old else "int8", None if is_old else axis
        )
        scales = scales * scale / fine
        bias = np.round(net.normal(shape[axis]) / scales).astype("i8" if fine > 1 else "i4")
        return net.op(name, x, weights, net.constant(bias, scales), to=result, **options)

    limits = np.iinfo(dtype)
    values = net.random.integers(limits.min, limits.max, (1, 6, 5, 4)).astype(dtype)
    x = net.input(values=values, scale=0.02 / fine, zero_point=zero_point)
    x = net.op("PAD", x, [[0, 0], [1, 1], [0, 0], [0, 2]], to=tensor(0.02))
    a = layer("CONV_2D", x, 0.02, (8, 3, 3, 6), tensor(0.08), 0, fusedActivationFunction=3, **STEP)
    b = layer("DEPTHWISE_CONV_2D", a, 0.08, (1, 3, 3, 8), tensor(0.1), 3, depthMultiplier=1, **STEP)
    total = net.op("ADD", a, b, to=tensor(0.15), fusedActivationFunction=0, potScaleInt16=False)
    pooled = net.op("MAX_POOL_2D", total, to=tensor(0.15), filterHeight=2, filterWidth=2, **STEP)
    mean = net.op("MEAN", pooled, [1, 2], to=tensor(0.1), keepDims=False)
    logits = layer("FULLY_CONNECTED", mean, 0.1, (7, 8), tensor(0.2), 0, keepNumDims=False)
    return net, [total, logits]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_quantised_model_keeps_its_types_and_its_values(dtype):
    net, outputs = quantized_net(dtype)
    model = assert_same(net, outputs, steps=2, kernels="BUILTIN_REF")
    assert {"QuantizeLinear", "DequantizeLinear", "Conv"} <= set(kinds(model))
    facts, source = facts_of(model), read(net.content(outputs))
    assert facts.arithmetic == dtype.removeprefix("u")
    scales = [[t.quantization for t in (*each.inputs, *each.outputs)] for each in (facts, source)]
    assert scales[0] == scales[1] and None not in scales[0]


@pytest.mark.parametrize("name", ["zoo:mobilenet_v2_0.35_96_int8", "zoo:mobilenet_v2_0.35_96"])
def test_onnx_runtime_moves_no_feature_map_of_a_classifier(name, tmp_path):
    source = resolve(name).model
    model = converted(source.path.read_bytes(), [source.facts.inputs[0].shape])
    open_session(model, tmp_path / "optimized.onnx")
    optimized = onnx.load(tmp_path / "optimized.onnx").graph.node
    if "int8" not in name:
        assert "Transpose" not in kinds(model)
    else:
        assert not {"Conv", "Gemm", "Add"} & {node.op_type for node in optimized}
    pooled = {o for node in optimized if "GlobalAveragePool" in node.op_type for o in node.output}
    assert all(node.input[0] in pooled for node in optimized if node.op_type == "Transpose")


def convolution(net, x, inputs, outputs):
    return net.op("CONV_2D", x, net.normal(outputs, 3, 3, inputs), net.normal(outputs), **STEP)


def test_a_segmenter_with_gates_and_skips_has_no_transpose():
    net = Net()
    x = net.op("SUB", net.input(1, 8, 6, 3), net.normal(3))
    early = net.op("PRELU", convolution(net, x, 3, 4), net.normal(1, 1, 4))
    gate = net.op("MEAN", early, [1, 2], keepDims=False)
    gate = net.op("FULLY_CONNECTED", gate, net.normal(4, 4), -1, keepNumDims=False)
    gated = net.op("MUL", net.op("RESHAPE", net.op("LOGISTIC", gate), [1, 1, 1, 4]), early)
    small = net.op("MAX_POOL_2D", gated, filterHeight=2, filterWidth=2, strideH=2, strideW=2)
    large = net.op("RESIZE_BILINEAR", small, [8, 6], halfPixelCenters=True)
    joined = net.op("CONCATENATION", early, large, axis=3)
    assert "Transpose" not in kinds(assert_same(net, convolution(net, joined, 8, 2)))


def test_the_transposes_that_a_pytorch_export_added_are_taken_out():
    net = Net()
    x = net.op("TRANSPOSE", net.input(1, 3, 8, 6), [0, 2, 3, 1])
    x = net.op("TRANSPOSE", convolution(net, x, 3, 4), [0, 3, 1, 2])
    model = assert_same(net, net.op("RESHAPE", net.op("TANH", x), [1, 4, 48]))
    assert kinds(model) == ["Conv", "Tanh", "Reshape"]


def test_a_dense_layer_after_a_convolution_has_its_weights_reordered():
    net = Net()
    flat = net.op("RESHAPE", convolution(net, net.input(2, 5, 6, 3), 3, 4), [2, 120])
    logits = net.op(
        "FULLY_CONNECTED", flat, net.normal(7, 120), -1, to=net.tensor((2, 7)), keepNumDims=False
    )
    assert kinds(assert_same(net, logits)) == ["Conv", "Reshape", "Gemm"]


def test_convolutions_over_time_are_transposed_only_on_the_way_in():
    net = Net()
    x = net.input(1, 20, 4)
    for _ in range(3):
        x = convolution(net, net.op("EXPAND_DIMS", x, np.int32(1)), 4, 4)
        x = net.op("TANH", net.op("SQUEEZE", x, squeezeDims=[1]))
    model = assert_same(net, net.op("MEAN", x, [1], keepDims=False))
    assert kinds(model).count("Transpose") == 1


def test_an_input_whose_layout_could_not_be_told_keeps_it(tmp_path):
    net = Net()
    (tmp_path / "cube.tflite").write_bytes(
        net.content(convolution(net, net.input(1, 6, 6, 6), 6, 6))
    )
    assert only_row(tmp_path / "cube.tflite", "onnxruntime").check.verdict == "ok"


def test_fp16_weights_become_constants():
    net = Net()
    weights, bias = (
        net.op("DEQUANTIZE", net.normal(*s).astype("f2")) for s in ((4, 3, 3, 3), (4,))
    )
    result = net.op("CONV_2D", net.input(1, 8, 6, 3), weights, bias, **STEP)
    assert kinds(assert_same(net, result)) == ["Conv"]


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("bits", [8, 4])
def test_integer_weights_under_float_activations(bits, axis):
    net = Net()
    stored = net.random.integers(-7, 8, (6, 64)).astype(np.int8)
    scale = np.linspace(0.1, 0.3, 6 if axis == 0 else 1)
    weights = net.constant(stored, scale)
    if bits == 4:
        tensor, halves = net.writer.graph.tensors[weights], stored.ravel().view(np.uint8) & 15
        tensor.type = schema.TensorType.INT4
        net.writer.model.buffers[tensor.buffer].data = halves[::2] | halves[1::2] << 4
    result = net.op(
        "FULLY_CONNECTED", net.input(1, 3, 64), weights, net.normal(6), keepNumDims=True
    )
    # LiteRT rounds the activations to 8 bits.
    assert facts_of(assert_same(net, result, tolerance=0.02)).arithmetic == "hybrid"


@pytest.mark.parametrize("block", [1, 2])
def test_sparse_weights(block):
    net = Net()
    dense = net.normal(4, 3, block) * (net.random.random((4, 3, 1)) > 0.5)
    rows, columns = np.nonzero(dense[..., 0])
    weights = net.constant(dense[rows, columns].ravel())
    tensor = net.writer.graph.tensors[weights]
    tensor.shape, tensor.sparsity = [4, 3 * block], schema.SparsityParametersT()
    levels = [schema.DimensionMetadataT() for _ in range(2 + (block > 1))]
    levels[0].denseSize, levels[-1].denseSize = 4, block
    compressed = levels[1]
    compressed.format = schema.DimensionType.SPARSE_CSR
    compressed.arraySegmentsType = compressed.arrayIndicesType = (
        schema.SparseIndexVector.Uint8Vector
    )
    compressed.arraySegments, compressed.arrayIndices = schema.Uint8VectorT(), schema.Uint8VectorT()
    compressed.arraySegments.values = np.searchsorted(rows, range(5)).tolist()
    compressed.arrayIndices.values = columns.tolist()
    tensor.sparsity.dimMetadata, tensor.sparsity.traversalOrder = levels, [*range(len(levels))]
    tensor.sparsity.blockMap = [1] if block > 1 else []
    assert_same(net, net.op("MUL", net.input(4, 3 * block), net.op("DENSIFY", weights)))


def test_an_output_may_be_an_input_a_constant_or_listed_twice():
    net = Net()
    x = net.input(3, 4)
    result = net.op("TANH", x)
    assert_same(
        net, [result, x, net.constant([1.5, 2.0]), result, net.op("RESHAPE", result, [3, 4])]
    )


def test_open_dimensions_take_the_sizes_that_are_measured(tmp_path):
    net = Net()
    x = net.input(1, 8, 6, 3)
    net.writer.graph.tensors[x].shapeSignature = [-1, -1, -1, 3]
    features = net.op("CONV_2D", x, net.normal(4, 3, 3, 3), net.normal(4), strideH=2, strideW=2)
    shape = net.op("SHAPE", features, outType=schema.TensorType.INT32, to="int32")
    sizes = net.op(
        "CONCATENATION", net.op("SLICE", shape, [0], [1], to="int32"), [-1, 2], axis=0, to="int32"
    )
    (tmp_path / "open.tflite").write_bytes(net.content(net.op("RESHAPE", features, sizes)))
    for shape in ((2, 33, 40, 3), (1, 32, 41, 3)):
        row = only_row(tmp_path / "open.tflite", "onnxruntime", shapes={"t0": shape})
        assert (row.route[0].split()[0], row.check.verdict) == ("tflite-to-onnx", "ok")


@pytest.fixture
def unusual(tmp_path):
    net = Net()
    (tmp_path / "m.tflite").write_bytes(net.content(net.op("MATRIX_DIAG", net.input(2, 5))))
    return tmp_path / "m.tflite"


def test_an_unknown_operator_is_named_with_the_next_route(unusual, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path / "none"))
    row = only_row(unusual, "onnxruntime")
    assert row.status == "unsupported"
    assert row.reason == (
        "tflite-to-onnx does not support the operator MATRIX_DIAG. "
        "For another route, run `edgegauge install tf2onnx`"
    )


def test_tf2onnx_is_tried_after_an_unknown_operator(unusual):
    need_tool("tf2onnx")
    row = only_row(unusual, "onnxruntime")
    assert (row.route[0].split()[0], row.check.verdict) == ("tf2onnx", "ok")


def test_state_is_refused_and_not_dropped():
    net = Net()
    state = net.tensor((1, 12))
    net.writer.graph.tensors[state].isVariable = True
    result = net.op("SVDF", net.input(1, 5), net.normal(4, 5), net.normal(4, 3), -1, state, rank=1)
    with pytest.raises(UnsupportedError, match="SVDF: ONNX keeps no state"):
        converted(net.content(result), [(1, 5)])


@pytest.mark.parametrize(
    ("name", "runtimes"),
    [
        ("coco_ssd_mobilenet_v1_1.0_quant_2018_06_29", ["onnxruntime"]),
        ("kws_ref_model", ["onnxruntime"]),
        ("person_detect", ["onnxruntime"]),
        ("torchaudio_conformer", ["onnxruntime"]),
        ("selfie_segmentation", ["onnxruntime", "ncnn"]),
        ("face_detection_short_range", ["onnxruntime", "ncnn"]),
    ],
)
def test_public_models_pass_the_check(name, runtimes, corpus):
    need_runtime(*runtimes)
    need_tool("pnnx")
    rows = quick(corpus / "tflite" / f"{name}.tflite", [*map(sound_int8, runtimes)]).rows
    assert [row.check.verdict for row in rows] == ["ok"] * len(runtimes)
    assert all(any(step.startswith("tflite-to-onnx") for step in row.route) for row in rows)


def test_tensorflows_padding_and_upsampling_reach_ncnn(tmp_path):
    need_runtime("ncnn")
    need_tool("pnnx")
    net = Net()
    x = net.op("PAD", convolution(net, net.input(1, 8, 6, 5), 5, 4), [[0, 0]] * 3 + [[0, 4]])
    x = net.op("DEPTH_TO_SPACE", net.op("ADD", x, net.normal(8)), blockSize=2)
    weights, bias = net.normal(3, 3, 3, 2), net.normal(3)
    x = net.op("TRANSPOSE_CONV", [1, 32, 24, 3], weights, x, bias, strideH=2, strideW=2)
    (tmp_path / "up.tflite").write_bytes(net.content(x))
    assert only_row(tmp_path / "up.tflite", "ncnn").check.verdict == "ok"


def test_a_layer_norm_that_drops_the_batch_reaches_ncnn(tmp_path):
    need_runtime("ncnn")
    need_tool("pnnx")
    net = Net()
    x = convolution(net, net.input(1, 8, 6, 3), 3, 4)
    spread = net.op("MEAN", net.op("SQUARE", x), [0, 3], keepDims=False)
    factor = net.op("RSQRT", net.op("ADD", spread, np.float32(1e-5)))
    x = net.op("MUL", x, net.op("RESHAPE", factor, [1, 8, 6, 1]))
    (tmp_path / "norm.tflite").write_bytes(net.content(x))
    assert only_row(tmp_path / "norm.tflite", "ncnn").check.verdict == "ok"
