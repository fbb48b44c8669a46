"""Data sets that are arrays, IDX or .npz, read a stack at a time."""

import contextlib
import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array, Sample

IDX_NAME = re.compile(r"images([-._])idx[2-4]", re.IGNORECASE)
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
LABEL_KEY = re.compile(r"(?:^|_)(?:y|labels?|targets?|class(?:es)?)(?:_|$)", re.IGNORECASE)
DAMAGE = (OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile, zlib.error)


class Stream(NamedTuple):
    """An array whose header has been read."""

    file: IO[bytes]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def take(self, count: int) -> Array:
        size = count * math.prod(self.shape[1:]) * self.dtype.itemsize
        if size > limits.TENSOR_BYTES:
            raise ValueError(f"its samples are over {limits.describe_bytes(limits.TENSOR_BYTES)}")
        content = self.file.read(size)
        if len(content) < size:
            raise EOFError("it ends early")
        values = np.frombuffer(content, self.dtype).reshape(count, *self.shape[1:])
        return values.astype(self.dtype.newbyteorder("="), copy=False)


Opener = Callable[[contextlib.ExitStack], Stream]


def read_idx(path: Path) -> Dataset:
    name = IDX_NAME.sub(r"labels\1idx1", path.name).removesuffix(".gz")
    labels = next(filter(Path.is_file, (path.with_name(name + end) for end in ("", ".gz"))), None)
    if not labels:
        raise InputError(f"{path} has no labels beside it. Put {name} there.")
    dataset = _dataset(path, {"images": partial(_open_idx, path)}, partial(_open_idx, labels))
    dataset.companions = [str(labels)]
    return dataset


def read_npz(path: Path) -> Dataset:
    with _blamed(path), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    for split in ("test", "val"):
        if len(chosen := [key for key in keys if split in key.lower()]) > 1:
            keys = chosen
    labels = [key for key in keys if LABEL_KEY.search(key) and "name" not in key.lower()]
    labels = labels or [key for key in keys if key == "arr_1"]
    if len(labels) != 1 or len(keys) < 2:
        raise InputError(
            f"{path} holds {', '.join(keys)}, and it is unclear which are the labels. "
            "Save it as numpy.savez(FILE, x=samples, y=labels)."
        )
    openers: dict[str, Opener] = {key: partial(_open_entry, path, key) for key in keys}
    return _dataset(path, {k: v for k, v in openers.items() if k not in labels}, openers[labels[0]])


def _dataset(path: Path, inputs: dict[str, Opener], labels: Opener) -> Dataset:
    with _blamed(path), contextlib.ExitStack() as stack:
        stream = labels(stack)
        count = stream.shape[0]
        if not 0 < count <= limits.DATA_SAMPLES:
            raise InputError(f"{path} holds {count} samples. Give 1 to {limits.DATA_SAMPLES}.")
        values = stream.take(count).reshape(count, -1)
        lengths = {key: opener(stack).shape[:1] for key, opener in inputs.items()}
    inputs = {key: opener for key, opener in inputs.items() if lengths[key] == (count,)}
    if not inputs:
        raise InputError(
            f"{path} has {count} labels, and no array of as many samples. Save it again."
        )
    if values.shape[1] > 1 and not (np.count_nonzero(values, axis=1) == 1).all():
        raise InputError(f"{path} has several labels for a sample. Give one each, or one-hot rows.")
    column = values.argmax(1) if values.shape[1] > 1 else values[:, 0]
    column = column.astype(int) if column.dtype == bool else column

    def read_stacks(size: int) -> Iterator[Sample]:
        with _blamed(path), contextlib.ExitStack() as stack:
            streams = {key: opener(stack) for key, opener in inputs.items()}
            for start in range(0, count, size):
                yield {key: each.take(min(size, count - start)) for key, each in streams.items()}

    distinct, places = np.unique(column, return_inverse=True)
    texts = distinct.astype(str).tolist()
    return Dataset(str(path), count, {"label": [texts[n] for n in places]}, read_stacks=read_stacks)


def _open_idx(path: Path, stack: contextlib.ExitStack) -> Stream:
    with path.open("rb") as plain:
        # Browsers unpack a download and keep its name.
        is_packed = plain.read(2) == b"\x1f\x8b"
    opener: Any = gzip.open if is_packed else open
    file = stack.enter_context(opener(path, "rb"))
    zero, _, kind, rank = file.read(4)
    if zero or kind not in IDX_TYPES:
        raise ValueError("it has no IDX header")
    shape = tuple(np.frombuffer(file.read(4 * rank), ">u4").tolist())
    return Stream(file, np.dtype(IDX_TYPES[kind]), shape)


def _open_entry(path: Path, key: str, stack: contextlib.ExitStack) -> Stream:
    file = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(f"{key}.npy"))
    npy = np.lib.format
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(f"{key} is not a plain array, and edgegauge never unpickles")
    if is_fortran and len(shape) > 1:
        raise ValueError(
            f"{key} is in Fortran order, which cannot be streamed; use numpy.ascontiguousarray"
        )
    return Stream(file, dtype, shape)


@contextlib.contextmanager
def _blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(f"{path} cannot be read as a data set ({error}). Save it again.") from None
