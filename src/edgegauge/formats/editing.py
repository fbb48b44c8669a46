"""Writes a changed copy of a model with one of its format's functions. It runs in a child."""

import json
import sys
from pathlib import Path

from edgegauge.formats.registry import format_named


def main(model_format: str, edit: str, source: str, destination: str, request: str) -> None:
    arguments = json.loads(Path(request).read_text())
    getattr(format_named(model_format), edit)(Path(source), Path(destination), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
