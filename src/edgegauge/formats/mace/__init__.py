"""MACE."""

import re

from edgegauge.formats.format import Format, imported_on_use
from edgegauge.formats.proto_fields import LENGTH

# A first operator that opens with a name, alone or inside the first of several nets.
START = re.compile(
    rb"(\x08\x01)?(\x12[\x01-\x7f][ -~]*?)?(\x1a%b)?\x0a%b\x0a%b[ -~]" % (LENGTH, LENGTH, LENGTH)
)

MACE = Format(
    "mace",
    "a MACE",
    ".pb",
    lambda head: bool(START.match(head)),
    imported_on_use(f"{__name__}.reader:read"),
    has_identifier=False,
    weights_suffix=".data",
)
