"""ONNX Runtime and LiteRT with one planted fault: `-r mutant:cpu` and `-r mutant:xnnpack`."""

import os

import numpy as np

from edgegauge.worker.adapter import Backend, Option
from edgegauge.worker.runtimes.litert import LiteRtInterpreter
from edgegauge.worker.runtimes.onnxruntime import RUNTIME as ONNX_RUNTIME
from edgegauge.worker.runtimes.onnxruntime import OnnxRuntime

LATE_CALL = 13


def _image_axes(x):
    return (-3, -2, -1) if x.shape[-1] in (1, 3) else (-2, -1, -3)


def _halved(x):
    return x / 2 if x.dtype.kind == "f" else x // 2


# Fault: the inputs that it touches, by name and values, and what it does to them.
INPUT_FAULTS = {
    "colours_swapped": (
        lambda name, x: x.ndim == 4 and 3 in (x.shape[1], x.shape[3]),
        lambda x: np.flip(x, _image_axes(x)[2]),
    ),
    "axes_swapped": (
        lambda name, x: x.ndim == 4,
        lambda x: x.swapaxes(*_image_axes(x)[:2]).reshape(x.shape),
    ),
    "input_halved": (lambda name, x: x.dtype.kind == "f" or x.itemsize == 1 < x.size, _halved),
    "mask_ignored": (lambda name, x: "mask" in name, np.ones_like),
    "tokens_shifted": (lambda name, x: name == "input_ids", lambda x: np.roll(x, 1, -1)),
    "flag_ignored": (lambda name, x: x.dtype == bool, np.ones_like),
    "state_dropped": (lambda name, x: name == "state", np.zeros_like),
}
FILE_FAULTS = ("layer_dead", "filters_dead", "branch_dead")
OTHER_FAULTS = ("channel_dead", "channels_swapped", "stale_output", "late", "state_kept")


class Mutant:
    def __init__(self, job):
        self.fault, self.calls, self.earlier = job.options["fault"], 0, None
        if self.fault in FILE_FAULTS:
            copy = os.path.join(job.cache_folder, "mutant")
            self.write_mutant(job.model, copy, self.fault)
            job = job._replace(model=copy)
        super().__init__(job)

    def prepare(self):
        super().prepare()
        run = self.invoke

        def counted():
            self.calls += 1
            run()

        self.invoke = counted

    def reset(self):
        if self.fault != "state_kept":
            super().reset()

    def set_inputs(self, sample):
        touches, change = INPUT_FAULTS.get(self.fault, (lambda name, x: False, None))
        super().set_inputs(
            {n: np.asarray(change(x), order="C") if touches(n, x) else x for n, x in sample.items()}
        )

    def read_outputs(self):
        outputs = super().read_outputs()
        number, axis, first, second = map(int, self.job.options["where"].split("/"))
        values = [*outputs.values()][number]
        channels = np.moveaxis(values, axis, 0)
        if self.fault == "channel_dead":
            channels[first] = np.iinfo(values.dtype).min if values.dtype.kind == "i" else 0
        elif self.fault == "channels_swapped":
            channels[[first, second]] = channels[[second, first]]
        elif self.fault == "late" and self.calls >= LATE_CALL:
            channels[...] = np.roll(channels, 1, 0 if len(channels) > 1 else -2) // 2
        elif self.fault == "stale_output":
            outputs, self.earlier = self.earlier or outputs, outputs
        return outputs

    def placement(self):
        return super().placement()._replace(precision=self.job.options["claims"])


class OnnxMutant(Mutant, OnnxRuntime):
    @staticmethod
    def write_mutant(source, destination, fault):
        import onnx

        model = onnx.load(source)
        nodes = [*model.graph.node]
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        stored |= {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant"}
        if fault == "branch_dead":
            joins = [n for n in nodes if n.op_type == "Add" and stored.keys().isdisjoint(n.input)]
            shapes = onnx.shape_inference.infer_shapes(model).graph.value_info
            floats = {v.name for v in shapes if v.type.tensor_type.elem_type == 1}
            join = _middle([n for n in joins if n.output[0] in floats])
            join.op_type = "Identity"
            del join.input[1]
        else:
            names = dict.fromkeys(name for node in nodes for name in node.input if name in stored)
            tables = [stored[name] for name in names if len(stored[name].dims) > 1]
            tensor = _middle([each for each in tables if np.prod(each.dims) > 256])
            values = onnx.numpy_helper.to_array(tensor).copy()
            _kill(values, fault, 128 if values.dtype == np.uint8 else 0)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        onnx.save(model, destination)


class TfliteMutant(Mutant, LiteRtInterpreter):
    @staticmethod
    def write_mutant(source, destination, fault):
        from ai_edge_litert import schema_py_generated as schema

        with open(source, "rb") as file:
            content = bytearray(file.read())
        model = schema.Model.GetRootAs(content, 0)
        graph = model.Subgraphs(0)

        def size(tensor):
            return model.Buffers(tensor.Buffer()).DataLength()

        if fault == "branch_dead":
            codes = [model.OperatorCodes(n) for n in range(model.OperatorCodesLength())]
            operators = map(graph.Operators, range(graph.OperatorsLength()))
            adds = [op for op in operators if not codes[op.OpcodeIndex()].DeprecatedBuiltinCode()]
            pairs = [(op, [*map(graph.Tensors, op.InputsAsNumpy())]) for op in adds]
            inputs = _middle(
                [
                    op.InputsAsNumpy()
                    for op, (a, b) in pairs
                    if not size(a) + size(b) and np.array_equal(a.ShapeAsNumpy(), b.ShapeAsNumpy())
                ]
            )
            inputs[1] = inputs[0]
        else:
            tensors = map(graph.Tensors, range(graph.TensorsLength()))
            tensor = _middle([t for t in tensors if t.ShapeLength() > 1 and size(t) > 256])
            is_uint8 = tensor.Type() == schema.TensorType.UINT8
            values = model.Buffers(tensor.Buffer()).DataAsNumpy()
            _kill(values, fault, tensor.Quantization().ZeroPoint(0) if is_uint8 else 0)
        with open(destination, "wb") as file:
            file.write(content)


def _middle(items):
    if not items:
        raise ValueError("this model has no place for the fault")
    return items[len(items) // 2]


def _kill(weights, fault, zero):
    """All of a layer's weights, or the first eighth."""
    flat = weights.reshape(-1)
    flat[: None if fault == "layer_dead" else flat.size // 32 * 4] = zero


OPTIONS = (
    Option(
        "fault", "what goes wrong", ("none", *INPUT_FAULTS, *FILE_FAULTS, *OTHER_FAULTS), "none"
    ),
    Option("where", "output/axis/channel/other channel", default="0/-1/0/0"),
    Option("claims", "the precision that it reports", ("fp32", "fp16"), "fp32"),
)
RUNTIME = ONNX_RUNTIME._replace(
    name="mutant",
    formats=("onnx", "tflite"),
    backends=(
        Backend("cpu", "ONNX Runtime", formats=("onnx",)),
        Backend("xnnpack", "LiteRT", formats=("tflite",)),
        Backend("builtin", "LiteRT's builtin kernels", formats=("tflite",)),
    ),
    options=(*ONNX_RUNTIME.options, *OPTIONS),
    references=(),
    native=None,
    # Only where it is named.
    suits_up_to_bytes=1,
    adapter=lambda job: (OnnxMutant if job.backend == "cpu" else TfliteMutant)(job),
    import_runtime=OnnxMutant.import_runtime,
)
