"""Paddle's graphs, and Paddle-Lite's, which are made for one backend."""

import re

from edgegauge.formats.format import Format, imported_on_use
from edgegauge.formats.proto_fields import LENGTH

# In protobuf: a first block, whose index is 0 and whose parent is -1.
PROGRAM_START = re.compile(rb"\x0a" + LENGTH + rb"\x08\x00\x10\xff{9}\x01")
# A format number, then the converter's release or commit.
OPTIMIZED_START = re.compile(rb"[\x01\x02]\x00(v?\d+\.\d|[0-9a-f]{7})")

PADDLE = Format(
    "pdmodel",
    "a Paddle",
    ".pdmodel",
    lambda head: bool(PROGRAM_START.match(head)),
    imported_on_use(f"{__name__}.reader:read_program"),
    has_identifier=False,
    weights_suffix=".pdiparams",
)
PADDLE_LITE = Format(
    "nb",
    "a Paddle-Lite",
    ".nb",
    lambda head: bool(OPTIMIZED_START.match(head)),
    imported_on_use(f"{__name__}.reader:read_optimized"),
)
