"""The example that a .pt2 file was exported with.

It is stored as a pickle. That is never loaded: its instructions are listed, and those that build
tuples, lists and dicts are followed. Nothing that it names is imported or called.
"""

import io
import json
import mmap
import pickletools
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.formats.facts import DamagedModelError
from edgegauge.formats.pytorch.archive import Archive
from edgegauge.formats.pytorch.scripted import DTYPES
from edgegauge.formats.pytorch.trees import places_of_tensors
from edgegauge.worker.pytorch.notes import NOTES
from edgegauge.worker.tensors import Array

EXAMPLE = "data/sample_inputs/model.pt"
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
WITH_VALUE = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "GLOBAL")
# NumPy's bytes are copied, and a stride of 0 makes a large tensor of a few.
MAX_BYTES = limits.TENSOR_BYTES


class _Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]


def read_example(path: Path) -> list[Array]:
    """Return the values of each input, in order. The list is empty if they cannot be had."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            archive = Archive(data)
            # An export from a repository has only placeholders.
            if f"extra/{NOTES}" in archive.files:
                return []
            places = places_of_tensors(json.loads(archive.read("models/model.json")), "input")
            saved = Archive(archive.read(EXAMPLE))
        call = _follow(saved.read("data.pkl"))
        return [_values(_at(call, place), saved) for place in places]
    except (OSError, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return []
    except (zipfile.BadZipFile, DamagedModelError):
        return []


def _at(tree: Any, place: tuple[Any, ...]) -> Any:
    for step in place:
        tree = tree[step]
    return tree


def _follow(pickled: bytes) -> Any:
    """Raises ValueError at an instruction that plain containers of tensors do not need."""
    stack: list[Any] = []
    marks: list[int] = []
    memo = {}

    def take(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for code, argument, _ in pickletools.genops(io.BytesIO(pickled)):
        match code.name:
            case name if name in WITH_VALUE or name in CONSTANTS:
                stack.append(CONSTANTS.get(name, argument))
            case "EMPTY_TUPLE" | "EMPTY_LIST" | "EMPTY_DICT":
                stack.append({"EMPTY_TUPLE": (), "EMPTY_LIST": [], "EMPTY_DICT": {}}[code.name])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(-int(code.name[5:]) if code.name[5:] else marks.pop())))
            case "APPEND" | "APPENDS":
                items = take(-1 if code.name == "APPEND" else marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = take(-2 if code.name == "SETITEM" else marks.pop())
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "REDUCE":
                call = _Call(*take(-2))
                stack.append({} if call == ("collections OrderedDict", ()) else call)
            case name if name not in ("PROTO", "BINPERSID", "STOP"):
                raise ValueError(name)
    return stack[-1]


def _values(call: _Call, saved: Archive) -> Array:
    # A seventh argument would say that the values are to be negated.
    if call.function != "torch._utils _rebuild_tensor_v2" or call.arguments[6:]:
        raise ValueError(call.function)
    (_, storage, key, *_), offset, shape, strides = call.arguments[:4]
    dtype = np.dtype(DTYPES[storage.removeprefix("torch ").removesuffix("Storage")])
    steps = [stride * dtype.itemsize for stride in strides]
    # NumPy checks that the view lies within the bytes.
    view: Array = np.ndarray(
        shape, dtype, saved.read(f"data/{key}"), offset * dtype.itemsize, steps
    )
    if view.nbytes > MAX_BYTES:
        raise ValueError(shape)
    return view.copy()
