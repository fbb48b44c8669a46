"""A model's main graph, operator by operator. `python -m` runs it in a child."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from edgegauge.formats.graph import Operator


def read_operators(
    content: bytes, model_format: str, shapes: Mapping[str, Sequence[int]]
) -> list[Operator]:
    """Empty for a format whose graph is not read. `shapes` are those of the inputs."""
    if model_format in ("tflite", "circle"):
        from edgegauge.formats.tflite import reader as tflite

        return tflite.list_operators(content, list(shapes.values()))
    if model_format == "onnx":
        from edgegauge.formats.onnx import reader as onnx

        return onnx.list_operators(content, shapes)
    from edgegauge.formats.ncnn import reader as ncnn

    return ncnn.list_operators(content) if model_format == "ncnn" else []


def main(path: str, model_format: str, shapes: str, destination: str) -> None:
    found = read_operators(Path(path).read_bytes(), model_format, msgspec.json.decode(shapes))
    Path(destination).write_bytes(msgspec.json.encode(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
