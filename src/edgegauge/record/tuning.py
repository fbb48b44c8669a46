"""The parts of a record that `tune` adds."""

from typing import Literal

from msgspec import Struct

Objective = Literal["median", "p90", "cold", "size"]


class Trial(Struct, kw_only=True):
    """One configuration's way through the search."""

    # "confirmed": timed again against the default, and its figures are from that alone.
    # "glanced": timed only for a moment after its check. "rejected": it could not win.
    stage: Literal["confirmed", "raced", "glanced", "rejected"]
    reason: str | None = None
    # The `-r` text of its backend with nothing changed, and what it changes.
    family: str
    changes: dict[str, str] = {}
    # For each round of the race: the log of its objective over that of the round's anchor.
    rounds: list[float | None] = []
    # Its objective over the winner's. Between the challenger and the default this is the confirmed
    # ratio. Any other is the search's estimate, and no verdict rests on it.
    relative: float | None = None
    # The winner's objective times `relative`, which is the time that reports show.
    objective_ms: float | None = None
    # The quick timing after its check, and that timing's calls.
    glance_ms: float | None = None
    glance_calls_ns: list[int] = []
    # Spent on its check, and on a round.
    check_seconds: float = 0
    round_seconds: float | None = None


class Effect(Struct, kw_only=True):
    """One change to a backend, over the same backend without it."""

    family: str
    option: str
    value: str
    ratio: float
    low: float | None
    high: float | None
    verdict: Literal["faster", "slower", "same", "unclear"]


class Search(Struct, kw_only=True):
    objective: Objective
    exhaustive: bool = False
    max_memory_bytes: int | None = None
    # Ids of rows. The challenger won the race, and is the winner only if its gain was confirmed.
    winner: str | None = None
    default: str | None = None
    challenger: str | None = None
    # Where nothing is within the limits: the row that comes nearest.
    nearest: str | None = None
    front: list[str] = []
    # In the space, after those without effect were dropped.
    configurations: int = 0
    # By backend: what the read-back showed to change nothing, and what was not tried.
    no_effect: dict[str, list[str]] = {}
    not_tried: dict[str, str] = {}
    # As `-r` names them: backends that the target lacks, and GPUs that it emulates on the CPU.
    absent: list[str] = []
    emulated: list[str] = []
    # The `-r` texts of what could have won and was not tried for lack of time.
    untried: list[str] = []
    # Whether time ran out before the race could tell its leaders apart.
    race_cut_short: bool = False
    # Whether it gave up, since too many leaders lost too much accuracy on the confirming samples.
    out_of_tries: bool = False
    effects: list[Effect] = []
    # Applies the winner's settings: Python, or for a maker's program its command line.
    snippet: str | None = None
