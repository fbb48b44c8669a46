"""Each rule of the table against LiteRT's own kernel, with its inputs stored in two orders."""

import math
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st
from tflite_graphs import Net, assert_same, converted, on_onnxruntime

from edgegauge.convert.tflite_to_onnx.operators import RULES
from edgegauge.convert.tflite_to_onnx.source import read_subgraphs

IMAGE = (2, 7, 6, 4)
SAME, VALID = 0, 1
ONE = np.int32(1)
NOTHING_FOUND = 9.0


def ints(net, *shape, low=-9, high=10):
    return net.input(values=net.random.integers(low, high, shape).astype(np.int32))


def flags(net, *shape):
    return net.input(values=net.random.random(shape) > 0.5)


def positive(net, *shape):
    return net.input(values=np.abs(net.normal(*shape)) + 0.5)


def computed(net, values):
    """Numbers that the converter cannot know."""
    return net.input(values=np.array(values, np.int32))


def window(stride=(1, 1), padding=SAME, **more):
    return {"strideH": stride[0], "strideW": stride[1], "padding": padding, **more}


def conv(net, x, channels=4, kernel=(3, 2), **options):
    weights = net.normal(6, *kernel, channels)
    return net.op("CONV_2D", x, weights, net.normal(6), **window(**options))


def dilated(net, crops):
    spread = net.op("SPACE_TO_BATCH_ND", net.input(1, 7, 8, 4), [2, 3], [[2, 3], [3, 4]])
    result = conv(net, spread, kernel=(3, 3), padding=VALID)
    return net.op("BATCH_TO_SPACE_ND", result, [2, 3], crops)


def strided(net, starts, stops, steps, make=None, **masks):
    bounds = [make(net, each) if make else each for each in (starts, stops)]
    options = {f"{name}Mask": bits for name, bits in masks.items()}
    return net.op("STRIDED_SLICE", net.input(*IMAGE), *bounds, steps, offset=False, **options)


def spectrum(net, lengths, part):
    result = net.op("RFFT2D", net.input(3, 3, 12), lengths, to="complex64")
    return net.op(part, net.op("RESHAPE", result, [3, -1], to="complex64"))


def boxes(net, count):
    corners = net.random.random((count, 2)).astype(np.float32)
    return net.input(values=np.hstack([corners, corners + 0.5]))


def suppression(net, name, *sigma):
    limits = [np.int32(12), np.float32(0.4), np.float32(0.2), *sigma]
    results = ["int32", "float32", "int32"] if sigma else ["int32", "int32"]
    return net.op(name, boxes(net, 20), net.input(20), *limits, to=results)


def ssd(net, regular, least):
    options = {
        "max_detections": 8, "max_classes_per_detection": 1, "detections_per_class": 2,
        "use_regular_nms": regular, "nms_score_threshold": least, "nms_iou_threshold": 0.3,
        "num_classes": 3, "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0,
    }  # fmt: skip
    anchors = net.random.uniform(0.2, 0.6, (30, 4)).astype(np.float32)
    inputs = net.input(1, 30, 4), net.input(1, 30, 4), anchors
    *lists, count = net.op(
        "TFLite_Detection_PostProcess",
        *inputs,
        to=["float32"] * 4,
        custom=flexbuffers.Dumps(options),
    )
    # Past the count LiteRT leaves whatever was in memory.
    length = net.op("CAST", count, to="int32")
    sizes = [
        net.op("CONCATENATION", [1], length, *tail, axis=0, to="int32") for tail in ([[4]], [], [])
    ]
    starts = [0, 0, 0], [0, 0], [0, 0]
    kept = [net.op("SLICE", *each) for each in zip(lists, starts, sizes, strict=True)]
    return [count, *kept] if least < NOTHING_FOUND else [count]


def branch(net, flag):
    ports = [((3, 4), "float32")]
    then = net.subgraph(ports, lambda x: [net.op("TANH", x)])
    other = net.subgraph(ports, lambda x: [net.op("CONCATENATION", x, x, axis=0)])
    return net.op("IF", flag, net.input(3, 4), thenSubgraphIndex=then, elseSubgraphIndex=other)


def recurrence(net):
    """A loop over the rows of its input, which carries a state and a growing list of states."""
    ports = [((), "int32"), ((1, 4), "float32"), ((1, 4), "float32"), ((5, 4), "float32")]

    def step(index, state, states, rows):
        row = net.op("GATHER", rows, index, axis=0)
        state = net.op("TANH", net.op("ADD", state, row))
        states = net.op("CONCATENATION", states, state, axis=0)
        return [net.op("ADD", index, ONE, to="int32"), state, states, rows]

    body = net.subgraph(ports, step)
    goes_on = net.subgraph(ports, lambda n, *_: [net.op("LESS", n, np.int32(5), to="bool")])
    first = np.int32(0), np.zeros((1, 4), "f"), net.input(1, 4), net.input(5, 4)
    results = [net.tensor(*port) for port in ports]
    net.writer.graph.tensors[results[2]].shapeSignature = [-1, 4]
    for graph in net.writer.model.subgraphs[1:]:
        graph.tensors[graph.inputs[2]].shapeSignature = [-1, 4]
    return net.op("WHILE", *first, to=results, condSubgraphIndex=goes_on, bodySubgraphIndex=body)[
        :3
    ]


def composite(net):
    inner = net.subgraph([((3, 4), "float32")], lambda x: [net.op("SIN", x)])
    result = net.op("STABLEHLO_COMPOSITE", net.input(3, 4))
    operator = net.writer.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    options = operator.builtinOptions2 = schema.StableHLOCompositeOptionsT()
    options.name, options.decompositionSubgraphIndex, options.compositeAttributes = "a", inner, [0]
    return result


def found_rows(net):
    """A tensor whose length depends on the values."""
    positions = net.op("WHERE", flags(net, 9), to="int64")
    return net.op("GATHER_ND", net.input(9, 3, 4), positions)


CASES = {}


def case(name, build):
    CASES[f"{name}-{sum(key.startswith(f'{name}-') for key in CASES)}"] = build


def simple(name, *makers, **options):
    """Each maker is a function of the net, or a constant."""
    case(name, lambda n: n.op(name, *(m(n) if callable(m) else m for m in makers), **options))


def image(net):
    return net.input(*IMAGE)


def wide(net):
    return net.input(values=5 * net.normal(*IMAGE))


for each in (
    "ABS",
    "CEIL",
    "COS",
    "ELU",
    "EXP",
    "FLOOR",
    "HARD_SWISH",
    "LOGISTIC",
    "NEG",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "ROUND",
    "SIGN",
    "SIN",
    "SQUARE",
    "TANH",
    "LOG_SOFTMAX",
    "ZEROS_LIKE",
):
    simple(each, wide)
for each in ("LOG", "SQRT", "RSQRT"):
    simple(each, lambda n: positive(n, *IMAGE))
for each in (
    "ADD",
    "SUB",
    "MUL",
    "DIV",
    "MAXIMUM",
    "MINIMUM",
    "SQUARED_DIFFERENCE",
    "FLOOR_DIV",
    "FLOOR_MOD",
    "PRELU",
):
    simple(each, image, np.linspace(-1, 2, 4, dtype="f") + 0.1)
    simple(each, image, lambda n: positive(n, 7, 1, 4))
for each in ("ADD", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD"):
    simple(each, lambda n: ints(n, 5, 3), [-4, 3, 5], to="int32")
for code in (1, 2, 3):
    simple("ADD", lambda n: n.input(6, 1), wide, fusedActivationFunction=code)
simple("SUB", lambda n: ints(n, 5, 3), [-4, 3, 5], to="int32", fusedActivationFunction=1)
for each in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    simple(
        each, lambda n: ints(n, 9, 8, low=0, high=3), lambda n: ints(n, 8, low=0, high=3), to="bool"
    )
for each in ("LOGICAL_AND", "LOGICAL_OR"):
    simple(each, lambda n: flags(n, 5, 4), lambda n: flags(n, 4), to="bool")
simple("LOGICAL_NOT", lambda n: flags(n, 5, 4), to="bool")
simple("POW", lambda n: positive(n, *IMAGE), image)
simple("ADD_N", image, image, image)
simple("ATAN2", image, image)
simple("CAST", wide, to="int32")
simple("FAKE_QUANT", image, min=-1.1, max=2.0, numBits=4)
simple("GELU", wide, approximate=False)
simple("GELU", wide, approximate=True)
simple("LEAKY_RELU", image, alpha=0.2)
simple("SELECT", lambda n: flags(n, 4), lambda n: n.input(4, 3, 4), lambda n: n.input(4, 3, 4))
simple("SELECT_V2", lambda n: flags(n, 6, 1), image, np.float32(-2))
simple(
    "DEQUANTIZE",
    lambda n: n.input(values=np.arange(-6, 6, dtype="i1").reshape(3, 4), scale=0.5, zero_point=3),
)
case("QUANTIZE", lambda n: n.op("QUANTIZE", image(n), to=n.tensor((), "int8", 0.01, -7)))

for options in (
    {},
    {"stride": (2, 3)},
    {"stride": (3, 2), "padding": VALID},
    {"dilationHFactor": 2, "dilationWFactor": 3},
    {"channels": 2},
    {"fusedActivationFunction": 3},
):
    case("CONV_2D", lambda n, options=options: conv(n, image(n), **options))
simple("CONV_2D", image, lambda n: n.input(5, 3, 3, 4), lambda n: n.input(5), **window())
case(
    "CONV_2D",
    lambda n: conv(n, n.op("PAD", image(n), [[0, 0], [1, 2], [3, 0], [0, 0]]), padding=VALID),
)
case("CONV_2D", lambda n: conv(n, n.op("PAD", image(n), [[0, 0], [1, 2], [3, 0], [0, 0]])))
case("CONV_2D", lambda n: dilated(n, [[0, 1], [0, 1]]))
case("CONV_2D", lambda n: dilated(n, [[3, 0], [0, 1]]))
simple(
    "CONV_3D",
    lambda n: n.input(1, 5, 6, 7, 3),
    lambda n: n.normal(2, 3, 2, 3, 4),
    lambda n: n.normal(4),
    strideD=2,
    **window((1, 2)),
)
for multiplier in (1, 2):
    simple(
        "DEPTHWISE_CONV_2D",
        image,
        lambda n, m=multiplier: n.normal(1, 3, 3, 4 * m),
        lambda n, m=multiplier: n.normal(4 * m),
        depthMultiplier=multiplier,
        **window((2, 2)),
    )
for sides, options in (
    ((14, 12), window((2, 2))),
    ((13, 17), window((2, 3))),
    ((15, 14), window((2, 2), VALID)),
    ((16, 15), window((2, 2), VALID)),
):
    simple(
        "TRANSPOSE_CONV",
        [2, *sides, 5],
        lambda n: n.normal(5, 3, 4, 4),
        image,
        lambda n: n.normal(5),
        **options,
    )
for each in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
    simple(each, image, filterHeight=3, filterWidth=2, **window((2, 1)))
    simple(each, image, filterHeight=7, filterWidth=6, **window((2, 2), VALID))
for each in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
    for corners, centres in ((False, False), (True, False), (False, True)):
        for size in ([14, 18], [10, 5], lambda n: computed(n, [9, 11])):
            simple(each, image, size, alignCorners=corners, halfPixelCenters=centres)
simple("LOCAL_RESPONSE_NORMALIZATION", image, radius=1, bias=1.5, alpha=0.3, beta=0.75)
simple("DEPTH_TO_SPACE", lambda n: n.input(1, 3, 5, 8), blockSize=2)
simple("SPACE_TO_DEPTH", lambda n: n.input(1, 6, 4, 3), blockSize=2)

for width, keeps in ((4, True), (4, False), (168, False), (24, False)):
    simple(
        "FULLY_CONNECTED",
        image,
        lambda n, w=width: n.normal(5, w),
        lambda n: n.normal(5),
        keepNumDims=keeps,
        fusedActivationFunction=1,
    )
simple("FULLY_CONNECTED", lambda n: n.input(3, 4), lambda n: n.input(5, 4), -1, keepNumDims=False)
for adjoint in (False, True):
    simple(
        "BATCH_MATMUL",
        lambda n: n.input(2, 3, 4, 4),
        lambda n: n.input(3, 4, 4),
        adjX=adjoint,
        adjY=not adjoint,
    )
    simple("BATCH_MATMUL", lambda n: n.input(2, 5, 4), lambda n: n.normal(4, 4), adjY=adjoint)
for each, lengths in (("COMPLEX_ABS", [1, 16]), ("REAL", [4, 8]), ("IMAG", [2, 16])):
    case(each, lambda n, each=each, lengths=lengths: spectrum(n, lengths, each))

for keeps in (False, True):
    for axes in ([1, 2], [-1], [0, 2, 2]):
        for each in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
            simple(each, image, axes, keepDims=keeps)
    for each in ("REDUCE_ANY", "REDUCE_ALL"):
        simple(each, lambda n: flags(n, 6, 2, 5), [1], keepDims=keeps, to="bool")
simple("ARG_MAX", image, [-1], outputType=schema.TensorType.INT32, to="int32")
simple("ARG_MIN", image, [1], outputType=schema.TensorType.INT64, to="int64")
simple("CUMSUM", image, ONE, exclusive=True, reverse=True)
simple("L2_NORMALIZATION", image, fusedActivationFunction=0)
simple("SOFTMAX", image, beta=1.0)
simple("SOFTMAX", image, beta=0.4)
simple("TOPK_V2", image, np.int32(3), to=["float32", "int32"])
simple("TOPK_V2", image, lambda n: computed(n, 2), to=["float32", "int32"])

simple("BATCH_TO_SPACE_ND", lambda n: n.input(12, 3, 4, 5), [2, 3], [[1, 0], [2, 1]])
simple("SPACE_TO_BATCH_ND", lambda n: n.input(2, 7, 5), [3], [[1, 1]])
case(
    "BROADCAST_ARGS",
    lambda n: n.op(
        "BROADCAST_TO", n.input(3, 1), n.op("BROADCAST_ARGS", [3, 1], [2, 1, 4], to="int32")
    ),
)
simple("BROADCAST_TO", lambda n: n.input(3, 1), lambda n: computed(n, [2, 3, 5]))
simple("CONCATENATION", image, lambda n: n.normal(2, 7, 6, 1), image, axis=-1)
simple("CONCATENATION", image, lambda n: n.input(2, 3, 6, 4), axis=1)
simple("EXPAND_DIMS", image, np.int32(-2))
simple("FILL", [2, 3], lambda n: n.input())
for mode in (0, 1):
    simple("MIRROR_PAD", image, [[0, 0], [2, 1], [0, 3], [0, 0]], mode=mode)
simple("PACK", lambda n: n.input(3, 4), lambda n: n.input(3, 4), valuesCount=2, axis=1)
simple("PAD", image, [[0, 1], [2, 0], [0, 0], [1, 3]])
simple("PAD", lambda n: n.input(3, 4), lambda n: computed(n, [[1, 2], [0, 3]]))
simple("PADV2", image, [[0, 0], [2, 0], [0, 1], [0, 0]], [1.5])
simple("RANGE", np.int32(2), lambda n: computed(n, 11), np.int32(3), to="int32")
simple("RANK", image, to="int32")
simple("RESHAPE", image, [2, -1, 4])
simple("RESHAPE", image, newShape=[14, 24])
simple("RESHAPE", image, lambda n: computed(n, [4, -1, 7]))
simple("SHAPE", image, outType=schema.TensorType.INT32, to="int32")
simple("SHAPE", found_rows, outType=schema.TensorType.INT32, to="int32")
simple("SPLIT", np.int32(2), image, numSplits=3, to=["float32"] * 3)
simple("SPLIT_V", image, [2, -1, 1], ONE, numSplits=3, to=["float32"] * 3)
simple("SQUEEZE", lambda n: n.input(1, 3, 1, 4), squeezeDims=[])
simple("SQUEEZE", lambda n: n.input(1, 3, 1, 4), squeezeDims=[-2])
simple("TILE", image, [1, 2, 1, 3])
simple("TRANSPOSE", image, [2, 0, 3, 1])
simple("UNPACK", image, num=4, axis=-1, to=["float32"] * 4)
simple("EXPAND_DIMS", found_rows, ONE)
simple("FULLY_CONNECTED", found_rows, lambda n: n.normal(5, 12), -1, keepNumDims=False)

for start in (2, 6):
    simple(
        "DYNAMIC_UPDATE_SLICE",
        image,
        lambda n: n.input(2, 3, 6, 4),
        lambda n, at=start: computed(n, [0, at, 0, 0]),
    )
simple("EMBEDDING_LOOKUP", lambda n: computed(n, [4, 0, 2]), lambda n: n.normal(5, 3))
simple("GATHER", image, lambda n: ints(n, 3, 5, low=0, high=6), axis=2)
simple("GATHER", image, np.int32(3), axis=1)
simple("GATHER", image, lambda n: ints(n, 2, 5, low=0, high=7), axis=1, batchDims=1)
simple("GATHER_ND", image, lambda n: ints(n, 5, 3, 2, low=0, high=2))
for axis in (-1, 0):
    simple(
        "ONE_HOT",
        lambda n: ints(n, 4, 3, low=-1, high=6),
        np.int32(5),
        np.float32(2),
        np.float32(-1),
        axis=axis,
    )
simple("REVERSE_V2", image, [2])
simple("SCATTER_ND", lambda n: computed(n, [[1], [3], [1]]), lambda n: n.input(3, 4), [5, 4])
simple("SLICE", image, [0, 2, 1, 0], [2, 3, -1, 3])
simple("SLICE", image, lambda n: computed(n, [0, 2, 1, 0]), [2, 3, -1, 3])
for make in (None, computed):
    case(
        "STRIDED_SLICE",
        lambda n, m=make: strided(
            n, [0, -1, 1, 0], [0, 0, -1, 3], [1, 1, 2, 1], m, end=1, shrinkAxis=2
        ),
    )
case("STRIDED_SLICE", lambda n: strided(n, [0, 5, 0], [0, 1, 0], [1, -2, -1], begin=5, end=5))
case(
    "STRIDED_SLICE",
    lambda n: strided(
        n, [1, 0, 0, 1], [2, 0, 0, 3], [1, 1, 1, 1], ellipsis=2, newAxis=4, shrinkAxis=1
    ),
)
simple("WHERE", lambda n: flags(n, 4, 5), to="int64")

case("NON_MAX_SUPPRESSION_V4", lambda n: suppression(n, "NON_MAX_SUPPRESSION_V4"))
case("NON_MAX_SUPPRESSION_V5", lambda n: suppression(n, "NON_MAX_SUPPRESSION_V5", np.float32(0)))
for regular in (False, True):
    for least in (0.1, 1.6, NOTHING_FOUND):
        case("TFLite_Detection_PostProcess", lambda n, r=regular, least=least: ssd(n, r, least))
for flag in (False, True):
    case("IF", lambda n, flag=flag: branch(n, n.input(values=[flag])))
case("WHILE", recurrence)
case("STABLEHLO_COMPOSITE", composite)

# LiteRT's wheel has no kernels for these.
FLEX = {
    "FlexAddV2": np.add,
    "FlexAtan": np.arctan,
    "FlexErf": np.vectorize(math.erf),
    "FlexSoftplus": lambda x: np.log1p(np.exp(x)),
}


@pytest.mark.parametrize("shuffled", [False, True], ids=["plain", "shuffled"])
@pytest.mark.parametrize("name", CASES)
def test_a_rule_gives_what_litert_does(name, shuffled):
    net = Net(shuffled)
    assert_same(net, CASES[name](net), steps=0)


def test_every_rule_has_a_case():
    def names_in(build):
        net = Net()
        graphs = read_subgraphs(net.content(build(net)))
        return {operator.name for graph in graphs for operator in graph.operators}

    tested = set().union(*map(names_in, CASES.values()), FLEX, ["Convolution2DTransposeBias"])
    assert RULES.keys() - tested == set()


@pytest.mark.parametrize("name", FLEX)
def test_tensorflows_own_operators(name):
    net = Net()
    inputs = [net.input(3, 4) for _ in range(2 if name == "FlexAddV2" else 1)]
    model = converted(net.content(net.op(name, *inputs)), [(3, 4)] * len(inputs))
    (actual,) = on_onnxruntime(model, net.feed)
    np.testing.assert_allclose(actual, FLEX[name](*net.feed.values()), atol=1e-6)


@pytest.mark.parametrize(
    ("padding", "kernel", "sides"), [(1, 2, (14, 12)), (1, 4, (14, 12)), (2, 3, (15, 13))]
)
def test_mediapipes_transposed_convolution(padding, kernel, sides):
    net = Net()
    inputs = net.input(1, 7, 6, 4), net.normal(3, kernel, kernel, 4), net.normal(3)
    result, options = net.tensor((1, *sides, 3)), struct.pack("<3i", padding, 2, 2)
    net.op("Convolution2DTransposeBias", *inputs, to=result, custom=options)
    assert_same(net, result, kernels="AUTO")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_any_chain_of_transposes_and_reshapes_keeps_the_values(data):
    def some_shape():
        shape = [1] * data.draw(st.integers(1, 5))
        for factor in (2, 2, 3, 5):
            shape[data.draw(st.integers(0, len(shape) - 1))] *= factor
        return shape

    net, shape = Net(), some_shape()
    x = net.input(*shape)
    for _ in range(data.draw(st.integers(1, 4))):
        order = data.draw(st.permutations(range(len(shape))))
        shape = some_shape()
        x = net.op("RESHAPE", net.op("TRANSPOSE", x, list(order)), shape)
        x = net.op("ADD", x, net.normal(*shape[data.draw(st.integers(0, len(shape) - 1)) :]))
    assert_same(net, net.op("RESHAPE", x, [-1]))
