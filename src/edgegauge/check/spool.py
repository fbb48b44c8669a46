"""Keeps outputs for later. The first few MiB stay in memory, and the rest go to a file."""

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, overload

import numpy as np

from edgegauge import limits
from edgegauge.envs.folders import cache_folder
from edgegauge.errors import EdgegaugeError
from edgegauge.worker.tensors import Array, Sample

MAX_RESIDENT_BYTES = 8 * limits.MIB
# Reading a smaller array back costs more than keeping it.
MIN_SPOOLED_BYTES = 4096


class LazySamples(Sequence[Sample]):
    """Each sample is made when it is asked for, so a loop over them holds one at a time."""

    def __init__(self, count: int, make: Callable[[int], Sample]) -> None:
        self._indices, self._make = range(count), make

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._make, self._indices)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | Sequence[Sample]:
        if isinstance(index, slice):
            return pick(self, self._indices[index])
        return self._make(self._indices[index])


def pick(samples: Sequence[Sample], indices: Sequence[int]) -> Sequence[Sample]:
    return LazySamples(len(indices), lambda index: samples[indices[index]])


def mapped(change: Callable[[Sample], Sample], samples: Sequence[Sample]) -> Sequence[Sample]:
    return LazySamples(len(samples), lambda index: change(samples[index]))


class Spool:
    """Its file has no name, so it vanishes with this object or the process, however that ends.

    The file is read and not mapped, since mapped pages count as the process's memory.
    """

    def __init__(self) -> None:
        self._resident_bytes = 0
        self._file: IO[bytes] | None = None
        # The targets of one run check their candidates side by side.
        self._lock = threading.Lock()

    def put(self, sample: Sample) -> Callable[[], Sample]:
        """Returns the function that reads the sample back."""
        readers = {name: self._put_array(values) for name, values in sample.items()}
        return lambda: {name: read() for name, read in readers.items()}

    def put_all(self, samples: Iterable[Sample]) -> Sequence[Sample]:
        readers = list(map(self.put, samples))
        return LazySamples(len(readers), lambda index: readers[index]())

    def _put_array(self, values: Array) -> Callable[[], Array]:
        fits = self._resident_bytes + values.nbytes <= MAX_RESIDENT_BYTES
        if fits or values.dtype == "O" or values.nbytes < MIN_SPOOLED_BYTES:
            self._resident_bytes += values.nbytes
            return lambda: values
        offset, shape, dtype = self._append(values), values.shape, values.dtype
        return lambda: self._read(offset, np.empty(shape, dtype))

    def _append(self, values: Array) -> int:
        try:
            with self._lock:
                if self._file is None:
                    self._file = _temporary_file()
                    weakref.finalize(self, _close, self._file)
                offset = self._file.seek(0, 2)
                self._file.write(np.ascontiguousarray(values).data)
                self._file.flush()
        except OSError as error:
            raise EdgegaugeError(
                f"{limits.describe_bytes(values.nbytes)} of outputs cannot be kept in "
                f"{cache_folder()}: {error.strerror}. Free some space, or set EDGEGAUGE_CACHE_DIR "
                "to a folder that has more."
            ) from None
        return offset

    def _read(self, offset: int, values: Array) -> Array:
        assert self._file
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(values.data)  # type: ignore[attr-defined]
        return values


def _temporary_file() -> IO[bytes]:
    # In the cache, since /tmp is often memory too.
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_folder())


def _close(file: IO[bytes]) -> None:
    # On a full disk, closing tries the failed write again.
    with contextlib.suppress(OSError):
        file.close()
