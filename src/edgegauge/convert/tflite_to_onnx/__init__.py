""".tflite to .onnx, built in. Float images become NCHW, and quantised models become QDQ.

`source` reads the file, `rewrites` merges operators that ONNX has as one, and `translate` takes
each operator through the table in `operators`. This module only starts that work in a child.
"""

import json

import edgegauge
from edgegauge import limits
from edgegauge.convert.step import ConversionError, Converter, Task
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_module

# The child exits with this after printing what it does not support.
UNSUPPORTED_STATUS = 3


def _convert(task: Task) -> Finished:
    inputs = [(task.shapes[tensor.name], tensor.layout) for tensor in task.facts.inputs]
    finished = execute_module(
        f"{__name__}.main",
        [task.source, task.destination, json.dumps(inputs)],
        limits.CONVERT_SECONDS,
        task.source.parent,
    )
    if finished.status == UNSUPPORTED_STATUS:
        reason = finished.stderr.strip().splitlines()[-1]
        raise ConversionError(f"tflite-to-onnx {reason}", reason)
    return finished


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
