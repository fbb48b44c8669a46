"""The command line that repeats a call of the Python API, from any folder and at any later time."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from edgegauge.data.supplied import named_items
from edgegauge.flags import declared
from edgegauge.flags.flag import Flag, Topic

# Stands for an array, which only Python can pass.
ARRAY = "ARRAY.npy"


def given_to(function: Callable[..., object], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that are not at their defaults, given its `locals()` on entry."""
    given: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        value = arguments[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= value
        elif not isinstance(value, str | int | float) or value != parameter.default:
            given[name] = value
    return given


def repeat_command(name: str, flags: Iterable[Flag], given: Mapping[str, Any]) -> list[str]:
    """Return the command line, without the flags that write files: it must overwrite nothing."""
    words = ["edgegauge", *name.split()]
    for flag in flags:
        value = given.get(flag.keyword)
        if value is None or value is False or flag.topic is Topic.OUTPUT:
            continue
        if flag.kind is bool:
            words += [flag.spelling] if value else []
            continue
        for text in _texts(flag, value):
            words += [text] if flag.is_positional else [flag.short or flag.spelling, text]
    # A name that is not valid Unicode cannot be stored in JSON.
    return [os.fsencode(word).decode(errors="replace") for word in words]


def absolute(path: str | os.PathLike[str]) -> str:
    """What is no file stays as it is, e.g. zoo:resnet50 or the name of built-in rules."""
    full = os.path.abspath(os.path.expanduser(path))
    return full if os.path.exists(full) else os.fspath(path)


def _texts(flag: Flag, value: Any) -> Iterator[str]:
    if flag.keyword in (declared.INPUTS.keyword, declared.EXPECT.keyword):
        for name, item in named_items(value):
            path = ARRAY if isinstance(item, np.ndarray) else absolute(item)
            yield f"{name}={path}" if name else path
    elif flag.keyword == declared.SHAPES.keyword:
        for name, shapes in value.items():
            for shape in shapes if len(shapes) and np.ndim(shapes[0]) else [shapes]:
                yield f"{name}={_joined(shape)}" if name else _joined(shape)
    elif flag.keyword == declared.DIMS.keyword:
        yield from (f"{name}={_joined(_items(sizes))}" for name, sizes in value.items())
    elif flag.keyword == declared.RUNTIMES.keyword:
        # Without a slash, program= and python= name a command on the path.
        for text in _items(value):
            yield re.sub(r"(?<==)[^,]*[/.][^,]*", lambda path: absolute(path[0]), text)
    elif flag.metavar == "PERCENT" and flag.kind is str and not isinstance(value, str):
        yield f"{_text(round(100 * value, 10))}%"
    elif flag.metavar == "LATENCY" and not isinstance(value, str):
        yield f"{_text(value)}s"
    elif flag.repeats or flag.names_a_file:
        yield from map(absolute if flag.names_a_file else _text, _items(value))
    elif items := _items(value):
        yield _joined(items)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _joined(values: Iterable[Any]) -> str:
    return ",".join(map(_text, values))


def _text(value: Any) -> str:
    """No flag takes an exponent in every form that it has."""
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)
