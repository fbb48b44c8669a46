"""OpenVINO's IR: a graph in XML, with its weights beside it."""

import codecs
import re

from edgegauge.formats.format import Format, imported_on_use

FIRST_ELEMENT = re.compile(rb"<!--.*?-->|<(\w+)", re.DOTALL)


def _starts_like_ir(head: bytes) -> bool:
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    names = filter(None, FIRST_ELEMENT.findall(text)) if text.startswith(b"<") else iter(())
    return next(names, None) == b"net"


OPENVINO = Format(
    "openvino",
    "an OpenVINO",
    ".xml",
    _starts_like_ir,
    imported_on_use(f"{__name__}.reader:read"),
    is_text=True,
    weights_suffix=".bin",
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
)
