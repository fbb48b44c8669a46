"""What Ultralytics' exports say of themselves: the task, the classes, and how images are fed."""

import ast
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from edgegauge.formats.contract import Basis, Contract, InputMeaning, TaskMeaning
from edgegauge.formats.facts import Cropping, Facts, Tensor
from edgegauge.formats.graph import Graph
from edgegauge.formats.roles import with_role
from edgegauge.formats.shapes import fits

EMBEDDED = "Ultralytics' entries in the file"
_UPRIGHT = TaskMeaning(name="detection", oriented=False)
TASKS = {
    "classify": TaskMeaning(name="classification"),
    "semantic": TaskMeaning(name="segmentation"),
    "detect": _UPRIGHT,
    "segment": _UPRIGHT,
    "pose": _UPRIGHT,
    "obb": TaskMeaning(name="detection", oriented=True),
}
RT_DETR = replace(_UPRIGHT, box_format="cxcywh", box_units="fractions", max_iou=1.0)
# A raw head has a box and then each class's score. A list has a box, one score and the class.
BOX_COLUMNS, LIST_COLUMNS = 4, 6


def parse(text: str) -> dict[str, object]:
    """Return the entries of JSON or of a printed dict, and none for any other text."""
    try:
        described = json.loads(text)
    except (ValueError, RecursionError):
        described = _value(text)
    return described if isinstance(described, dict) else {}


def is_description(described: Mapping[str, object]) -> bool:
    """Whether these entries are Ultralytics'. Values are objects or their printed form."""
    return isinstance(_value(described.get("names")), dict | list) and "stride" in described


def add_to(facts: Facts, described: Mapping[str, object], origin: str = EMBEDDED) -> None:
    """Add what the entries state, if they are Ultralytics'. `origin` says where they were."""
    if not is_description(described):
        return
    facts.labels = _names(described)
    task = TASKS.get(str(described.get("task")), TaskMeaning())
    resize = "crop" if task.name == "classification" else "letterbox"
    if _is_rt_detr(described):
        task = RT_DETR
        resize = "stretch"
    facts.cropping = Cropping(resize=resize)
    inputs = {}
    if len(facts.inputs) == 1:
        facts.inputs[0] = tensor = _with_size(facts.inputs[0], described)
        image = InputMeaning(kind="image", bgr=False, resize=resize)
        # An integer input without a scale does not say what stands for 1.
        if "float" in tensor.dtype or tensor.quantization:
            image = replace(image, mean=(0.0,), std=(255.0,))
        inputs[tensor.name] = image
    stated = Contract(inputs=inputs, task=task).stated_by(Basis("metadata", origin))
    facts.declared = facts.declared.over(stated)


def find_mismatch(facts: Facts, described: Mapping[str, object]) -> str | None:
    """Return why the entries cannot be of this model, or None if its shapes fit them."""
    if len(facts.inputs) != 1:
        return f"it describes one image, and the model has {len(facts.inputs)} inputs"
    tensor, shapes = facts.inputs[0], _image_shapes(described)
    if tensor.shape is not None and shapes:
        sides = tensor.shape[1:] if len(tensor.shape) == 4 else tensor.shape
        if not any(fits(shape, sides) for shape in shapes):
            size = "x".join(map(str, shapes[0][1:]))
            return f"it describes images of {size}, and the model takes {tensor.describe()}"
    if not _outputs_fit(facts.outputs, described):
        return (
            f"it describes {len(_names(described))} classes and the task "
            f'"{described.get("task")}", and the model gives {facts.outputs[0].describe()}'
        )
    return None


def _outputs_fit(outputs: list[Tensor], described: Mapping[str, object]) -> bool:
    shapes = [tensor.shape for tensor in outputs if tensor.shape is not None]
    task, classes = str(described.get("task")), len(_names(described))
    if len(shapes) < len(outputs) or task not in TASKS:
        return True
    if task == "classify":
        return any(fits((classes,), shape[1:] or shape) for shape in shapes)
    if task == "semantic":
        return any(len(shape) > 2 for shape in shapes)
    extras = {"detect": [0], "obb": [1]}.get(task, [])
    if task == "segment":
        extras = [n for shape in shapes if len(shape) == 4 for n in shape if isinstance(n, int)]
    match task, _value(described.get("kpt_shape")):
        case "pose", [int(points), int(values)]:
            extras = [points * values]
    widths = {start + extra for start in (BOX_COLUMNS + classes, LIST_COLUMNS) for extra in extras}
    tables = [shape[1:] for shape in shapes if len(shape) == 3]
    return any(
        not widths or widths & set(table) or all(isinstance(size, str) for size in table)
        for table in tables
    )


def _is_rt_detr(described: Mapping[str, object]) -> bool:
    if "head" in described:
        return described["head"] == "RTDETRDecoder"
    # Earlier releases name only the architecture, as in "Ultralytics rt-detr-l model".
    return bool(re.match("(?i)ultralytics rt-?detr", str(described.get("description"))))


def _names(described: Mapping[str, object]) -> list[str]:
    names = _value(described["names"])
    if isinstance(names, dict):
        numbered = {str(key): name for key, name in names.items()}
        order = [str(number) for number in range(len(numbered))]
        names = [numbered[key] for key in order] if {*order} == {*numbered} else names.values()
    return [str(name) for name in names]


def _image_shapes(described: Mapping[str, object]) -> list[tuple[int, ...]]:
    """Return one image's shape with its channels first and last, or nothing if it is not stated."""
    match _value(described.get("channels", 3)), _value(described.get("imgsz")):
        case int(channels), [int(height), int(width)] if min(channels, height, width) > 0:
            return [(channels, height, width), (height, width, channels)]
    return []


def _with_size(tensor: Tensor, described: Mapping[str, object]) -> Tensor:
    """Give the size of the export to an input whose file leaves it out (ncnn's) or open."""
    for shape in _image_shapes(described):
        if tensor.shape is None:
            return with_role(replace(tensor, shape=shape), Graph())
        sides = tensor.shape[1:]
        if any(isinstance(size, str) for size in sides) and fits(shape, sides):
            return replace(tensor, stored_shape=tensor.stored_shape or (1, *shape))
    return tensor


def _value(given: object) -> Any:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(given) if isinstance(given, str) else given
    return None
