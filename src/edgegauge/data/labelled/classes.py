"""From the labels of a data set to the classes of a model."""

import re
from typing import NamedTuple

from edgegauge.data.labelled.class_names import ClassNames, plain
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.errors import InputError

# A spreadsheet may write 7 as 7.0 or 7,00. It would write a thousand as 1.000, so that is no index.
INDEX = re.compile(r"\+?[0-9]{1,9}([.,](?!000$)0+|([.,][0-9]+)?e\+?0?[0-9])?", re.IGNORECASE)
LABEL_HEADING = re.compile(r"label|class|categor|target|truth|^y$|^gt$", re.IGNORECASE)
NO_LABEL = -1


class Labelling(NamedTuple):
    # For each sample.
    classes: list[int]
    method: str
    # What to call each class, where that is known.
    names: dict[int, str]
    warning: str | None = None


def as_index(text: str) -> int | None:
    number = float(text.replace(",", ".")) if INDEX.fullmatch(text) else 0.5
    return int(number) if number.is_integer() else None


def label_classes(
    dataset: Dataset,
    count: int,
    names: ClassNames,
    column: str | None,
    offset: int,
    order: str | None = None,
) -> Labelling:
    """`count` is how many classes the model has. `offset` is added to every class."""
    if column is not None:
        spellings = plain(column), f"column {column}"
        chosen = [heading for heading in dataset.columns if plain(heading) in spellings]
        if not chosen:
            raise InputError(
                f'--label-column: {dataset.source} has no "{column}". Choose from '
                f"{', '.join(dataset.columns)}."
            )
    else:
        chosen = _likely_columns(dataset.columns, count)
    found, errors, names = {}, [], names.without_heading(count)
    for heading in chosen:
        try:
            found[heading] = _resolve(dataset, heading, count, names, offset, order)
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
    if len(dataset.columns) == 1:
        return first
    return first._replace(method=f"{heading}, {first.method}")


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
    dataset: Dataset, heading: str, count: int, names: ClassNames, offset: int, order: str | None
) -> Labelling:
    values = dataset.columns[heading]
    distinct = sorted({*values} - {""})
    indices = {text: index for text in distinct if (index := as_index(text)) is not None}
    shift = next((n for n in (0, offset) if not names.names or names.fit(count, n)), None)
    shown = {} if shift is None else {index + shift: name for index, name in names.names.items()}
    warning = names.misfit(count) if shift is None else None

    def refuse(text: str, flaw: str) -> InputError:
        return InputError(
            f'{dataset.source}: the label "{text}" of {dataset.name_of(values.index(text))} {flaw}.'
        )

    if order:
        if len(distinct) != count - offset:
            raise InputError(
                f"--label-order numbers the labels that {dataset.source} has, which are "
                f"{len(distinct)}, but the model has {count} classes. Add the missing classes, or "
                "pass the names in the model's order with --labels."
            )
        ordered = sorted(distinct, key=_natural) if order == "number" else distinct
        table, method = {text: n + offset for n, text in enumerate(ordered)}, f"sorted by {order}"
        shown = shown or {n: text for text, n in table.items()}
    elif len(indices) == len(distinct) and not all(map(names.find, distinct)):
        table, method = {text: index + offset for text, index in indices.items()}, "indices"
    elif names.names:
        # Names that are shifted by a line would give a wrong accuracy.
        if warning:
            raise InputError(warning)
        for text in (text for text in distinct if len(names.find(text)) != 1):
            flaw = "names several classes" if names.find(text) else "is not among the model's names"
            raise refuse(text, f"{flaw}. Correct it, use indices, or pass the names with --labels")
        table, method = {text: names.find(text)[0] + offset for text in distinct}, "by name"
        shown = {index + offset: name for index, name in names.names.items()}
    elif not indices and len(distinct) == count - offset:
        table = {text: n + offset for n, text in enumerate(distinct)}
        method = "names sorted, as Keras and torchvision number them"
        shown = {n: text for text, n in table.items()}
    else:
        lacks_one = len(distinct) + 1 == count
        advice = "pass --label-offset 1 if its first is the background, or " if lacks_one else ""
        raise refuse(
            next(text for text in distinct if text not in indices),
            f"is no index, and the model has {count} classes for {len(distinct)} labels: "
            f"{advice}pass its class names, one a line, with --labels",
        )
    for text in (text for text, index in table.items() if not 0 <= index < count):
        advice = "If the two count from different numbers, pass --label-offset"
        if len(distinct) == count:
            advice += ", or --label-order text for folders that Keras or torchvision numbered"
        raise refuse(text, f"is outside the model's classes, 0 to {count - 1}. {advice}")
    moved = f" {offset:+}" if offset else ""
    classes = [table.get(text, NO_LABEL) for text in values]
    return Labelling(classes, method + moved, shown, warning and f"{warning} They are not shown.")


def _natural(text: str) -> list[tuple[int, str]]:
    """class2 before class10."""
    parts = re.split("([0-9]+)", text)
    return [(len(p.lstrip("0")), p.lstrip("0")) if n % 2 else (0, p) for n, p in enumerate(parts)]
