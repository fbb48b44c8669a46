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
    typer.Option("--shape", metavar="[NAME=]1,3,224,224", help="An input's shape. Repeatable."),
]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="A dynamic dimension, as batch=4. Repeatable."),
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


def parse_shapes(texts: Sequence[str] | None) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts or ():
        name, _, sizes = text.rpartition("=")
        inner = sizes.strip(" []()")
        parts = re.split("[,x]", inner.removesuffix(",")) if inner else []
        if not all(map(SIZE.fullmatch, parts)) or name in shapes:
            raise InputError(f"--shape {text}: give each input once, as NAME=1,3,224,224.")
        shapes[name] = tuple(map(int, parts))
    return shapes


def parse_dims(texts: Sequence[str] | None) -> dict[str, int]:
    dims = {}
    for text in ",".join(texts).split(",") if texts else ():
        name, _, size = text.rpartition("=")
        if not name or not SIZE.fullmatch(size) or name in dims:
            raise InputError(f"--dim {text}: give each dimension once, as NAME=4.")
        dims[name] = int(size)
    return dims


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
