"""Finds the operators whose quantisation hurts most, by quantising ever shorter runs of them.

Quantising only a run, and not all but it, keeps one ruinous layer from hiding another.
"""

import math
from collections.abc import Callable, Iterator, Sequence

# Each offer leaves at most this fraction of the full error in the quantised operators.
REMAINING_ERRORS = (0.5, 0.2, 0.05)
MAX_TRIES = 32


def sensitive_operators(
    names: Sequence[str], error_of: Callable[[Sequence[str]], float]
) -> Iterator[list[str]]:
    """Ever longer lists to keep in float, the worst first.

    `names` are in the order of running, and `error_of` quantises only those that it is given.
    """
    whole = range(len(names))
    errors, tries, offered = {whole: error_of(names)}, 1, list[str]()
    full = errors[whole]
    for fraction in REMAINING_ERRORS:
        worst = _worst(errors, fraction * full)
        while tries < MAX_TRIES and (run := next((r for r in worst if len(r) > 1), None)):
            del errors[run]
            for half in run[: len(run) // 2], run[len(run) // 2 :]:
                errors[half] = error_of([names[n] for n in half])
            worst, tries = _worst(errors, fraction * full), tries + 2
        kept = [names[n] for run in worst for n in run]
        if kept and len(kept) < len(names) and {*kept} != {*offered}:
            yield (offered := kept)


def _worst(errors: dict[range, float], allowed: float) -> list[range]:
    """The fewest runs without which the rest stay within `allowed`. Errors add as noise does."""
    rest, worst = sorted(errors, key=errors.__getitem__), []
    while math.hypot(*(errors[run] for run in rest)) > allowed:
        worst.append(rest.pop())
    return worst
