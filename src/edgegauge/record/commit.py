"""Where a model stood in its repository's history."""

from msgspec import Struct


class Commit(Struct, frozen=True):
    hash: str
    # When it was committed, in UTC.
    time: str
    # The commits that lead to it. A rebase gives many the same time, and this orders them.
    depth: int = 0
