""".tflite or .onnx to .mnn."""

import sys

from edgegauge import limits
from edgegauge.convert.step import QUIET, Step, Task, package_version
from edgegauge.targets.link import Finished
from edgegauge.targets.local import execute_here

# The native converter, called directly. The `mnnconvert` command around it installs a logging
# package with pip and uploads the machine's id and the model's, with no way to opt out.
SCRIPT = "import sys, _tools; _tools.mnnconvert(['mnnconvert', *sys.argv[1:]])"


def _convert(task: Task) -> Finished:
    argv = [sys.executable, "-u", "-c", SCRIPT, "-f", task.facts.format.upper()]
    argv += ["--modelFile", task.source.name, "--MNNModel", str(task.destination)]
    return execute_here(argv, limits.CONVERT_SECONDS, task.source.parent, QUIET)


MNNCONVERT = Step(
    "mnnconvert",
    "mnn",
    _convert,
    lambda: package_version("MNN"),
    "pip install MNN",
    ".tflite or .onnx to .mnn",
)
