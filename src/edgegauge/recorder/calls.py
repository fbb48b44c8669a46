"""What a runtime's wrapper says about a session and a call."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .destination import describe_fault


class UnrecordableError(Exception):
    """The text is the reason in a "skipped" line: a lower-case clause without the user's values."""


def reason_for(error: Exception) -> str:
    if isinstance(error, UnrecordableError):
        return str(error)
    return f"the recorder failed ({describe_fault(error)})"


@dataclass(eq=False)
class Session:
    """One model, as the program loaded it."""

    # NAME/FILE in the capture's models.
    model: str | None = None
    # Why none of its calls can be recorded.
    problem: str | None = None
    version: str | None = None
    backend: str | None = None
    threads: int | None = None
    options: dict[str, str] = field(default_factory=dict)
    signature: str | None = None
    open_shapes: bool = False
    load_ns: int | None = None


class Call(NamedTuple):
    """A call that is about to be made."""

    session: Session
    # Each name with its array, in the model's order. Iterating may raise UnrecordableError.
    inputs: Iterable[tuple[str, Any]] = ()
    # What the runtime spent on resizing and copying tensors since its last call.
    copying_ns: int = 0
