"""The text forms of values: shapes, durations, sizes and percentages."""

import math
import re
from collections.abc import Sequence

from edgegauge.errors import InputError
from edgegauge.flags.flag import require_range

SIZE = re.compile(r"\s*[0-9]{1,18}\s*")
DURATION = re.compile(
    r"(?:({0})d)?(?:({0})h)?(?:({0})m(?:in)?)?(?:({0})s?)?".format(r"[0-9]+(?:\.[0-9]+)?")
)


def parse_shapes(texts: Sequence[str] | None) -> dict[str, Sequence[int] | Sequence[Sequence[int]]]:
    """An input that is given several times gets a list of shapes."""
    shapes: dict[str, list[tuple[int, ...]]] = {}
    for text in texts or ():
        name, _, sizes = text.rpartition("=")
        inner = sizes.strip(" []()")
        parts = re.split("[,x]", inner.removesuffix(",")) if inner else []
        if not all(map(SIZE.fullmatch, parts)):
            raise InputError(f"--shape {text}: write whole numbers, e.g. NAME=1,3,224,224.")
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
        raise InputError(f"{flag} {text}: write a duration, e.g. 90, 30s, 10m or 1h30m.")
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return 86_400 * days + 3600 * hours + 60 * minutes + seconds


def parse_floats(flag: str, text: str | None) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(","))) if text is not None else ()
    except ValueError:
        raise InputError(
            f"{flag} {text}: give one number, or one for each channel, e.g. 123.7,116.3,103.5."
        ) from None


def parse_counts(flag: str, text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if not all(map(SIZE.fullmatch, parts)):
        raise InputError(f"{flag} {text}: write whole numbers, separated by commas.")
    return tuple(map(int, parts))


def parse_size(flag: str, size: int | str | None, *, has_decimal_units: bool = False) -> int | None:
    """K, M and G are powers of 1024, as in a linker script. kB, MB and GB may be those of 1000."""
    if size is None:
        return None
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmg]?)(i?b)?", str(size).strip().lower())
    if not found:
        examples = "90000, 70MB or 64MiB" if has_decimal_units else "90000, 256K or 1.5M"
        raise InputError(f"{flag} {size}: write a size, e.g. {examples}.")
    base = 1000 if has_decimal_units and found[3] == "b" else 1024
    return round(float(found[1]) * math.pow(base, ["", "k", "m", "g"].index(found[2])))


def parse_latency(flag: str, latency: float | str | None) -> float | None:
    """Return milliseconds. A number is in seconds, and a text must name its unit."""
    if not isinstance(latency, str):
        require_range(flag, latency, 0, 1e6)
        return latency and round(1000 * latency, 9)
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+) ?([muµμ]?)s", latency.strip().lower())
    if not found:
        raise InputError(f"{flag} {latency}: write a time with its unit, e.g. 20ms, 500us or 1.5s.")
    return round(float(found[1]) * {"": 1000, "m": 1}.get(found[2], 0.001), 9)


def parse_percentage(flag: str, fraction: float | str | None) -> float | None:
    """A number is a fraction (e.g. 0.03), and a text is in percent (e.g. "3%")."""
    if isinstance(fraction, str):
        found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?|\.[0-9]+) ?(%?)", fraction.strip())
        # 0.5 could be half a percent or half.
        if not found or (not found[2] and 0 < float(found[1]) < 1):
            raise InputError(f"{flag} {fraction}: write a percentage, e.g. 3% or 0.5%.")
        fraction = float(found[1]) / 100
    require_range(flag, fraction, 0, 1e4)
    return fraction
