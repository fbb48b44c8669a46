"""PyTorch's two archives that hold a graph. Loading either runs code, so the readers do not."""

import re

from edgegauge.formats.format import Format, imported_on_use

# A zip archive, and the name of its first file.
ARCHIVE = rb"(?s)PK\x03\x04.{26}[^/]{0,255}/"
EXPORTED = re.compile(
    ARCHIVE + rb"(data/(weights|constants|sample_inputs|aotinductor)/|models/|archive_format)"
)
SCRIPTED = re.compile(ARCHIVE + rb"(data/\d|data\.pkl|extra/|code/__torch__)")
SUFFIXES = (".pt2", ".pt", ".pth", ".ptl", ".torchscript", ".ts", ".jit")

PT2 = Format(
    "pt2",
    "a torch.export",
    ".pt2",
    lambda head: bool(EXPORTED.match(head)),
    imported_on_use(f"{__name__}.exported:read"),
    is_program=True,
    other_suffixes=SUFFIXES,
)
TORCHSCRIPT = Format(
    "torchscript",
    "a TorchScript",
    ".pt",
    lambda head: bool(SCRIPTED.match(head)),
    imported_on_use(f"{__name__}.scripted:read"),
    is_program=True,
    other_suffixes=SUFFIXES,
)
