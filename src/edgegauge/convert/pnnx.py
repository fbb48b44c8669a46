""".onnx to ncnn. Tensors are renamed in0, out0 and so on, and a batch of 1 is dropped."""

import re

import msgspec
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.convert.examples import write_examples
from edgegauge.convert.step import Converter, Task
from edgegauge.envs import tools
from edgegauge.formats.facts import Facts
from edgegauge.formats.ncnn.reader import SIZE_KEYS
from edgegauge.formats.shapes import Shape
from edgegauge.sources.model import Model
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here, execute_module

# The sample script that pnnx writes is the only place that says which axis it took as the batch.
BATCH_AXIS = re.compile(r"\b((?:in|out)\d+)\.numpy\(\)?,? ?batch_index=(\d)\)")
NOTES = "tensors.json"


class Notes(msgspec.Struct):
    shapes: dict[str, Shape]
    batch_axes: dict[str, int]


def _convert(task: Task) -> Finished:
    folder = task.source.parent
    indexes = any(t.role and t.role.kind == "index" for t in task.facts.inputs)
    upsamples = {"ConvTranspose", "DepthToSpace"} & task.facts.operators.keys()
    if task.facts.companions or indexes or upsamples:
        edit = "pnnx", task.source
        edited = execute_module("edgegauge.convert.rewrite", edit, limits.READ_SECONDS, folder)
        if edited.status != 0:
            return edited
    return run_pnnx(task)


def run_pnnx(task: Task) -> Finished:
    """On an .onnx file or on TorchScript."""
    folder, stem = task.source.parent, task.source.stem
    (program,) = tools.PNNX.folder.glob("lib/*/site-packages/pnnx/pnnx")
    # By default it stores the weights as fp16.
    argv = [str(program), task.source.name, f"input={','.join(write_examples(task))}", "fp16=0"]
    finished = execute_here(argv, limits.CONVERT_SECONDS, folder)
    graph, script = folder / f"{stem}.ncnn.param", folder / f"{stem}_ncnn.py"
    if finished.status == 0 and graph.is_file() and script.is_file():
        notes = _take_notes(task, script.read_text(errors="replace"))
        task.destination.with_name(NOTES).write_bytes(msgspec.json.encode(notes))
        task.destination.write_text(_with_input_sizes(graph.read_text(errors="replace"), notes))
        graph.with_suffix(".bin").rename(task.destination.with_suffix(".bin"))
    return finished


def _take_notes(task: Task, script: str) -> Notes:
    axes = {name: int(axis) for name, axis in BATCH_AXIS.findall(script)}
    shapes = {f"in{index}": shape for index, shape in enumerate(task.shapes.values())}
    if any(shape[axes[name]] > 1 for name, shape in shapes.items() if name in axes):
        return Notes(shapes, axes)
    return Notes({name: _without(shape, axes.get(name)) for name, shape in shapes.items()}, {})


def _without(shape: Shape, axis: int | None) -> Shape:
    return tuple(size for index, size in enumerate(shape) if index != axis) or (1,)


def _with_input_sizes(graph: str, notes: Notes) -> str:
    """So that an exported file says what it takes."""
    lines = graph.splitlines()
    for number, words in enumerate(map(str.split, lines)):
        if words[:1] == ["Input"] and words[-1] in notes.shapes:
            shape = _without(notes.shapes[words[-1]], notes.batch_axes.get(words[-1]))
            keys = SIZE_KEYS if len(shape) == 4 else ("2", "1", "0")[-len(shape) :]
            lines[number] += "".join(f" {k}={size}" for k, size in zip(keys, shape, strict=False))
    return "\n".join(lines) + "\n"


def _annotate(model: Model) -> None:
    notes = msgspec.json.decode(model.path.with_name(NOTES).read_bytes(), type=Notes)
    facts, axes = model.facts, notes.batch_axes
    facts.inputs = [
        replace(t, shape=notes.shapes.get(t.name, t.shape), batch_axis=axes.get(t.name))
        for t in facts.inputs
    ]
    facts.outputs = [replace(t, batch_axis=axes.get(t.name)) for t in facts.outputs]
    # The file lists them in the order of computation.
    for tensors in (facts.inputs, facts.outputs):
        tensors.sort(key=lambda tensor: (len(tensor.name), tensor.name))


def _refusal(facts: Facts) -> str | None:
    if facts.arithmetic in ("fp32", "fp16"):
        return None
    return "pnnx cannot convert quantised models; ncnn quantises a float one with its ncnn2int8"


PNNX = Converter(
    "pnnx",
    ("onnx",),
    "ncnn",
    _convert,
    tools.PNNX.version,
    tools.PNNX.install_command,
    tools.PNNX.description,
    refusal=_refusal,
    bakes_shapes=True,
    keeps_order=True,
    annotate=_annotate,
)
