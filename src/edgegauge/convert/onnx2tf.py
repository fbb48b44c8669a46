""".onnx to .tflite. Images become NHWC."""

import os

from edgegauge.convert.step import Converter, Task, run_converter
from edgegauge.envs import tools
from edgegauge.targets.connection import Finished


def _convert(task: Task) -> Finished:
    out = task.source.with_name("out")
    argv = ["-i", str(task.source), "-o", str(out)]
    argv += ["--copy_onnx_input_output_names_to_tflite", "--verbosity", "warn"]
    dynamic = [t.name for t in task.facts.inputs if t.shape != task.shapes[t.name]]
    if dynamic:
        argv += ["-ois", *(f"{name}:{','.join(map(str, task.shapes[name]))}" for name in dynamic)]
    # It runs the simplifier as a command.
    path = os.pathsep.join([str(tools.ONNX2TF.python.parent), os.environ.get("PATH", "")])
    finished = run_converter(task, tools.ONNX2TF.python, "-I", "-m", "onnx2tf", *argv, PATH=path)
    # Its float16 twin takes float16 inputs, which is another contract.
    if (result := out / f"{task.source.stem}_float32.tflite").is_file():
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
