"""ncnn's text graph, with its weights beside it."""

import codecs

from edgegauge.formats.format import Format, imported_on_use

MAGIC = b"7767517"

NCNN = Format(
    "ncnn",
    "an ncnn",
    ".param",
    lambda head: head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(MAGIC),
    imported_on_use(f"{__name__}.reader:read"),
    is_text=True,
    weights_suffix=".bin",
    precision_of_weights=imported_on_use(f"{__name__}.weights:stored_precision"),
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
    generate_weights=imported_on_use(f"{__name__}.weights:generate_weights"),
    exposes_all=True,
)
