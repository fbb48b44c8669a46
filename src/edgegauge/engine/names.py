"""Makes the names of models, rows and files distinct."""

from collections import Counter
from collections.abc import Sequence


def numbered(names: Sequence[str]) -> list[str]:
    """Add #2, #3 and so on to names that repeat."""
    result: dict[str, None] = {}
    counts: Counter[str] = Counter()
    for name in names:
        spelling = name
        while spelling in result:
            counts[name] += 1
            spelling = f"{name} #{counts[name] + 1}"
        result[spelling] = None
    return list(result)
