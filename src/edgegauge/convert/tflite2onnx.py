""".tflite to .onnx without TensorFlow. Images become NCHW, and uint8 ends become float."""

import sys

from edgegauge import limits
from edgegauge.convert.step import QUIET, Converter, Task, package_version
from edgegauge.formats.facts import Facts
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here

SCRIPT = "import sys, tflite2onnx; tflite2onnx.convert(*sys.argv[1:])"


def _convert(task: Task) -> Finished:
    argv = [sys.executable, "-c", SCRIPT, str(task.source), str(task.destination)]
    return execute_here(argv, limits.CONVERT_SECONDS, task.source.parent, QUIET)


def _refusal(facts: Facts) -> str | None:
    # It does not fail on these: it writes invalid ONNX.
    is_uint8 = facts.arithmetic == "int8" and all(t.dtype == "uint8" for t in facts.inputs)
    if facts.arithmetic in ("fp32", "fp16") or is_uint8:
        return None
    return f"tflite2onnx cannot convert {facts.arithmetic} models"


TFLITE2ONNX = Converter(
    "tflite2onnx",
    ("tflite",),
    "onnx",
    _convert,
    version=lambda: package_version("tflite2onnx"),
    install="pip install tflite2onnx",
    purpose="float .tflite to .onnx",
    refusal=_refusal,
    channels="first",
)
