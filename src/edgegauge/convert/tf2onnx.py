""".tflite to .onnx through TensorFlow. It keeps layouts, types and dynamic dimensions."""

from edgegauge.convert.step import Converter, Task, run_converter
from edgegauge.envs import tools
from edgegauge.targets.connection import Finished

OPSET = "18"


def _convert(task: Task) -> Finished:
    arguments = "--opset", OPSET, "--tflite", task.source, "--output", task.destination
    return run_converter(task, tools.TF2ONNX.python, "-I", "-m", "tf2onnx.convert", *arguments)


TF2ONNX = Converter(
    "tf2onnx",
    ("tflite",),
    "onnx",
    _convert,
    tools.TF2ONNX.version,
    tools.TF2ONNX.install_command,
    tools.TF2ONNX.description,
    not_for=("mnn", "nb"),
)
