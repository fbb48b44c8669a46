""".tflite to .onnx, built in. Float images become NCHW, and quantised models become QDQ.

`source` reads the file, `rewrites` merges operators that ONNX has as one, and `translate` takes
each operator through the table in `operators`. This module only starts that work in a child.
"""

import json

import edgegauge
from edgegauge import limits
from edgegauge.convert.step import Converter, Task
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_module


def _convert(task: Task) -> Finished:
    inputs = [(task.shapes[tensor.name], tensor.layout) for tensor in task.facts.inputs]
    return execute_module(
        f"{__name__}.main",
        [task.source, task.destination, json.dumps(inputs)],
        limits.CONVERT_SECONDS,
        task.source.parent,
    )


TFLITE_TO_ONNX = Converter(
    "tflite-to-onnx",
    ("tflite",),
    "onnx",
    _convert,
    version=lambda: edgegauge.__version__,
    purpose=".tflite to .onnx",
    bakes_shapes=True,
    keeps_order=True,
    channels="first",
)
