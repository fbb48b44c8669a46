"""Named tensors inside a frame: one header line each, raw little-endian values in the body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from edgegauge.worker.protocol import Frame

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = np.ndarray  # numpy.typing costs every worker 20 ms to import

# One value for each input, or for each output, of a model.
Sample = dict[str, Array]

STRING = "string"


def pack_samples(frame: Frame, samples: Sequence[Sample]) -> Frame:
    lines, chunks = [], []
    for index, sample in enumerate(samples):
        for name, array in sample.items():
            dtype, data = encode(array)
            shape = ",".join(map(str, array.shape))
            lines.append(f"{index} {dtype} [{shape}] {len(data)} {name}")
            chunks.append(data)
    frame["samples"] = len(samples)
    frame.body = b"".join(chunks)
    return frame.put_list("tensor", lines)


def unpack_samples(frame: Frame) -> list[Sample]:
    samples: list[Sample] = [{} for _ in range(int(frame["samples"]))]
    body, offset = memoryview(frame.body), 0
    for line in frame.get_list("tensor"):
        index, dtype, shape, size, name = line.split(" ", 4)
        values = decode(dtype, body[offset : offset + int(size)])
        samples[int(index)][name] = values.reshape([int(n) for n in shape[1:-1].split(",") if n])
        offset += int(size)
    return samples


def pack_series(results: Iterable[tuple[int, Sample]]) -> Frame:
    """Each call's time and then its outputs, which are described only where their shapes change."""
    lines, chunks, known = [], [], None
    for index, (ns, outputs) in enumerate(results):
        shapes = [array.shape for array in outputs.values()]
        if shapes != known:
            described = pack_samples(Frame(), [outputs]).get_list("tensor")
            lines += [f"{index} {line.partition(' ')[2]}" for line in described]
            known = shapes
        chunks.append(ns.to_bytes(8, "little"))
        chunks += [array.tobytes() for array in outputs.values()]
    return Frame(b"".join(chunks)).put_list("tensor", lines)


def unpack_series(frame: Frame, count: int) -> Iterator[tuple[Array, Sample]]:
    """Stretches of calls whose outputs have the same shapes: their times, and stacks of outputs."""
    layouts: dict[int, list[tuple[str, str, tuple[int, ...]]]] = {}
    for line in frame.get_list("tensor"):
        index, dtype, shape, _, name = line.split(" ", 4)
        sizes = tuple(int(n) for n in shape[1:-1].split(",") if n)
        layouts.setdefault(int(index), []).append((name, dtype, sizes))
    offset = 0
    for (start, tensors), end in zip(layouts.items(), [*[*layouts][1:], count], strict=True):
        fields = [(f"f{n}", dtype, sizes) for n, (_, dtype, sizes) in enumerate(tensors)]
        calls = np.frombuffer(frame.body, np.dtype([("ns", "<i8"), *fields]), end - start, offset)
        offset += calls.nbytes
        yield calls["ns"], {tensor[0]: calls[f"f{n}"] for n, tensor in enumerate(tensors)}


def encode(array: Array) -> tuple[str, bytes | memoryview]:
    """Return the name of its type, and its values as they travel."""
    if array.dtype.kind not in "OSUT":
        # A view, so that joining the chunks makes the only copy.
        return array.dtype.name, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    texts = [text if isinstance(text, bytes) else str(text).encode() for text in array.flat]
    return STRING, b"".join(len(text).to_bytes(4, "little") + text for text in texts)


def decode(dtype: str, data: memoryview) -> Array:
    """Return the values that `encode` gave, as a flat array."""
    if dtype != STRING:
        # The copy is aligned and writable, which runtimes assume of their inputs.
        return np.frombuffer(data, dtype).copy()
    texts, offset = [], 0
    while offset < len(data):
        end = offset + 4 + int.from_bytes(data[offset : offset + 4], "little")
        texts.append(bytes(data[offset + 4 : end]))
        offset = end
    return np.array(texts, dtype=object)
