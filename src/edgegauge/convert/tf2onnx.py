""".tflite to .onnx through TensorFlow. It keeps layouts, types and dynamic dimensions."""

from pathlib import Path

from edgegauge import limits
from edgegauge.convert.step import QUIET, Converter, Task
from edgegauge.envs import tools
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here

OPSET = "18"


def _convert(task: Task) -> Finished:
    argv: list[str | Path] = [tools.TF2ONNX.python, "-I", "-m", "tf2onnx.convert", "--opset", OPSET]
    argv += ["--tflite", task.source, "--output", task.destination]
    return execute_here(argv, limits.CONVERT_SECONDS, task.source.parent, QUIET)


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
