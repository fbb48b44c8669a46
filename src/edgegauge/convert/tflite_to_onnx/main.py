"""Converts one file. It runs in a child, with `python -m`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from edgegauge.convert.tflite_to_onnx import UNSUPPORTED_STATUS
from edgegauge.convert.tflite_to_onnx.source import UnsupportedError, read_subgraphs
from edgegauge.convert.tflite_to_onnx.translate import Input, translate
from edgegauge.convert.tflite_to_onnx.writing import write


def convert(source: Path, destination: Path, inputs: Sequence[Input]) -> None:
    """Raises UnsupportedError."""
    subgraphs = read_subgraphs(source.read_bytes())
    graph = translate(subgraphs, inputs)
    write(graph, [tensor.name for tensor in subgraphs[0].outputs], destination)


def main(source: str, destination: str, request: str) -> None:
    inputs = [Input(tuple(shape), layout) for shape, layout in json.loads(request)]
    try:
        convert(Path(source), Path(destination), inputs)
    except UnsupportedError as error:
        print("does not support", *str(error).split(), file=sys.stderr)
        sys.exit(UNSUPPORTED_STATUS)


if __name__ == "__main__":
    main(*sys.argv[1:])
