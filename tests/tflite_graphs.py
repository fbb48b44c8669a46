"""Small .tflite graphs, and their outputs on LiteRT and, converted, on ONNX Runtime."""

import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

from edgegauge.convert.tflite_to_onnx.main import Input, convert
from edgegauge.formats.tflite.writer import TfliteWriter

# The schema's name for an operator's options, where it is not the operator's own.
OPTIONS = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "Pool2D"),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"], "Reducer"),
    **dict.fromkeys(["REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"], "Reducer"),
    "BATCH_MATMUL": "BatchMatMul",
    "CONV_2D": "Conv2D",
    "CONV_3D": "Conv3D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "L2_NORMALIZATION": "L2Norm",
    "SVDF": "SVDF",
}


class Net:
    """With `shuffled`, each input arrives through a TRANSPOSE, so it is stored in another order."""

    def __init__(self, shuffled=False):
        self.writer, self.random = TfliteWriter("test"), np.random.default_rng(0)
        self.feed, self._shuffled = {}, shuffled

    def tensor(self, shape=(), dtype="float32", scale=None, zero_point=0):
        name = f"t{len(self.writer.graph.tensors)}"
        return self.writer.tensor(name, shape, dtype, [scale] if scale else (), zero_point)

    def normal(self, *shape):
        return self.random.normal(0, 1, shape).astype(np.float32)

    def input(self, *shape, values=None, scale=None, zero_point=0):
        values = self.normal(*shape) if values is None else np.asarray(values)
        described = values.dtype.name, scale, zero_point
        if not self._shuffled or values.ndim < 2:
            index = self.tensor(values.shape, *described)
            self.feed[index] = values
            return index
        order = np.roll(np.arange(values.ndim), 1)
        index = self.tensor(values.transpose(order).shape, *described)
        self.feed[index] = np.ascontiguousarray(values.transpose(order))
        result = self.tensor(values.shape, *described)
        return self.op("TRANSPOSE", index, np.argsort(order).tolist(), to=result)

    def constant(self, values, scale=(), zero_point=0, axis=0):
        if not isinstance(values, np.ndarray | np.generic):
            values = np.array(values, "int32" if np.array(values).dtype.kind == "i" else "float32")
        name = f"t{len(self.writer.graph.tensors)}"
        index = self.writer.constant(name, np.asarray(values), scale, axis)
        if len(scale):
            self.writer.graph.tensors[index].quantization.zeroPoint = [zero_point] * len(scale)
        return index

    def op(self, name, *inputs, to="float32", custom=None, **options):
        """An int is a tensor, and anything else a constant. `to` has tensors or their types."""
        inputs = [each if type(each) is int else self.constant(each) for each in inputs]
        wanted = to if isinstance(to, list) else [to]
        outputs = [self.tensor(dtype=each) if isinstance(each, str) else each for each in wanted]
        kind = OPTIONS.get(name, name.title().replace("_", "")) + "Options"
        self.writer.operator(name, inputs, outputs, kind if options else None, **options)
        # LiteRT has no version 1 of this one.
        if name == "BROADCAST_TO":
            self.writer.model.operatorCodes[self.writer.graph.operators[-1].opcodeIndex].version = 2
        self.writer.graph.operators[-1].customOptions = custom and list(custom)
        return outputs if isinstance(to, list) else outputs[0]

    def subgraph(self, inputs, build):
        """Its index. `inputs` has shapes and types, and `build` returns the outputs."""
        main, graph = self.writer.graph, schema.SubGraphT()
        graph.tensors, graph.operators, self.writer.graph = [], [], graph
        graph.inputs = [self.tensor(*each) for each in inputs]
        graph.outputs = build(*graph.inputs)
        self.writer.graph = main
        self.writer.model.subgraphs.append(graph)
        return len(self.writer.model.subgraphs) - 1

    def content(self, outputs):
        return self.writer.finish([*self.feed], outputs if isinstance(outputs, list) else [outputs])


def on_litert(content, feed, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
    resolver = interpreter.OpResolverType[kernels]
    model = interpreter.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    model.allocate_tensors()
    for index, values in feed.items():
        model.set_tensor(index, values)
    model.invoke()
    return [model.get_tensor(port["index"]) for port in model.get_output_details()]


def converted(content, shapes):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "model.tflite"), Path(folder, "model.onnx")
        source.write_bytes(content)
        convert(source, result, [Input(tuple(shape)) for shape in shapes])
        model = onnx.load(result)
    onnx.checker.check_model(model, full_check=True)
    return model


def open_session(model, optimized_path=""):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(optimized_path), 3
    # Or int8 sums would saturate on x86 processors without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def on_onnxruntime(model, feed):
    session = open_session(model)
    given = {
        port.name: values if [*values.shape] == port.shape else np.moveaxis(values, -1, 1).copy()
        for port, values in zip(session.get_inputs(), feed.values(), strict=True)
    }
    return session.run(None, given)


def assert_same(net, outputs, steps=1, tolerance=1e-5, **litert):
    """Holds the conversion to LiteRT's own kernels, and returns it."""
    content = net.content(outputs)
    model = converted(content, [values.shape for values in net.feed.values()])
    results = zip(
        on_litert(content, net.feed, **litert), on_onnxruntime(model, net.feed), strict=True
    )
    for expected, actual in results:
        if actual.ndim == 4 and actual.shape != expected.shape:
            actual = np.moveaxis(actual, 1, -1)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.name in ("int8", "uint8", "int16"):
            np.testing.assert_allclose(actual.astype(int), expected.astype(int), 0, steps)
        else:
            size = float(np.abs(expected.astype(float)).max(initial=0))
            np.testing.assert_allclose(actual, expected, 0, tolerance * size)
    return model


def kinds(model):
    return [node.op_type for node in model.graph.node]
