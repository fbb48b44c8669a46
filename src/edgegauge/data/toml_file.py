"""A TOML file as a checked structure. An error names its line."""

import bisect
import contextlib
import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from edgegauge import limits
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

Shape = TypeVar("Shape")
Place = tuple[str | int, ...]

CLOSINGS = ("", "]", "]]", "]}]", '"""', "'''")
# Locating an error parses the file some tens of times.
MAX_LINES_TO_LOCATE = 20_000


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

    def read(self, shape: type[Shape], content: Any = None, at: Place = ()) -> Shape:
        """`content` stands for the whole file's, or with `at` for the table at that place."""
        content = self.content if content is None else content
        self._refuse_unknown_keys(content, msgspec.inspect.type_info(shape), at)
        try:
            return msgspec.convert(content, shape)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            steps = re.findall(r"\.([\w-]+)|\[(\d+)\]", where)
            place = (*at, *(key or int(index) for key, index in steps))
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

    def _refuse_unknown_keys(self, value: object, kind: msgspec.inspect.Type, place: Place) -> None:
        if isinstance(kind, msgspec.inspect.UnionType):
            for each in kind.types:
                self._refuse_unknown_keys(value, each, place)
        elif isinstance(kind, msgspec.inspect.ListType) and isinstance(value, list):
            for index, item in enumerate(value):
                self._refuse_unknown_keys(item, kind.item_type, (*place, index))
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
                self._refuse_unknown_keys(item, fields[key], (*place, key))

    def _line_of(self, place: Place) -> int | None:
        """tomllib keeps no positions, so this finds the shortest beginning that has the place."""
        lines = self._text.split("\n")
        wanted = _depth_in(self.content, place)
        if not wanted or len(lines) > MAX_LINES_TO_LOCATE:
            return None

        def has_place(count: int) -> bool:
            # A beginning may end inside an array, an inline table in one, or a long text.
            for closing in CLOSINGS:
                with contextlib.suppress(tomllib.TOMLDecodeError):
                    content = tomllib.loads("\n".join([*lines[:count], closing]))
                    return _depth_in(content, place) == wanted
            return False

        return bisect.bisect_left(range(len(lines) + 1), True, key=has_place)


def _depth_in(content: Any, place: Place) -> int:
    """How many steps of the place exist."""
    for depth, step in enumerate(place):
        try:
            content = content[step]
        except (LookupError, TypeError):
            return depth
    return len(place)
