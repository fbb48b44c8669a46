"""Tells a whole file of weights from what a failed download leaves."""

import json
from pathlib import Path
from typing import Any

from edgegauge.errors import InputError

LFS_POINTER = b"version https://git-lfs"
MAX_SAFETENSORS_HEADER = 100_000_000


def require_content(path: Path, least_bytes: int = 1) -> None:
    """Refuse a Git LFS pointer, an empty file, and one that is shorter than `least_bytes`."""
    with path.open("rb") as file:
        head = file.read(len(LFS_POINTER))
    if head == LFS_POINTER:
        raise InputError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if not head:
        raise InputError(f"{path} is empty. Download or export it again.")
    if (size := path.stat().st_size) < least_bytes:
        raise InputError(
            f"{path} is truncated: it has {size} bytes, and needs at least {least_bytes}. "
            "Download or export it again."
        )


def read_safetensors_header(path: Path) -> dict[str, Any]:
    """Return each tensor's description by its name. Raises InputError unless the file is whole."""
    try:
        require_content(path)
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            text = file.read(min(length, MAX_SAFETENSORS_HEADER))
        tensors: dict[str, Any] = json.loads(text)
        tensors.pop("__metadata__", None)
        end = max((int(tensor["data_offsets"][1]) for tensor in tensors.values()), default=0)
        require_content(path, 8 + length + end)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{path} is truncated or damaged, or is no safetensors file. Download or save it again."
        ) from None
    return tensors
