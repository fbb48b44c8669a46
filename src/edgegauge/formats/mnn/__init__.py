"""MNN."""

import struct

from edgegauge.formats.format import Format, imported_on_use


def _starts_like_flatbuffer(head: bytes) -> bool:
    """MNN files carry no identifier: look for a root table with a plausible field table."""
    try:
        (root,) = struct.unpack_from("<I", head)
        (back,) = struct.unpack_from("<i", head, root)
        if root % 4 or not 4 <= root - back < len(head):
            return False
        table_bytes, _ = struct.unpack_from("<HH", head, root - back)
    except struct.error:
        return False
    return bool(12 <= table_bytes <= 64 and table_bytes % 2 == 0)


MNN = Format(
    "mnn",
    "an MNN",
    ".mnn",
    _starts_like_flatbuffer,
    imported_on_use(f"{__name__}.reader:read"),
    has_identifier=False,
    optional_weights=".weight",
)
