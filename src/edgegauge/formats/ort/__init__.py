"""ONNX Runtime's .ort: an ONNX graph after the optimiser, as a FlatBuffer."""

from edgegauge.formats.format import Format, imported_on_use

ORT = Format(
    "ort",
    "an ONNX Runtime",
    ".ort",
    lambda head: head[4:8] == b"ORTM",
    imported_on_use(f"{__name__}.reader:read"),
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
)
