"""The converter into it. With this, .onnx and .tflite models reach the runtime."""

import sys

from edgegauge.extending import Converter, Finished, Task, execute_here

SCRIPT = "import onnx, sys; onnx.save(onnx.load(sys.argv[1]), sys.argv[2], format='json')"
MAX_SECONDS = 600


def convert(task: Task) -> Finished:
    argv = [sys.executable, "-c", SCRIPT, str(task.source), str(task.destination)]
    return execute_here(argv, MAX_SECONDS, task.source.parent)


ONNX2JSON = Converter("onnx2json", ("onnx",), "onnx-json", convert)
