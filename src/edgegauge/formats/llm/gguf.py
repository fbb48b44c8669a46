"""Facts of a GGUF file, from its header. The `gguf` package takes seconds over a vocabulary."""

import math
import mmap
import re
import struct
from pathlib import Path
from typing import Any

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError
from edgegauge.formats.llm.facts import LanguageFacts, usual_bits

MAGIC = b"GGUF"
SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
# Nominal bits: the numbers in ggml_type that have them.
TYPES = {
    32: (0,),
    16: (1, 30),
    8: (8, 9, 15),
    6: (14,),
    5: (6, 7, 13),
    4: (2, 3, 12, 20, 23, 39, 40),
    3: (11, 18, 21),
    2: (10, 16, 17, 22, 35),
    1: (19, 29, 34),
}
BITS = {number: bits for bits, numbers in TYPES.items() for number in numbers}
SPLIT = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf")


class _Header:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._data, self._at = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), len(MAGIC)
        if (version := self._scalar("I")) not in (2, 3):
            raise DamagedModelError(f"its version is {version}, and llama.cpp reads 2 and 3")
        tensors, settings = self._scalar("Q"), self._scalar("Q")
        self.settings = {self._text(): self._value(self._scalar("I")) for _ in range(settings)}
        # Each with its elements, type and offset.
        self.tensors = [self._tensor() for _ in range(tensors)]
        ends = (offset + count * BITS.get(kind, 1) // 8 for count, kind, offset in self.tensors)
        if self._at + max(ends, default=0) > len(self._data):
            raise DamagedModelError("its weights end early")

    def _tensor(self) -> tuple[int, int, int]:
        self._text()
        sizes = [self._scalar("Q") for _ in range(self._scalar("I"))]
        return math.prod(sizes), self._scalar("I"), self._scalar("Q")

    def _scalar(self, code: str) -> Any:
        (value,) = struct.unpack_from(f"<{code}", self._data, self._at)
        self._at += struct.calcsize(code)
        return value

    def _text(self) -> str:
        length = self._scalar("Q")
        self._at += length
        return self._data[self._at - length : self._at].decode("utf-8", "replace")

    def _value(self, kind: int) -> Any:
        if kind != ARRAY:
            return self._text() if kind == STRING else self._scalar(SCALARS[kind])
        inner, count = self._scalar("I"), self._scalar("Q")
        if inner in SCALARS:
            self._at += count * struct.calcsize(SCALARS[inner])
        else:
            for _ in range(count):
                self._value(inner)
        # Only its length is of use.
        return range(count)


def read(path: Path) -> LanguageFacts:
    header, parts = _Header(path), other_parts(path)
    tensors = [*header.tensors, *(t for part in parts for t in _Header(part).tensors)]
    architecture = header.settings.get("general.architecture")
    if not tensors or not architecture:
        raise InputError(f"{path} holds no model, e.g. only a vocabulary. Name a whole model.")

    def size(name: str) -> int:
        value = header.settings.get(f"{architecture}.{name}")
        return value if type(value) is int else 0

    heads = size("attention.head_count") or 1
    head = size("attention.key_length") or size("embedding_length") // heads
    keys = size("block_count") * (size("attention.head_count_kv") or heads) * head
    return LanguageFacts(
        format="gguf",
        companions=[part.name for part in parts],
        parameters=sum(count for count, *_ in tensors),
        bits=usual_bits((count, BITS[kind]) for count, kind, _ in tensors if kind in BITS),
        layers=size("block_count") - size("nextn_predict_layers") or None,
        vocabulary=len(header.settings.get("tokenizer.ggml.tokens", ()))
        or size("vocab_size")
        or None,
        context=size("context_length") or None,
        cached_values_per_token=2 * keys or None,
        rope_base=header.settings.get(f"{architecture}.rope.freq_base"),
    )


def other_parts(path: Path) -> list[Path]:
    """Return the later parts of a split file. Raises InputError if it is itself one."""
    if not (split := SPLIT.fullmatch(path.name)):
        return []
    stem, number, count = split.groups()
    first, *others = (
        path.with_name(f"{stem}-{n:05}-of-{count}.gguf") for n in range(1, max(int(count), 1) + 1)
    )
    if int(number) != 1:
        raise InputError(f"{path} is a later part of a model. Name {first.name}.")
    return others
