"""Finds the operators whose quantisation hurts most, by quantising ever shorter runs of them.

Quantising only a run, and not all but it, keeps one ruinous layer from hiding another.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

# Each offer leaves at most this fraction of the full error in the quantised operators.
REMAINING_ERRORS = (0.5, 0.2, 0.05)
MAX_TRIES = 32
# The first tries cut the model into this many runs.
FIRST_RUNS = 4


def sensitive_operators(
    names: Sequence[str],
    errors_of: Callable[[Sequence[Sequence[str]]], list[float]],
    full: float,
    needed: float | None = None,
) -> Iterator[list[str]]:
    """Yield ever longer lists to keep in float, the worst first.

    `names` are in the order of running. `errors_of` takes some lists of them, and quantises only
    those of each. `full` is the error with all quantised. If the `needed` fraction of that can be
    reached only with most of the model in float, the search ends at once.
    """
    errors: dict[range, float] = {}

    def measure(runs: Sequence[range]) -> int:
        errors.update(zip(runs, errors_of([[names[n] for n in run] for run in runs]), strict=True))
        return len(runs)

    tries, offered = measure(_cut(range(len(names)), FIRST_RUNS)), list[str]()
    if needed and 2 * len(_worst(errors, needed * full)) > FIRST_RUNS:
        return
    for fraction in REMAINING_ERRORS:
        worst = _worst(errors, fraction * full)
        while tries < MAX_TRIES and (run := next((r for r in worst if len(r) > 1), None)):
            del errors[run]
            tries += measure(_cut(run, 2))
            worst = _worst(errors, fraction * full)
        kept = [names[n] for run in worst for n in run]
        if kept and len(kept) < len(names) and {*kept} != {*offered}:
            yield (offered := kept)


def _cut(run: range, parts: int) -> list[range]:
    ends = [len(run) * number // parts for number in range(parts + 1)]
    return [run[start:end] for start, end in pairwise(ends) if start < end]


def _worst(errors: dict[range, float], allowed: float) -> list[range]:
    """The fewest runs without which the rest stay within `allowed`. Errors add as noise does."""
    rest, worst = sorted(errors, key=errors.__getitem__), []
    while math.hypot(*(errors[run] for run in rest)) > allowed:
        worst.append(rest.pop())
    return worst
