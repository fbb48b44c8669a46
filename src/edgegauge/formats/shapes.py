"""Fixes every input's shape: from the user's flags and files first, then by default."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.formats.facts import UNNAMED, Dimension, Role, Tensor, describe_tensor
from edgegauge.formats.roles import image_layout

Shape = tuple[int, ...]

DEFAULT_IMAGE_SIDE = 224
# A paragraph, and the length at which text encoders are usually benchmarked.
DEFAULT_TOKENS = 128
# Exporters make these up for each input apart, also where the sizes must agree.
MADE_UP_NAME = re.compile(r"unk__\d+|.*_dynamic_axes_\d+|.*\[\d+\]")
# What `--dim batch=N` is called where the file does not name its dimensions.
BATCH = "batch"
NUMERIC = ("float16", "float32", "float64", "bool", "int8", "int16", "int32", "int64",
           "uint8", "uint16", "uint32", "uint64")  # fmt: skip
FEEDABLE = (*NUMERIC, "string")


@dataclass(frozen=True)
class FixedInputs:
    # Every dimension of these is a number.
    tensors: list[Tensor]
    # The inputs with a size that nobody gave, other than a batch of 1: each as the file has it.
    guessed: list[Tensor]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {tensor.name: shape_of(tensor) for tensor in self.tensors}

    def advice(self) -> str:
        """For when the guesses did not work, or might mislead."""
        parts = [
            f'"{tensor.name}" is {tensor.describe()} and ran as '
            f"{describe_tensor(tensor.dtype, self.shapes[tensor.name])}"
            for tensor in self.guessed[:2]
        ]
        more = f", and {len(self.guessed) - 2} more inputs are open" if self.guessed[2:] else ""
        first = self.guessed[0]
        example = ",".join(str(n) if isinstance(n, int) else "N" for n in first.shape or ())
        return (
            f"The file leaves sizes open: input {'; '.join(parts)}{more}. "
            f"Set them with --shape {first.name}={example} or --dim NAME=N."
        )


def shape_of(tensor: Tensor) -> Shape:
    assert tensor.shape is not None
    return tuple(map(int, tensor.shape))


def fits(shape: Shape, declared: tuple[Dimension, ...]) -> bool:
    """Whether the shape has the declared rank, and every size that is not left open."""
    pairs = zip(declared, shape, strict=True)
    return len(shape) == len(declared) and all(isinstance(d, str) or d == n for d, n in pairs)


def bytes_of(tensor: Tensor) -> int:
    """Return the size of its array, or 0 if a dimension is open."""
    count = math.prod(0 if isinstance(size, str) else size for size in tensor.shape or ())
    try:
        return count * np.dtype(object if tensor.dtype == "string" else tensor.dtype).itemsize
    except TypeError:
        # A type that NumPy lacks.
        return count


def find_tensor(tensors: Sequence[Tensor], name: str, flag: str) -> Tensor:
    """By name or signature name. An empty name stands for the only one."""
    if not name and len(tensors) == 1:
        return tensors[0]
    for tensor in tensors:
        if name in (tensor.name, tensor.alias):
            return tensor
    known = ", ".join(f'"{t.name if t.has_key else t.alias or t.name}"' for t in tensors)
    if name:
        raise InputError(f'{flag}: the model has no tensor "{name}". Choose from {known}.')
    raise InputError(f"{flag}: say which tensor is meant, as NAME=... Choose from {known}.")


def default_shape(tensor: Tensor) -> Shape:
    return tuple(_default_size(tensor, axis) for axis in range(len(tensor.shape or ())))


def default_shapes(inputs: Sequence[Tensor]) -> dict[str, Shape]:
    """Of the inputs whose rank is known. Unlike `default_shape`, it sees how they relate."""
    sizes: dict[str, int] = {}
    _add_defaults(inputs, sizes)
    return {tensor.name: _sized(tensor, sizes) for tensor in inputs if tensor.shape is not None}


def fix_shapes(
    inputs: Sequence[Tensor], shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int]
) -> FixedInputs:
    given = {find_tensor(inputs, name, "--shape").name: (*s,) for name, s in shapes.items()}
    sizes = _named_sizes(inputs, dims)
    for tensor in inputs:
        if tensor.dtype not in FEEDABLE:
            raise InputError(
                f'input "{tensor.name}" is of type {tensor.dtype}, which edgegauge cannot feed. '
                "Export the model with plain tensor inputs."
            )
        if tensor.name in given:
            _bind(tensor, given[tensor.name], sizes)
        elif tensor.shape is None:
            raise InputError(
                f'the file does not give the shape of input "{tensor.name}". '
                f"Give it, for example: --shape {tensor.name}=3,224,224"
            )
    chosen = set(sizes)
    _add_defaults(inputs, sizes)
    fixed, guessed = [], []
    for tensor in inputs:
        shape = given.get(tensor.name)
        if shape is None:
            names = [_axis_name(tensor, axis) for axis in range(len(tensor.shape or ()))]
            shape = _sized(tensor, sizes)
            if any(n and n not in chosen and not _is_batch(n, inputs) for n in names):
                guessed.append(tensor)
        fixed.append(_with_shape(tensor, shape))
    return FixedInputs(fixed, guessed)


def at_shapes(inputs: Sequence[Tensor], shapes: Mapping[str, Shape]) -> FixedInputs:
    """Return the inputs at shapes that are known to work, whatever their dimensions are named."""
    return FixedInputs([_with_shape(tensor, shapes[tensor.name]) for tensor in inputs], [])


def _sized(tensor: Tensor, sizes: Mapping[str, int]) -> Shape:
    defaults = enumerate(default_shape(tensor))
    return tuple(sizes.get(_axis_name(tensor, axis) or "", size) for axis, size in defaults)


def _axis_name(tensor: Tensor, axis: int) -> str | None:
    """The name under which a dynamic axis shares its size; None for a fixed axis."""
    dimension = (tensor.shape or ())[axis]
    if isinstance(dimension, int):
        return None
    if dimension != UNNAMED:
        return dimension
    # Unnamed leading axes are one batch, unless the file stores different sizes for them.
    if axis == 0 and _default_size(tensor, 0) == 1:
        return BATCH
    return f"{tensor.name}[{axis}]"


def _axis_names(inputs: Sequence[Tensor]) -> Iterable[tuple[str, Tensor, int]]:
    for tensor in inputs:
        for axis in range(len(tensor.shape or ())):
            if name := _axis_name(tensor, axis):
                yield name, tensor, axis


def _is_batch(name: str, inputs: Sequence[Tensor]) -> bool:
    leads = any(n == name and a == 0 and len(t.shape or ()) > 1 for n, t, a in _axis_names(inputs))
    return BATCH in name.lower() or leads


def _named_sizes(inputs: Sequence[Tensor], dims: Mapping[str, int]) -> dict[str, int]:
    names = list(dict.fromkeys(name for name, _, _ in _axis_names(inputs)))
    terms = [term for name in names for term in _terms(name) if not term.isdecimal()]
    sizes: dict[str, int] = {}
    for name, size in dims.items():
        matches = [name] if name in (*names, *terms) else []
        if not matches and name == BATCH:
            matches = [other for other in names if _is_batch(other, inputs)]
        if not matches:
            known = f"Its dynamic dimensions are: {', '.join(names)}." if names else "It has none."
            raise InputError(f'--dim: the model has no dynamic dimension "{name}". {known}')
        sizes |= dict.fromkeys(matches, size)
    return sizes


def _bind(tensor: Tensor, shape: Shape, sizes: dict[str, int]) -> None:
    if tensor.shape is None:
        return
    if not fits(shape, tensor.shape):
        raise InputError(
            f'input "{tensor.name}" takes {tensor.describe()}, which {list(shape)} does not fit. '
            "Give every dimension, and change only the dynamic ones."
        )
    for axis, size in enumerate(shape):
        name = _axis_name(tensor, axis)
        # Unnamed axes follow one another by default, but nothing says that they must agree.
        if name and sizes.setdefault(name, size) != size and tensor.shape[axis] != UNNAMED:
            raise InputError(
                f'dimension "{name}" is {size} in input "{tensor.name}" and {sizes[name]} '
                "elsewhere. Give it one size, with --dim or in every --shape."
            )


def _terms(name: str) -> list[str]:
    return re.split(r"\s*\+\s*", name.strip())


def _summands(name: str, names: Sequence[str]) -> list[str]:
    """What a dimension is the sum of: `past + 1` says so, and a decoder's `total` implies it."""
    if len(_terms(name)) > 1:
        return _terms(name)
    past = [other for other in names if other.startswith("past") and "+" not in other]
    new = [other for other in names if other.startswith("seq") and "+" not in other]
    return [past[0], new[0]] if name.startswith("total") and past and new else []


def _add_defaults(inputs: Sequence[Tensor], sizes: dict[str, int]) -> None:
    axes = list(_axis_names(inputs))
    names = list(dict.fromkeys(name for name, _, _ in axes))
    sums = {name: parts for name in names if (parts := _summands(name, names))}

    def add_up(parts: Iterable[str]) -> int:
        return sum(int(part) if part.isdecimal() else sizes.get(part, 1) for part in parts)

    for name, parts in sums.items():
        missing = [part for part in parts if not part.isdecimal() and part not in sizes]
        if name in sizes and missing:
            sizes[missing[0]] = sizes[name] - add_up(part for part in parts if part != missing[0])
        if name in sizes and (add_up(parts) != sizes[name] or min(sizes.values()) < 0):
            raise InputError(
                f'dimension "{name}" is {sizes[name]}, but must be {" + ".join(parts)}. '
                "Set only the parts, and the sum follows."
            )
    for name, length in _token_lengths(inputs, sizes).items():
        if name not in sums:
            sizes.setdefault(name, length)
    for name, tensor, axis in axes:
        if name not in sums:
            sizes.setdefault(name, _default_size(tensor, axis))
    for name, parts in sums.items():
        sizes.setdefault(name, add_up(parts))


def _token_lengths(inputs: Sequence[Tensor], sizes: Mapping[str, int]) -> dict[str, int]:
    """For an encoder: the open second axis of its token ids, and of the masks beside them."""
    axes = list(_axis_names(inputs))
    has_past = any(name.startswith("past") for name, _, _ in axes)
    # A decoder that is given its past takes one new token a call.
    if has_past or any(tensor.role == Role("state") for tensor in inputs):
        return {}
    sequences = [
        (name, role)
        for name, tensor, axis in axes
        if axis == 1
        and len(tensor.shape or ()) == 2
        and _default_size(tensor, axis) == 1
        and not _is_batch(name, inputs)
        and (role := tensor.role)
        and (role.kind in ("index", "mask") or tensor.dtype in ("int32", "int64"))
    ]
    tokens = [role for _, role in sequences if role.kind == "index" and (role.limit or 0) > 1]
    if not tokens:
        return {}
    default = min(DEFAULT_TOKENS, *(role.max_length or DEFAULT_TOKENS for role in tokens))
    given = next((sizes[name] for name, _ in sequences if name in sizes), default)
    return {name: given if MADE_UP_NAME.fullmatch(name) else default for name, _ in sequences}


def _default_size(tensor: Tensor, axis: int) -> int:
    dimension = (tensor.shape or ())[axis]
    if isinstance(dimension, int):
        return dimension
    stored = tensor.stored_shape[axis] if tensor.stored_shape else 1
    if stored <= 1 and tensor.layout and tensor.layout[axis] in "HW":
        return DEFAULT_IMAGE_SIDE
    return max(1, stored)


def _with_shape(tensor: Tensor, shape: Shape) -> Tensor:
    tensor = replace(tensor, shape=shape)
    size = bytes_of(tensor)
    if size > limits.TENSOR_BYTES:
        raise InputError(
            f'input "{tensor.name}" as {tensor.describe()} takes '
            f"{limits.describe_bytes(size)}, and the limit for one tensor is "
            f"{limits.describe_bytes(limits.TENSOR_BYTES)}. Use a smaller shape."
        )
    layout = image_layout(shape)
    if layout and tensor.role == Role("values") and tensor.dtype.startswith("float"):
        return replace(tensor, layout=layout, role=Role("picture"))
    return tensor
