"""From PyTorch's files, with each runtime's own exporter."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from edgegauge.convert import pnnx
from edgegauge.convert.examples import write_examples
from edgegauge.convert.step import Converter, Task, run_converter
from edgegauge.envs import tools
from edgegauge.formats.registry import format_named
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import BOOT

REQUEST = "request.json"


def export(kind: str, task: Task, destination: Path | None = None) -> Finished:
    inputs = task.facts.inputs
    request = {
        "source": task.source.name,
        "destination": str(destination or task.destination),
        "examples": dict(zip((t.name for t in inputs), write_examples(task), strict=True)),
        "outputs": [tensor.name for tensor in task.facts.outputs],
    }
    task.source.with_name(REQUEST).write_bytes(msgspec.json.encode(request))
    return run_converter(task, tools.PYTORCH.python, "-I", BOOT, "export", kind, REQUEST)


def _exporter(
    name: str,
    package: str,
    kind: str,
    produces: str,
    *,
    accepts: str = "pt2",
    bakes_shapes: bool = True,
    keeps_order: bool = True,
) -> Converter:
    return Converter(
        name,
        (accepts,),
        produces,
        partial(export, kind),
        partial(tools.PYTORCH.version, package),
        tools.PYTORCH.install_command,
        f"{format_named(accepts).suffix} to {format_named(produces).suffix}",
        bakes_shapes=bakes_shapes,
        keeps_order=keeps_order,
    )


TORCH_ONNX = _exporter("torch.onnx", "torch", "onnx", "onnx", bakes_shapes=False)
LITERT_TORCH = _exporter("litert-torch", "litert_torch", "litert", "tflite", keeps_order=False)
OPENVINO = _exporter("openvino.convert_model", "openvino", "openvino", "openvino")
EXECUTORCH = _exporter("executorch-xnnpack", "executorch", "executorch", "pte:xnnpack")
PORTABLE = _exporter("executorch-portable", "executorch", "portable", "pte:portable")
FROM_TORCHSCRIPT = _exporter("torch.export", "torch", "pt2", "pt2", accepts="torchscript")


def _to_ncnn(task: Task) -> Finished:
    """pnnx knows PyTorch's operators better than ONNX's, but reads only a trace."""
    traced = task.source.with_suffix(".pt")
    finished = export("torchscript", task, traced)
    return finished if finished.status else pnnx.run_pnnx(replace(task, source=traced))


def _versions() -> str | None:
    return tools.PNNX.version() if tools.PYTORCH.version() else None


TRACED_PNNX = replace(
    pnnx.PNNX,
    name="pnnx-traced",
    accepts=("pt2",),
    convert=_to_ncnn,
    version=_versions,
    install="edgegauge install pytorch pnnx",
    purpose=".pt2 to ncnn",
)
