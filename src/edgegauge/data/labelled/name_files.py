"""A model's class names, from a file as training code and model zoos write it."""

import contextlib
import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

from edgegauge import limits
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

MAX_BYTES = 16 * limits.MIB
NUMBER = re.compile("[0-9]{1,6}")
NUMBER_FIRST = re.compile(r'"?(?P<number>[0-9]{1,6})"?[\s:,;]+(?P<name>.+)')
NUMBER_LAST = re.compile(r'(?P<name>.+?)\s*[\t:,;=]\s*"?(?P<number>[0-9]{1,6})"?,?')
# A vocabulary may have a class "#", or begin with "[PAD]".
COMMENT = re.compile(r"(#+|//)\s+\S")
STRUCTURED = re.compile(r"""\A\s*([\[{]\s*["'{\[0-9]|\[.*,.*\]\s*\Z)|^names:""", re.MULTILINE)
PROTO_TEXT = re.compile(r"^\s*item\s*:?\s*\{", re.MULTILINE)
# Where configuration files keep the names, the most specific first.
KEYS = ("id2label", "label_names", "class_names", "names", "labels", "classes", "categories")
NAME_HEADINGS = ("display.?name", "name", "label|class|categor|description")
ADVICE = "Save the class names one on each line, in the order of the model's outputs."


def read_names(path: Path) -> tuple[dict[int, str], bool]:
    """By class, and whether the file states each one's number."""
    text = read_text(path, MAX_BYTES)
    if PROTO_TEXT.search(text):
        raise InputError(f"{path} is a TensorFlow label map. {ADVICE}")
    if path.suffix.lower() in (".json", ".yaml", ".yml") or STRUCTURED.search(text):
        found = _from_document(parse_document(path, text))
    else:
        found = from_lines(text.split("\n"))
    if not found or not found[0]:
        raise InputError(f"{path} holds no list of class names. {ADVICE}")
    return found


def from_lines(lines: Sequence[str]) -> tuple[dict[int, str], bool]:
    kept = "\n".join(line.strip() for line in lines if not COMMENT.match(line.strip()))
    # A spreadsheet pads short lines with separators.
    lines = [re.sub(r"(?<=\w)[,;]+$", "", line) for line in kept.strip().splitlines()]
    filled = [line for line in lines if line.strip(",;")]
    if numbered := _numbered(filled) or _under_headings(filled):
        return numbered, True
    if len(lines) == 1:
        lines = re.split(r"\s*[,;\t]\s*", lines[0])
    return dict(enumerate(line.strip('"') for line in lines)), False


def _numbered(lines: list[str]) -> dict[int, str] | None:
    for pattern in (NUMBER_FIRST, NUMBER_LAST):
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        names = {int(match["number"]): match["name"].strip("\"',") for match in found}
        # "30 km/h" and "50 km/h" are names.
        if len(names) == len(lines) and min(names, default=0) <= 1:
            return names
    return None


def _under_headings(lines: list[str]) -> dict[int, str] | None:
    """A table with a column of numbers, e.g. under "index,mid,display_name"."""
    separator = next((s for s in "\t;, " if lines and s in lines[0]), None)
    if not separator or not any(re.search(h, lines[0], re.IGNORECASE) for h in NAME_HEADINGS):
        return None
    with contextlib.suppress(csv.Error):
        headings, *rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        if len(headings) > 2 and {*map(len, rows)} == {len(headings)}:
            columns = dict(zip(headings, zip(*rows, strict=True), strict=True))
            counted = [h for h, cells in columns.items() if all(map(NUMBER.fullmatch, cells))]
            named = [
                heading
                for pattern in NAME_HEADINGS
                for heading in columns
                if heading not in counted and re.search(pattern, heading, re.IGNORECASE)
            ]
            if counted and named:
                return dict(zip(map(int, columns[counted[0]]), columns[named[0]], strict=True))
    return _numbered(lines[1:])


def parse_document(path: Path, text: str, advice: str = ADVICE) -> object:
    import yaml

    try:
        with contextlib.suppress(ValueError):
            return json.loads(text, parse_int=str)
        # It also reads a printed Python dict. The base loader keeps "no" and "off" as words.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" on line {mark.line + 1}" if mark else ""
        raise InputError(f"{path} has a flaw in its JSON or YAML{place}. {advice}") from None


def _from_document(content: object) -> tuple[dict[int, str], bool] | None:
    if isinstance(content, dict):
        inner = (content.get(key) for key in KEYS)
        content = next((each for each in inner if isinstance(each, list | dict)), content)
    if isinstance(content, list) and all(isinstance(each, dict) for each in content):
        content = {str(each.get("id")): each.get("name") for each in content}
    if isinstance(content, list):
        names, is_numbered = dict(enumerate(map(_name, content))), False
    elif not isinstance(content, dict):
        return None
    elif all(NUMBER.fullmatch(str(value)) for value in content.values()):
        # torchvision's class_to_idx, unless the names are numbers too.
        names, is_numbered = {int(number): name for name, number in content.items()}, True
        if all(map(NUMBER.fullmatch, content)) and sorted(names) != [*range(len(names))]:
            names = {int(number): name for number, name in content.items()}
    elif all(map(NUMBER.fullmatch, content)):
        names, is_numbered = {int(n): _name(name) for n, name in content.items()}, True
    else:
        return None
    return (names, is_numbered) if len(names) == len(content) and all(names.values()) else None


def _name(value: object) -> str:
    """Keras gives ImageNet's as ["n01440764", "tench"]. Empty for what is no name."""
    parts = value if isinstance(value, list) else [value]
    return " ".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else ""
