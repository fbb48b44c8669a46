""".onnx to .tflite. Images become NHWC."""

import os
from pathlib import Path

from edgegauge import limits
from edgegauge.convert.step import QUIET, Converter, Task
from edgegauge.envs import tools
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here


def _convert(task: Task) -> Finished:
    folder = task.source.parent
    argv: list[str | Path] = [
        tools.ONNX2TF.python,
        "-I",
        "-m",
        "onnx2tf",
        "-i",
        task.source,
        "-o",
        folder / "out",
    ]
    argv += ["--copy_onnx_input_output_names_to_tflite", "--verbosity", "warn"]
    dynamic = [t.name for t in task.facts.inputs if t.shape != task.shapes[t.name]]
    if dynamic:
        argv += ["-ois", *(f"{name}:{','.join(map(str, task.shapes[name]))}" for name in dynamic)]
    # It runs the simplifier as a command.
    path = os.pathsep.join([str(tools.ONNX2TF.python.parent), os.environ.get("PATH", "")])
    finished = execute_here(argv, limits.CONVERT_SECONDS, folder, {**QUIET, "PATH": path})
    # Its float16 twin takes float16 inputs, which is another contract.
    if (result := folder / "out" / f"{task.source.stem}_float32.tflite").is_file():
        result.rename(task.destination)
    return finished


ONNX2TF = Converter(
    "onnx2tf",
    ("onnx",),
    "tflite",
    _convert,
    tools.ONNX2TF.version,
    tools.ONNX2TF.install_command,
    tools.ONNX2TF.description,
    not_for=("mnn",),
    bakes_shapes=True,
    channels="last",
)
