"""Reads many small files and commands' output from a target in one call."""

import re
from collections.abc import Mapping, Sequence

from edgegauge.targets.connection import Connection

# A path or a command's name: what it held.
Readings = dict[str, str]

HEADING = re.compile(r"^==> (.+) <==$", re.MULTILINE)
READING_SECONDS = 30
BOARD = "/proc/device-tree/model"


def take_readings(
    connection: Connection, patterns: Sequence[str], commands: Mapping[str, str]
) -> Readings:
    """The patterns are for the shell to expand. What is absent or forbidden is left out."""
    # With /dev/null there are two files at least, so that head prints their names.
    steps = [f"head -n 99999 /dev/null {' '.join(patterns)}"] if patterns else []
    steps += (f"echo; echo '==> {name} <=='; {command}" for name, command in commands.items())
    finished = connection.execute(
        ["sh", "-c", f"exec 2>/dev/null; {'; '.join(steps)}"], READING_SECONDS
    )
    return parse_readings(finished.stdout.decode("utf-8", "replace"))


def parse_readings(text: str) -> Readings:
    _, *parts = HEADING.split(text)
    held = zip(parts[::2], (content.strip(" \r\n\0") for content in parts[1::2]), strict=True)
    return {name: content for name, content in held if content}


def number(readings: Readings, name: str) -> int | None:
    text = readings.get(name, "")
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None


def field(text: str, key: str) -> str | None:
    """The value on the first line of the form `key: value`."""
    found = re.search(rf"^[ \t]*{re.escape(key)}[ \t]*:[ \t]*(.*?)\s*$", text, re.MULTILINE)
    return (found and found[1]) or None
