"""Reads the user's tensor files. Fitting their values to a model is `fitting`'s job."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from edgegauge import limits
from edgegauge.data.signatures import HEAD_BYTES, readable_content, unreadable_content
from edgegauge.data.tables import read_text
from edgegauge.data.text_numbers import parse_numbers
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import bytes_of
from edgegauge.worker.tensors import Array

Kind = Literal["npy", "npz", "pb", "text", "image", "audio", "raw"]

SUFFIXES: dict[Kind, str] = {
    "npy": ".npy",
    "npz": ".npz",
    "pb": ".pb",
    "text": ".txt .csv .tsv .json .jsonl .ndjson",
    "image": ".jpg .jpeg .png .bmp .gif .webp .tif .tiff .ppm .pgm .avif .heic",
    "audio": ".wav .flac .ogg .opus .mp3 .aif .aiff .sph",
    "raw": ".bin .raw .dat .data",
}
TEXT_HEAD_BYTES = 256
# Numbers as text, which people also save as .dat or .data.
NUMBERS_AS_TEXT = re.compile(rb"(?=.*\d[,;\s]+-?\d.*\d[,;\s]+-?\d)[-+.,;eE\d\s]+", re.DOTALL)


@dataclass(frozen=True)
class Values:
    """What one file, or one entry of it, holds for one tensor."""

    origin: str
    array: Array
    # Text and raw bytes have no shape, and text has no type either.
    shaped: bool = True
    typed: bool = True
    line_length: int | None = None
    # Bytes under a name that does not say "raw". Only an exact size shows that they are.
    presumed: bool = False


def kind_by_suffix(path: Path) -> Kind | None:
    suffix = path.suffix.lower()
    return next((kind for kind, known in SUFFIXES.items() if suffix in known.split()), None)


def kind_of(path: Path) -> Kind | None:
    """Go by the content, and then by the name. Returns None if neither tells."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise InputError(f"{path} is empty. Save it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    by_name = kind_by_suffix(path)
    # Words can spell a signature, e.g. "Rar!".
    if by_name == "text" and b"\0" not in head:
        return by_name
    if by_content := readable_content(head):
        return by_content
    if by_name != "image" and (what := unreadable_content(head)):
        raise InputError(f"{path} is {what}.")
    return by_name


def read_named(path: Path, kind: Kind) -> dict[str, Values]:
    """The entries of a file that carries its own types and shapes. A name may be empty."""
    try:
        if kind == "npy":
            # Mapped, so that a few samples can be taken from a large stack.
            return {"": Values(str(path), np.load(path, mmap_mode="r"))}
        return _read_archive(path) if kind == "npz" else _read_proto(path)
    except InputError:
        raise
    # NumPy, zipfile and protobuf each have their own errors for damaged bytes.
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            cause = "it is not a plain array, and edgegauge never unpickles"
        else:
            cause = str(error) or type(error).__name__
        raise InputError(
            f"{path} cannot be read as a .{kind} tensor file ({cause}). Save it again."
        ) from None


def read_unshaped(path: Path, kind: Kind | None, tensor: Tensor) -> Values:
    if kind != "text" and not _holds_numbers_as_text(path, tensor):
        return Values(str(path), _read_raw(path, tensor), shaped=False, presumed=not kind)
    text = read_text(path, limits.TEXT_FILE_BYTES)
    if tensor.dtype == "string":
        lines = np.array([line.encode() for line in text.splitlines()], dtype=object)
        return Values(str(path), lines, shaped=False, line_length=1)
    try:
        numbers, line_length = parse_numbers(text)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    return Values(str(path), numbers, shaped=False, typed=False, line_length=line_length)


def write_archive(path: Path, sample: dict[str, Array]) -> None:
    """As numpy.savez, which cannot take a tensor named "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                plain = values.astype(np.bytes_) if values.dtype == "O" else values
                np.lib.format.write_array(entry, np.asarray(plain))


def unknown_kind(path: str | Path) -> InputError:
    return InputError(
        f"{path} is of no kind that edgegauge knows. If it holds raw values of the tensor's own "
        "type, give it the suffix .bin or .raw. Otherwise save it as .npy, CSV, text, WAV or an "
        "image."
    )


def _holds_numbers_as_text(path: Path, tensor: Tensor) -> bool:
    """Dark pixels could look like digits, so a file of exactly the tensor's size stays raw."""
    with path.open("rb") as file:
        head = file.read(TEXT_HEAD_BYTES)
    return path.stat().st_size != bytes_of(tensor) and bool(NUMBERS_AS_TEXT.fullmatch(head))


def _read_raw(path: Path, tensor: Tensor) -> Array:
    if tensor.dtype == "string":
        raise InputError(f'{path}: "{tensor.name}" takes strings. Pass a .txt file, one a line.')
    dtype = np.dtype("float32" if tensor.dtype == "unknown" else tensor.dtype)
    if (size := path.stat().st_size) % dtype.itemsize:
        if not kind_by_suffix(path):
            raise unknown_kind(path)
        raise InputError(
            f'{path} has {size} bytes, which are not whole {dtype} values for "{tensor.name}". '
            "Raw files hold the tensor's own type, little-endian, with no header."
        )
    return np.memmap(path, dtype, "r")


def _read_archive(path: Path) -> dict[str, Values]:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    _require_size(path, size, limits.TENSOR_BYTES, "an .npz file")
    with np.load(path) as arrays:
        entries = {name: arrays[name] for name in arrays.files}
    if not entries or not all(isinstance(entry, np.ndarray) for entry in entries.values()):
        raise InputError(f"{path} is a zip archive of something other than arrays. Unpack it.")
    return {name: Values(f'{path} ("{name}")', entry) for name, entry in entries.items()}


def _read_proto(path: Path) -> dict[str, Values]:
    import onnx

    _require_size(path, path.stat().st_size, limits.TENSOR_BYTES, "a tensor")
    proto = onnx.load_tensor(path, format="protobuf")
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise InputError(f"{path} keeps its values in another file. Save it with them inside.")
    return {proto.name: Values(str(path), onnx.numpy_helper.to_array(proto))}


def _require_size(path: Path, size: int, limit: int, what: str) -> None:
    if size > limit:
        raise InputError(
            f"{path} holds {limits.describe_bytes(size)}, and the limit for {what} is "
            f"{limits.describe_bytes(limit)}. Save fewer samples, or save them as .npy."
        )
