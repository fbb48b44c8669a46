"""Flags that several commands share, and their text forms."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from edgegauge.errors import InputError

Target = Annotated[
    str, typer.Option(metavar="TARGET", help="local, adb[:SERIAL] or ssh:[USER@]HOST.")
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="As for `run`.")]
Models = Annotated[
    list[str],
    typer.Argument(
        metavar="MODEL...",
        help="A .tflite, .onnx, .mnn or .param file, zoo:NAME or hf://OWNER/REPO/FILE.",
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        help="local, adb[:SERIAL] or ssh:[USER@]HOST. Several run in parallel.",
    ),
]
Threads = Annotated[
    str, typer.Option(metavar="SET", help="A row for each of 1,2,4 or 1..8 or auto.")
]
Cpus = Annotated[
    str | None, typer.Option(metavar="CORES", help="Run on big, little, prime, 4-7 or 0xf0.")
]
Time = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="The budget for each model.  [default: 2.4 a candidate]"),
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="The longest that one call may take.")
]
Json = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE|-", help="Write the record as JSON; - is stdout."),
]
Csv = Annotated[
    str | None, typer.Option("--csv", metavar="FILE|-", help="Write the rows as CSV; - is stdout.")
]
Html = Annotated[
    str | None, typer.Option("--html", metavar="FILE", help="Write a report that works offline.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="[NAME=]1,3,224,224",
        help="An input's shape. Repeatable; `run` sweeps over several for one input.",
    ),
]
Dims = Annotated[
    list[str] | None,
    typer.Option(
        "--dim",
        metavar="NAME=N",
        help="A dynamic dimension (e.g. batch=4). Repeatable; `run` sweeps over batch=1,4,16.",
    ),
]
Signature = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which signature of a .tflite.")
]
Data = Annotated[
    str,
    typer.Option(
        metavar="PATH", help="A folder for each class, a label list, IDX, .npz or COCO JSON."
    ),
]
DeviceClass = Annotated[
    str | None,
    typer.Option(metavar="CLASS", help="Which of a lab's devices, if it has several kinds."),
]
Labels = Annotated[
    str | None, typer.Option(metavar="FILE", help="The model's class names, one a line.")
]
Rules = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="ovic-classify, ovic-detect or a TOML file.")
]

SIZE = re.compile(r"\s*[0-9]{1,18}\s*")
DURATION = re.compile(r"(?:({0})h)?(?:({0})m(?:in)?)?(?:({0})s?)?".format(r"[0-9]+(?:\.[0-9]+)?"))


def runtime_option(meaning: str) -> Any:
    return typer.Option(
        "-r",
        "--runtime",
        metavar="RUNTIME[:BACKEND][,KEY=VALUE...]",
        help=f"{meaning} Repeatable. `edgegauge doctor` lists backends and options.",
    )


def parse_shapes(texts: Sequence[str] | None) -> dict[str, Sequence[int] | Sequence[Sequence[int]]]:
    """An input that is given several times gets a list of shapes."""
    shapes: dict[str, list[tuple[int, ...]]] = {}
    for text in texts or ():
        name, _, sizes = text.rpartition("=")
        inner = sizes.strip(" []()")
        parts = re.split("[,x]", inner.removesuffix(",")) if inner else []
        if not all(map(SIZE.fullmatch, parts)):
            raise InputError(f"--shape {text}: write whole numbers, as NAME=1,3,224,224.")
        shapes.setdefault(name, []).append(tuple(map(int, parts)))
    return {name: each if each[1:] else each[0] for name, each in shapes.items()}


def parse_dims(texts: Sequence[str] | None) -> dict[str, int | Sequence[int]]:
    """In `a=1,b=2,4`, a bare number is another size of the dimension before it."""
    dims: dict[str, list[int]] = {}
    for text in texts or ():
        name = ""
        for part in text.split(","):
            new_name, equals, size = part.rpartition("=")
            name = new_name if equals else name
            if not name or not SIZE.fullmatch(size) or new_name in dims:
                raise InputError(
                    f"--dim {text}: give each dimension once, as NAME=4, or as NAME=16,128,256 "
                    "to sweep."
                )
            dims.setdefault(name, []).append(int(size))
    return {name: sizes if sizes[1:] else sizes[0] for name, sizes in dims.items()}


def parse_duration(flag: str, text: str | None) -> float | None:
    """In seconds."""
    if text is None:
        return None
    found = DURATION.fullmatch(text.lower().replace(" ", ""))
    if not found or not any(found.groups()):
        raise InputError(f"{flag} {text}: write a duration, as 90, 30s, 10m or 1h30m.")
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return 3600 * hours + 60 * minutes + seconds


def parse_floats(flag: str, text: str | None) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(","))) if text is not None else ()
    except ValueError:
        raise InputError(
            f"{flag} {text}: give one number, or one a channel, as 123.7,116.3,103.5."
        ) from None
