"""A model's main graph, operator by operator. `python -m` runs it in a child."""

import sys
from pathlib import Path

import msgspec

from edgegauge.formats.registry import format_named


def main(path: str, model_format: str, shapes: str, destination: str) -> None:
    list_operators = format_named(model_format).list_operators
    assert list_operators
    found = list_operators(Path(path).read_bytes(), msgspec.json.decode(shapes))
    Path(destination).write_bytes(msgspec.json.encode(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
