"""Finds the files of an ONNX model's external weights, without the `onnx` package."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# From onnx.proto: the numbers of each message's fields that can lead to a tensor's external data.
FIELDS = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}
KEY, VALUE = 1, 2
LOCATION = b"location"
# Protobuf's wire types.
VARINT, WITH_LENGTH = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def external_files(model: Path | bytes) -> list[str]:
    """Return each file's path as the model states it, which is from the model's folder."""
    if isinstance(model, bytes):
        return _scan(model)
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return _scan(content)


def _scan(content: Any) -> list[str]:
    # Most models have none, and searching is much quicker than walking every node.
    if content.find(LOCATION) < 0:
        return []
    return sorted(set(_locations(content, "model", 0, len(content))))


def _locations(content: Any, message: str, start: int, end: int) -> Iterator[str]:
    if message == "entry":
        entry = {number: content[a:b] for number, a, b in _fields(content, start, end)}
        if entry.get(KEY) == LOCATION and entry.get(VALUE):
            yield os.fsdecode(entry[VALUE])
        return
    for number, inner_start, inner_end in _fields(content, start, end):
        if inner := FIELDS[message].get(number):
            yield from _locations(content, inner, inner_start, inner_end)


def _fields(content: Any, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field that has a length."""
    while position < end:
        tag, position = _varint(content, position)
        if tag & 7 == VARINT:
            _, position = _varint(content, position)
        elif tag & 7 == WITH_LENGTH:
            length, position = _varint(content, position)
            yield tag >> 3, position, position + length
            position += length
        else:
            position += FIXED_SIZES[tag & 7]


def _varint(content: Any, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = content[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
