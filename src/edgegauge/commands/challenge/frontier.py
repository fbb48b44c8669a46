"""The frontier k * ln(ms) + a0: given by the rules, or fitted to a table of baselines."""

import math
import re
import statistics
from pathlib import Path

from edgegauge.commands.challenge.rules import Rules
from edgegauge.data.tables import read_table
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Frontier
from edgegauge.stats.front import front

HEADINGS = {
    "latency": re.compile(r"latenc|time|(?<![a-z])ms\b", re.I),
    "accuracy": re.compile(r"acc|top.?1|\bmap\b", re.I),
}
# Three digits after a comma may be thousands.
NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+|,(?![0-9]{3}\b)[0-9]+)?|0,[0-9]+)\s*(%|ms)?")


def find_frontier(rules: Rules, baseline: Path | None) -> Frontier | None:
    given = rules.frontier
    if table := baseline or (given.baseline and Path(given.baseline)):
        return _fit(table)
    if given.k is not None and given.a0 is not None:
        return Frontier(k=given.k, a0=given.a0, source="the rules")
    if rules.metric == "frontier":
        raise InputError(
            f"{rules.name} ranks by a frontier, and has none. Give k and a0, or --baseline."
        )
    return None


def distance_from(
    frontier: Frontier, rules: Rules, accuracy: float, mean_ms: float
) -> float | None:
    """Return the score, in points. `accuracy` is a fraction. A model that is too slow has none."""
    if mean_ms > (rules.frontier.slowest_ms or math.inf):
        return None
    counted_ms = max(mean_ms, rules.frontier.fastest_ms or 1e-6)
    return 100 * accuracy - (frontier.k * math.log(counted_ms) + frontier.a0)


def _fit(path: Path) -> Frontier:
    """By least squares, to the rows that no other beats in both respects."""
    points = _read_points(path)
    points.sort(key=lambda point: (point[0], -point[1]))
    best = [points[n] for n in front([(ms, -percent) for ms, percent in points], (1, 1))]
    if len(best) < 2:
        raise InputError(
            f"{path} needs two models of which the slower is the more accurate. Add some."
        )
    k, a0 = statistics.linear_regression([math.log(ms) for ms, _ in best], [a for _, a in best])
    return Frontier(k=k, a0=a0, source=f"a fit to {len(best)} rows of {path.name}")


def _read_points(path: Path) -> list[tuple[float, float]]:
    def places(cells: list[str]) -> list[list[int]]:
        return [
            [n for n, cell in enumerate(cells) if word.search(cell)] for word in HEADINGS.values()
        ]

    def is_header(cells: list[str]) -> bool:
        latency, accuracy = places(cells)
        return len(latency) == len(accuracy) == 1 and latency != accuracy

    lines = read_table(path, is_header)
    start = next((n for n, line in enumerate(lines) if is_header(line.cells)), None)
    if start is None:
        raise InputError(f"{path} needs one column headed latency_ms, and one headed accuracy.")
    points = []
    for number, cells, _ in lines[start + 1 :]:
        found = [
            NUMBER.fullmatch(cells[n]) if n < len(cells) else None
            for (n,) in places(lines[start].cells)
        ]
        ms, accuracy = (float(each[1].replace(",", ".")) if each else -1 for each in found)
        if ms <= 0 or not 0 <= accuracy <= 100:
            raise InputError(
                f"{path}, line {number}: give a latency in ms and an accuracy as plain numbers."
            )
        points.append((ms, accuracy))
    scale = 100 if all(accuracy <= 1 for _, accuracy in points) else 1
    return [(ms, scale * accuracy) for ms, accuracy in points]
