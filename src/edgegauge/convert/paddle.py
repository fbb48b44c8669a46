""".onnx to .pdmodel with X2Paddle, and .pdmodel to a .nb for one target with Paddle-Lite's opt."""

from pathlib import Path

from edgegauge.convert.step import Converter, Task, run_converter
from edgegauge.envs.tools import PADDLE_LITE
from edgegauge.formats.facts import Facts
from edgegauge.targets.connection import Finished

# Without disable_feedback it reports each conversion to its makers.
X2PADDLE_SCRIPT = """
import sys
from x2paddle.convert import onnx2paddle
onnx2paddle(
    sys.argv[1], "out", sys.argv[2], disable_feedback=True, enable_onnx_checker=False
)
"""
OPT_SCRIPT = """
import sys
from paddlelite.lite import Opt
opt = Opt()
opt.set_model_file(sys.argv[1])
opt.set_param_file(sys.argv[2])
opt.set_optimize_out(sys.argv[3])
opt.set_valid_places(sys.argv[4])
opt.set_model_type("naive_buffer")
opt.run()
"""
# A GPU leaves some operators to the CPU.
PLACES = {"x86": "x86", "arm": "arm", "opencl": "opencl,arm"}


def _run(task: Task, script: str, *arguments: str | Path) -> Finished:
    return run_converter(task, PADDLE_LITE.python, "-I", "-u", "-c", script, *arguments)


def _to_paddle(task: Task) -> Finished:
    shapes = repr({name: list(shape) for name, shape in task.shapes.items()})
    finished = _run(task, X2PADDLE_SCRIPT, task.source, shapes)
    for result in task.source.parent.glob("out/inference_model/model.pd*"):
        if result.suffix in (".pdmodel", ".pdiparams"):
            result.rename(task.destination.with_suffix(result.suffix))
    return finished


def _refusal(facts: Facts) -> str | None:
    return None if facts.arithmetic == "fp32" else "X2Paddle converts only float32 models"


def _optimize_for(target: str) -> Converter:
    def convert(task: Task) -> Finished:
        weights = task.source.with_suffix(".pdiparams")
        stem = task.destination.with_suffix("")
        return _run(task, OPT_SCRIPT, task.source, weights, stem, PLACES[target])

    return Converter(
        f"opt-{target}",
        ("pdmodel",),
        f"nb:{target}",
        convert,
        PADDLE_LITE.version,
        PADDLE_LITE.install_command,
        keeps_order=True,
    )


X2PADDLE = Converter(
    "x2paddle",
    ("onnx",),
    "pdmodel",
    _to_paddle,
    lambda: PADDLE_LITE.version("x2paddle"),
    PADDLE_LITE.install_command,
    ".onnx to Paddle",
    refusal=_refusal,
    bakes_shapes=True,
    keeps_order=True,
)
OPT_X86, OPT_ARM, OPT_OPENCL = map(_optimize_for, PLACES)
