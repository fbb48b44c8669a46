"""What Ultralytics' exports say of themselves: class names, the image's size, the letterbox."""

import ast
import contextlib
from collections.abc import Mapping

from msgspec.structs import replace

from edgegauge.formats.facts import Cropping, Facts


def add_to(facts: Facts, described: Mapping[str, object]) -> None:
    """Values are either objects or their printed form."""
    names, size = (_value(described.get(key)) for key in ("names", "imgsz"))
    if not isinstance(names, dict | list) or "stride" not in described:
        return
    facts.labels = [str(name) for name in (names.values() if isinstance(names, dict) else names)]
    is_classifier = described.get("task") == "classify"
    facts.cropping = Cropping(resize="crop" if is_classifier else "letterbox")
    for index, tensor in enumerate(facts.inputs[:1]):
        is_open = any(isinstance(each, str) for each in tensor.shape or ())
        match size, tensor.shape:
            case [int(height), int(width)], (_, 3, _, _) if is_open and not tensor.stored_shape:
                facts.inputs[index] = replace(tensor, stored_shape=(1, 3, height, width))


def _value(given: object) -> object:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(given) if isinstance(given, str) else given
    return None
