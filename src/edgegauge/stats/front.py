"""The points that no other beats in every respect."""

from collections.abc import Sequence

Point = Sequence[float]


def front(points: Sequence[Point], slack: Sequence[float]) -> list[int]:
    """Their places, by the first figure. Less is better, if by more than a factor of `slack`."""
    kept: list[int] = []
    for index in sorted(range(len(points)), key=lambda index: points[index][0]):
        if not any(
            all(
                theirs <= factor * ours
                for theirs, ours, factor in zip(points[other], points[index], slack, strict=True)
            )
            for other in kept
        ):
            kept.append(index)
    return kept
