"""Works out what each input is for, from how the graph uses it and, failing that, from its name."""

import math
import re
from collections.abc import Sequence

from msgspec.structs import replace

from edgegauge.formats.facts import Dimension, Layout, Role, Tensor
from edgegauge.formats.graph import Graph, Node
from edgegauge.formats.scalars import flag_role, setting_role
from edgegauge.formats.sizes import size_influences, size_settings
from edgegauge.formats.tokens import max_positions
from edgegauge.formats.value_flow import uses_of_values

# Operator: pairs of (position of the indices, position of the table that they index).
LOOKUPS = {
    "gather": ((1, 0),),
    "gatherelements": ((1, 0),),
    "scatterelements": ((1, 0),),
    "gatherblockquantized": ((1, 0),),
    "embeddinglookup": ((0, 1),),
    "embedlayernormalization": ((0, 2), (1, 4), (8, 3)),
    "qembedlayernormalization": ((0, 2), (1, 4)),
}
# Operator: the position of an input that gives the shape of its result.
SHAPE_ARGUMENTS = {
    "reshape": 1, "expand": 1, "broadcastto": 1, "fill": 0, "constantofshape": 0, "resize": 3,
    "resizebilinear": 1, "resizenearestneighbor": 1,
}  # fmt: skip
# Their shape argument is only a height and a width.
IMAGE_RESIZES = ("resizebilinear", "resizenearestneighbor")
IMAGE_CHANNELS = (1, 3, 4)
MIN_IMAGE_SIDE = 16


def with_roles(tensors: Sequence[Tensor], graph: Graph, keys: Sequence[str] = ()) -> list[Tensor]:
    """`keys` are the tensors' names in `graph`, where those differ from their own."""
    settings, influences = size_settings(graph), size_influences(graph)
    return [
        _with_role(replace(tensor, sets_size=key in influences), graph, key, key in settings)
        for tensor, key in zip(tensors, keys or [t.name for t in tensors], strict=True)
    ]


def with_role(tensor: Tensor, graph: Graph) -> Tensor:
    return with_roles([tensor], graph)[0]


def _with_role(tensor: Tensor, graph: Graph, key: str, is_size: bool) -> Tensor:
    layout = image_layout(tensor.shape) if tensor.dtype not in ("bool", "string") else None
    words = set(re.findall("[a-z]+", f"{tensor.name} {tensor.alias or ''}".lower()))
    role = _from_graph(graph, key)
    if role and role.kind == "index" and any(isinstance(n, str) for n in (tensor.shape or ())[1:]):
        role = replace(role, max_length=max_positions(graph))
    setting = setting_role(tensor, graph, key, words, is_size=is_size)
    if role is None or (role.kind == "shape" and "int" not in tensor.dtype):
        role = flag_role(tensor, graph, key) or _from_name(tensor, words) or setting
    elif role.kind == "shape" and setting and setting.kind == "image_size":
        role = setting
    # One size among others, which the graph computes: 1 is the size that always fits.
    if role is None and _feeds_a_shape(graph, key):
        role = Role("setting", values=(1,))
    if role is None and layout and tensor.dtype not in ("int32", "int64"):
        return replace(tensor, layout=layout, role=Role("picture"))
    return replace(tensor, role=role or Role("values"))


def image_layout(shape: tuple[Dimension, ...] | None) -> Layout | None:
    def is_side(size: Dimension) -> bool:
        return isinstance(size, str) or size >= MIN_IMAGE_SIDE

    if shape is None or len(shape) not in (3, 4):
        return None
    first, middle, last = shape[-3:]
    batched = len(shape) == 4
    # [1, frames, features] is a sequence far more often than a grey image, unless it is square.
    is_square = isinstance(middle, int) and middle in (first, last)
    channels = IMAGE_CHANNELS if batched or is_square else (3,)
    if last in channels and is_side(first) and is_side(middle):
        return "NHWC" if batched else "HWC"
    if first in channels and is_side(middle) and is_side(last):
        return "NCHW" if batched else "CHW"
    return None


def _from_name(tensor: Tensor, words: set[str]) -> Role | None:
    whole_numbers = "int" in tensor.dtype and tensor.quantization is None
    if tensor.dtype == "bool" or ({"mask", "masks"} & words and not image_layout(tensor.shape)):
        return Role("mask")
    if whole_numbers and {"len", "lens", "length", "lengths"} & words:
        return Role("length")
    if not whole_numbers and {"state", "past", "cache"} & words:
        return Role("state")
    return None


def _from_graph(graph: Graph, name: str) -> Role | None:
    uses = list(uses_of_values(graph, name))
    limits = [
        size - offset
        for node, position, offset in uses
        if (size := _table_size(graph, node, position)) is not None
    ]
    if limits:
        return Role("index", limit=max(1, min(limits)))
    for node, position in graph.uses.get(name, []):
        if SHAPE_ARGUMENTS.get(node.op) == position:
            return _shape_role(graph, node)
    for node, position, _ in uses:
        if SHAPE_ARGUMENTS.get(node.op) == position and graph.shapes.get(name) not in ((), (1,)):
            return _shape_role(graph, node)
    return None


def _feeds_a_shape(graph: Graph, name: str) -> bool:
    uses = uses_of_values(graph, name)
    return any(SHAPE_ARGUMENTS.get(node.op) == position for node, position, _ in uses)


def _table_size(graph: Graph, node: Node, position: int) -> int | None:
    for indices, table in LOOKUPS.get(node.op, ()):
        if position == indices and table < len(node.inputs):
            shape = graph.shapes.get(node.inputs[table])
            # A table of unknown size has at least one row.
            return (shape[node.axis] if shape and -len(shape) <= node.axis < len(shape) else 1) or 1
    if node.op == "onehot" and position == 0 and len(node.inputs) > 1:
        depth = graph.constants.get(node.inputs[1])
        return int(depth.item()) if depth is not None and depth.size == 1 else 1
    if node.op in ("gathernd", "scatternd") and position == 1:
        shape = graph.shapes.get(node.inputs[0]) or (1,)
        depth_of_index = (graph.shapes.get(node.inputs[1]) or (None,))[-1]
        return min(size or 1 for size in shape[: depth_of_index or None])
    return None


def _shape_role(graph: Graph, node: Node) -> Role:
    result = graph.shapes.get(node.outputs[0]) if node.outputs else None
    source = None if node.op in ("fill", "constantofshape") else graph.shapes.get(node.inputs[0])
    known_result = tuple(size for size in result or () if size)
    known_source = tuple(size for size in source or () if size)
    source_is_known = source is not None and len(known_source) == len(source)
    if result and len(known_result) == len(result):
        fits = not source_is_known or math.prod(known_source) == math.prod(known_result)
        if fits or node.op != "reshape":
            values = known_result[1:3] if node.op in IMAGE_RESIZES else ()
            return Role("shape", values=values or known_result)
    if node.op == "reshape":
        size = math.prod(known_source) if source_is_known else None
        return Role("shape", values=_shape_wanted_later(graph, node, size) or (-1,))
    if node.op in IMAGE_RESIZES:
        return Role("shape", values=known_source[1:3] if source_is_known else ())
    return Role("shape", values=known_source if source_is_known else ())


def _shape_wanted_later(graph: Graph, reshape: Node, size: int | None) -> tuple[int, ...]:
    """That of a tensor of the same size and rank which the result meets in its next operator."""
    rank = (graph.shapes.get(reshape.inputs[1]) or (None,))[0]
    for node, _ in (use for name in reshape.outputs for use in graph.uses.get(name, [])):
        for shape in (graph.shapes.get(name) or () for name in (*node.outputs, *node.inputs)):
            known = tuple(filter(None, shape))
            if len(known) == len(shape) == rank and math.prod(known) == size:
                return known
    return ()
