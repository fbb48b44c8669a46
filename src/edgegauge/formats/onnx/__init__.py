"""ONNX."""

from edgegauge.formats.format import Format, imported_on_use


def _starts_like_onnx(head: bytes) -> bool:
    """Field 1 is the IR version, and the byte after it opens another field of ModelProto."""
    return len(head) > 3 and head[0] == 0x08 and 0 < head[1] < 64 and 2 <= head[2] >> 3 <= 8


ONNX = Format(
    "onnx",
    "an ONNX",
    ".onnx",
    _starts_like_onnx,
    imported_on_use(f"{__name__}.reader:read"),
    has_identifier=False,
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
    repair=imported_on_use(f"{__name__}.edits:repair"),
    fix_shapes=imported_on_use(f"{__name__}.edits:fix_shapes"),
    expose=imported_on_use(f"{__name__}.edits:expose"),
)
