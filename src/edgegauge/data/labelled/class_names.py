"""A model's class names, and whether they fit its classes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgegauge.data.labelled.name_files import from_lines, read_names

WORDNET = re.compile(r"(n[0-9]{8})\s+(.+)")
HEADING = re.compile(r"(class|label|category|display)?[ _]?(name|label|class|classe|category)s?:?")
# Label maps begin with one of these where a detector's classes do not.
BACKGROUND = ("???", "background", "__background__")


class ClassNames:
    def __init__(
        self, entries: Mapping[int, str], is_numbered: bool = True, source: str = "the model"
    ) -> None:
        self._entries, self._is_numbered, self.source = entries, is_numbered, source
        self.names: dict[int, str] = {}
        # Whole names count before the synonyms within them.
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for index, line in entries.items():
            parts = found.groups() if (found := WORDNET.fullmatch(line)) else [line]
            self.names[index] = parts[-1].partition(",")[0]
            for key in set(map(plain, [line, *parts])):
                self._exact.setdefault(key, []).append(index)
            for key in set(map(plain, parts[-1].split(","))):
                self._loose.setdefault(key, []).append(index)

    @classmethod
    def of(cls, lines: Sequence[str], path: Path | None = None) -> "ClassNames":
        """From the file, or without one from the lines in the model's metadata."""
        return cls(*read_names(path), str(path)) if path else cls(*from_lines(lines))

    @property
    def has_background(self) -> bool:
        return self.names.get(0, "").lower() in BACKGROUND

    def find(self, text: str) -> list[int]:
        return self._exact.get(plain(text)) or self._loose.get(plain(text), [])

    def without_heading(self, count: int | None = None) -> "ClassNames":
        """A class may be called "name", so with a `count` only one line too many is a heading."""
        if (
            self._is_numbered
            or not HEADING.fullmatch(self.names.get(0, "").lower())
            or count not in (None, len(self.names) - 1)
        ):
            return self
        entries = {index - 1: line for index, line in self._entries.items() if index}
        return ClassNames(entries, False, self.source)

    def fit(self, count: int, shift: int = 0) -> bool:
        """Whether, moved by `shift`, they end with the model's last class and leave none out.

        1000 names serve a model that has a background class in front, and the other way round.
        """
        first, last = min(self.names) + shift, max(self.names) + shift
        if self._is_numbered and len(self.names) <= last - first:
            return first >= min(0, shift) and last < count
        return last == count - 1 and (shift != 0 or first <= 1)

    def misfit(self, count: int, *, can_shift: bool = True) -> str:
        first, last = min(self.names), max(self.names)
        numbers = f", numbered {first} to {last}" if self._is_numbered else ""
        gap = count - 1 - last
        advice = "Give one name for each class with --labels, and remove any title or comment."
        if abs(gap) == 1 and can_shift:
            advice += f" If the two count from different numbers, pass --label-offset {gap}."
        return (
            f"{self.source} has {len(self.names)} class names{numbers}, from "
            f'"{self.names[first][:40]}" on its first line to "{self.names[last][:40]}", but the '
            f"model's output has {count} classes. {advice}"
        )


def plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.replace("_", " ").replace("\u2019", "'").split())
