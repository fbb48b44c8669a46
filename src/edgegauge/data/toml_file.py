"""A TOML file as a checked structure. An error names its line."""

import difflib
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from edgegauge import limits
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

Shape = TypeVar("Shape")
Place = tuple[str | int, ...]

KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
STATEMENT = re.compile(rf"\s*(\[\[?)?\s*({KEY}(?:\s*\.\s*{KEY})*)\s*[\]=]")


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.path, self._text = path, read_text(path, limits.TOML_BYTES)
        try:
            self.content: dict[str, Any] = tomllib.loads(self._text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Text needs straight quotes, and a path with "
                "backslashes needs single ones."
            ) from None

    def read(self, shape: type[Shape], content: dict[str, Any] | None = None) -> Shape:
        content = self.content if content is None else content
        self._refuse_strangers(content, msgspec.inspect.type_info(shape), ())
        try:
            return msgspec.convert(content, shape)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            steps = re.findall(r"\.([\w-]+)|\[(\d+)\]", where)
            place = tuple(key or int(index) for key, index in steps)
            subject = next((step for step in reversed(place) if isinstance(step, str)), "the file")
            cause = (
                cause.replace("`", "")
                .replace(" | null", "")
                .replace("Object missing required field", "it lacks")
            )
            raise self.error(
                place, f"{subject}: {cause[0].lower()}{cause[1:]}. Correct it."
            ) from None

    def error(self, place: Place, text: str) -> InputError:
        line = self._line_of(place)
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {text}")

    def _refuse_strangers(self, value: object, kind: msgspec.inspect.Type, place: Place) -> None:
        if isinstance(kind, msgspec.inspect.UnionType):
            for each in kind.types:
                self._refuse_strangers(value, each, place)
        elif isinstance(kind, msgspec.inspect.ListType) and isinstance(value, list):
            for index, item in enumerate(value):
                self._refuse_strangers(item, kind.item_type, (*place, index))
        elif isinstance(kind, msgspec.inspect.StructType) and isinstance(value, dict):
            fields = {field.encode_name: field.type for field in kind.fields}
            for key, item in value.items():
                if key not in fields:
                    (nearest,) = difflib.get_close_matches(key.lower(), fields, 1, 0)
                    raise self.error(
                        (*place, key),
                        f'there is no key "{key}". Did you mean "{nearest}"? Here the keys are '
                        f"{', '.join(fields)}.",
                    )
                self._refuse_strangers(item, fields[key], (*place, key))

    def _line_of(self, place: Place) -> int | None:
        """tomllib keeps no positions. This finds the statement that shares most of the place."""
        best, line_number = 0, None
        table: Place = ()
        counts: Counter[Place] = Counter()
        lines = self._text.split("\n")
        for number, line in enumerate(lines, 1):
            if not (found := STATEMENT.match(line)):
                continue
            here: Place = () if found[1] else table
            keys = [key.strip("\"'") for key in re.findall(KEY, found[2])]
            for position, key in enumerate(keys, 1):
                here = (*here, key)
                counts[here] += found[1] == "[[" and position == len(keys)
                here = (*here, counts[here] - 1) if counts[here] else here
            table = here if found[1] else table
            shared = min(len(here), len(place))
            if here[:shared] == place[:shared] and shared > best:
                best, line_number = shared, number
        if line_number and best < len(place):
            # Within an inline table or an array, which may span lines.
            inline = re.compile(rf"(?<![\w-]){re.escape(str(place[-1]))}\s*=")
            later = enumerate(lines[line_number - 1 :], line_number)
            return next((number for number, line in later if inline.search(line)), line_number)
        return line_number
