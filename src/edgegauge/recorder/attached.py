"""Remembers something about the program's objects, without changing them or keeping them alive."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

T = TypeVar("T")


class Attached(Generic[T]):
    """A weak mapping by identity, since a subclass may define equality or have no hash."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[object], T]] = {}

    def get(self, owner: object) -> T | None:
        entry = self._entries.get(id(owner))
        return entry[1] if entry else None

    def set(self, owner: object, value: T) -> T:
        key, entries = id(owner), self._entries
        entries[key] = (weakref.ref(owner, lambda _: entries.pop(key, None)), value)
        return value

    def pop(self, owner: object) -> T | None:
        entry = self._entries.pop(id(owner), None)
        return entry[1] if entry else None
