"""TFLite, and ONE's Circle, whose schema is TFLite's with additions."""

from edgegauge.formats.format import Format, imported_on_use

TFLITE = Format(
    "tflite",
    "a TFLite",
    ".tflite",
    lambda head: head[4:8] == b"TFL3",
    imported_on_use(f"{__name__}.reader:read"),
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
    read_signature=imported_on_use(f"{__name__}.reader:read"),
    repair=imported_on_use(f"{__name__}.edits:repair"),
    select_signature=imported_on_use(f"{__name__}.edits:select_signature"),
    expose=imported_on_use(f"{__name__}.edits:expose"),
)
CIRCLE = Format(
    "circle",
    "a Circle",
    ".circle",
    lambda head: head[4:8] == b"CIR0",
    TFLITE.read,
    list_operators=TFLITE.list_operators,
)
