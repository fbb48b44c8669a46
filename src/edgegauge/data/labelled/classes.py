"""From the labels of a data set to the classes of a model."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

# A spreadsheet may write 7 as 7.0 or 7,00. It would write a thousand as 1.000, so that is no index.
INDEX = re.compile(r"\+?[0-9]{1,9}([.,](?!000$)0+|([.,][0-9]+)?e\+?0?[0-9])?", re.IGNORECASE)
NUMBERED = re.compile(r"([0-9]{1,6})[\s:,;]+(.+)")
WORDNET = re.compile(r"(n[0-9]{8})\s+(.+)")
LABEL_HEADING = re.compile(r"label|class|categor|target|truth|^y$|^gt$", re.IGNORECASE)
# Label maps begin with one of these where a detector's classes do not.
BACKGROUND = ("???", "background", "__background__")
NO_LABEL = -1


class Labelling(NamedTuple):
    # For each sample.
    classes: list[int]
    method: str
    # What to call each class, where that is known.
    names: dict[int, str]


class ClassNames:
    def __init__(self, lines: Sequence[str]) -> None:
        """A line for each class in order, or each with its number in front."""
        lines = (
            [line.strip().strip('"') for line in "\n".join(lines).strip().split("\n")]
            if lines
            else []
        )
        numbered = [NUMBERED.fullmatch(line) for line in lines if line]
        self.names = dict(enumerate(lines))
        if (
            numbered
            and all(numbered)
            and len({found[1] for found in numbered if found}) == len(numbered)
        ):
            self.names = {int(found[1]): found[2].strip("\"',") for found in numbered if found}
        # Whole names count before the synonyms within them.
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for index, line in self.names.items():
            parts = found.groups() if (found := WORDNET.fullmatch(line)) else [line]
            self.names[index] = parts[-1].partition(",")[0]
            for table, texts in (
                (self._exact, [line, *parts]),
                (self._loose, parts[-1].split(",")),
            ):
                for key in set(map(_plain, texts)):
                    table.setdefault(key, []).append(index)

    @classmethod
    def read(cls, path: Path) -> "ClassNames":
        return cls(read_text(path).split("\n"))

    @property
    def has_background(self) -> bool:
        return self.names.get(0, "").lower() in BACKGROUND

    def find(self, text: str) -> list[int]:
        return self._exact.get(_plain(text)) or self._loose.get(_plain(text), [])


def as_index(text: str) -> int | None:
    number = float(text.replace(",", ".")) if INDEX.fullmatch(text) else 0.5
    return int(number) if number.is_integer() else None


def label_classes(
    dataset: Dataset, count: int, names: ClassNames, column: str | None, offset: int
) -> Labelling:
    """`count` is how many classes the model has. `offset` is added to every class."""
    if column is not None:
        chosen = [
            heading
            for heading in dataset.columns
            if _plain(heading) in (_plain(column), f"column {column}")
        ]
        if not chosen:
            raise InputError(
                f'--label-column: {dataset.source} has no "{column}". Choose from '
                f"{', '.join(dataset.columns)}."
            )
    else:
        chosen = _likely_columns(dataset.columns, count)
    found, errors = {}, []
    for heading in chosen:
        try:
            found[heading] = _resolve(dataset, heading, count, names, offset)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    # Sorted names are only a convention, so anything else goes first.
    firm = {h: each for h, each in found.items() if "sorted" not in each.method} or found
    (heading, first), *others = firm.items()
    if rival := next((h for h, other in others if other.classes != first.classes), None):
        raise InputError(
            f'{dataset.source}: both "{heading}" and "{rival}" may be the label, and they differ. '
            "Choose with --label-column."
        )
    return (
        first._replace(method=f"{heading}, {first.method}")
        if dataset.columns.keys() - {heading}
        else first
    )


def _likely_columns(columns: dict[str, list[str]], count: int) -> list[str]:
    def is_bookkeeping(values: list[str]) -> bool:
        """Row numbers, or MLPerf Tiny's count of classes."""
        is_counted = any(values == [str(n + start) for n in range(len(values))] for start in (0, 1))
        return is_counted or {*values} in ({str(count)}, {str(count - 1)})

    for_this_model = [
        heading
        for heading in columns
        if str(count) in re.findall("[0-9]+", heading) and not heading.startswith("column ")
    ]
    named = list(filter(LABEL_HEADING.search, columns))
    return (
        for_this_model
        or [heading for heading in named if not is_bookkeeping(columns[heading])]
        or named
        or [heading for heading, values in columns.items() if not is_bookkeeping(values)]
        or [*columns][-1:]
    )


def _resolve(
    dataset: Dataset, heading: str, count: int, names: ClassNames, offset: int
) -> Labelling:
    values = dataset.columns[heading]
    distinct = sorted({*values} - {""})
    indices = {text: index for text in distinct if (index := as_index(text)) is not None}
    shown = dict(names.names)

    def refuse(text: str, flaw: str) -> InputError:
        return InputError(
            f'{dataset.source}: the label "{text}" of {dataset.name_of(values.index(text))} {flaw}.'
        )

    if len(indices) == len(distinct) and not all(map(names.find, distinct)):
        table, method = {text: index + offset for text, index in indices.items()}, "indices"
    elif names.names:
        for text in (text for text in distinct if len(names.find(text)) != 1):
            flaw = "names several classes" if names.find(text) else "is not among the model's names"
            raise refuse(text, f"{flaw}. Correct it, use indices, or pass the names with --labels")
        # A list of 1000 names may serve a model that has a background class in front.
        table, method = {text: names.find(text)[0] + offset for text in distinct}, "by name"
        shown = {index + offset: name for index, name in shown.items()}
    elif not indices and len(distinct) == count - offset:
        table = {text: n + offset for n, text in enumerate(distinct)}
        method, shown = (
            "names sorted, as Keras and torchvision number them",
            {n: t for t, n in table.items()},
        )
    else:
        advice = "pass --label-offset 1 if its first is the background, or " * (
            len(distinct) + 1 == count
        )
        raise refuse(
            next(text for text in distinct if text not in indices),
            f"is no index, and the model has {count} classes for {len(distinct)} labels: "
            f"{advice}pass its class names, one a line, with --labels",
        )
    for text in (text for text, index in table.items() if not 0 <= index < count):
        raise refuse(
            text,
            f"is outside the model's classes, 0 to {count - 1}. If the two count from different "
            "numbers, pass --label-offset",
        )
    moved = f" {offset:+}" if offset else ""
    return Labelling([table.get(text, NO_LABEL) for text in values], method + moved, shown)


def _plain(text: str) -> str:
    return " ".join(
        unicodedata.normalize("NFKC", text)
        .casefold()
        .replace("_", " ")
        .replace("\u2019", "'")
        .split()
    )
