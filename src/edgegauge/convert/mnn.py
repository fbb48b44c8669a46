""".tflite or .onnx to .mnn."""

import json
import sys

from edgegauge import limits
from edgegauge.convert.step import Converter, Task, package_version, run_converter
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_module

# The native converter, called directly. The `mnnconvert` command around it installs a logging
# package with pip and uploads the machine's id and the model's, with no way to opt out.
SCRIPT = "import sys, _tools; _tools.mnnconvert(['mnnconvert', *sys.argv[1:]])"


def _convert(task: Task) -> Finished:
    argv = [sys.executable, "-u", "-c", SCRIPT, "-f", task.facts.format.upper()]
    argv += ["--modelFile", task.source.name, "--MNNModel", str(task.destination)]
    finished = run_converter(task, *argv)
    if finished.status != 0 or not task.destination.is_file():
        return finished
    open_axes = task.facts.open_axes
    if not any(open_axes.values()):
        return finished
    # It writes an open batch as 1, and the sizes that a .tflite stores in place of open ones.
    edit = "open", task.destination, json.dumps(open_axes)
    return execute_module(
        "edgegauge.convert.rewrite", edit, limits.READ_SECONDS, task.source.parent
    )


MNNCONVERT = Converter(
    "mnnconvert",
    ("tflite", "onnx"),
    "mnn",
    _convert,
    lambda: package_version("MNN"),
    "pip install MNN",
    ".tflite or .onnx to .mnn",
)
