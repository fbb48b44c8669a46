"""Calls as an application makes them: arrays in and arrays out, each at its own shapes."""

from __future__ import annotations

import math

import numpy as np

from edgegauge.worker.adapter import Adapter, Placement
from edgegauge.worker.tensors import STRING, Array, Sample, decode


class WholeCalls(Adapter):
    """Wraps an adapter, so that a timed call includes its copies and any change of shape."""

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.job)
        self._inner = inner
        self.invoke = self._call

    @staticmethod
    def import_runtime() -> str:
        raise NotImplementedError

    @property
    def reloads(self) -> bool:
        """Whether the runtime has to load the model again for each change of shape."""
        kind = type(self._inner)
        return kind.call is Adapter.call and kind.resize is Adapter.resize

    def load(self) -> None:
        self._inner.load()

    def prepare(self) -> None:
        self._inner.prepare()

    def set_inputs(self, sample: Sample) -> None:
        self._sample = sample
        # Freeing the last outputs is no part of the next call.
        self._outputs: Sample = {}

    def read_outputs(self) -> Sample:
        return self._outputs

    def placement(self) -> Placement:
        return self._inner.placement()

    def resize(self, sample: Sample) -> None:
        """Do nothing, since every call takes on its own shapes."""

    def reset(self) -> None:
        self._inner.reset()

    def _call(self) -> None:
        self._outputs = self._inner.call(self._sample)


class CallFile:
    """Reads the inputs of one call at a time, so that memory does not grow with their number."""

    def __init__(self, path: str, index: bytes) -> None:
        """`index` has "OFFSET CALL DTYPE [SHAPE] BYTES NAME" and a NUL for each tensor."""
        self._file = open(path, "rb")  # noqa: SIM115
        self._calls: list[list[tuple[str, str, tuple[int, ...], int, int]]] = []
        for line in index.decode().split("\0")[:-1]:
            offset, call, dtype, shape, size, name = line.split(" ", 5)
            if int(call) == len(self._calls):
                self._calls.append([])
            sizes = tuple(int(n) for n in shape[1:-1].split(",") if n)
            self._calls[-1].append((name, dtype, sizes, int(offset), int(size)))
        # An input that does not change is read once, as it was computed once.
        self._latest: dict[str, tuple[tuple[object, ...], Array]] = {}

    def read(self, call: int) -> Sample:
        sample = {}
        for name, *place in self._calls[call]:
            key, known = tuple(place), self._latest.get(name)
            if known is None or known[0] != key:
                known = self._latest[name] = key, self._read(*key)  # type: ignore[arg-type]
            sample[name] = known[1]
        return sample

    def _read(self, dtype: str, shape: tuple[int, ...], offset: int, size: int) -> Array:
        self._file.seek(offset)
        if dtype == STRING:
            return decode(dtype, memoryview(self._file.read(size))).reshape(shape)
        values = np.empty(math.prod(shape), dtype)
        if self._file.readinto(values.data) != size:
            raise OSError("the file of calls is cut short")
        return values.reshape(shape)
