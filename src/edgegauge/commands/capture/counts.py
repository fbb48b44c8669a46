"""Counts what a capture holds, one line at a time."""

import contextlib
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Counts:
    # The recorded calls of each model, by its NAME/FILE.
    calls: Counter[str] = field(default_factory=Counter)
    # Those among them that came past the limit of size.
    without_values: int = 0
    # The calls that could not be recorded, by reason.
    skipped: Counter[str] = field(default_factory=Counter)
    bytes: int = 0


def count_calls(folder: Path) -> Counts:
    counts = Counts()
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            counts.bytes += path.stat().st_size if path.is_file() else 0
    for path in sorted(folder.glob("calls/*.jsonl")):
        models = {}
        # A crash may have cut the last line short.
        with contextlib.suppress(OSError, ValueError), path.open("rb") as lines:
            for line in map(json.loads, lines):
                if line["kind"] == "session":
                    models[line["id"]] = line["model"]
                elif line["kind"] == "call":
                    counts.calls[models[line["session"]]] += 1
                    counts.without_values += any(each[3] is None for each in line["inputs"])
                else:
                    counts.skipped[line["reason"]] += 1
    return counts
