"""ExecuTorch."""

from edgegauge.formats.format import Format, imported_on_use

PTE = Format(
    "pte",
    "an ExecuTorch",
    ".pte",
    lambda head: head.startswith(b"ET1", 4),
    imported_on_use(f"{__name__}.reader:read"),
    list_operators=imported_on_use(f"{__name__}.reader:list_operators"),
)
