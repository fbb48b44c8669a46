"""How far each part of the outputs moves when the inputs are dithered."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edgegauge.check.parts import Part
from edgegauge.check.reductions import Deviation, Differences, combine, misfit, unequal
from edgegauge.worker.tensors import Sample

# Reordered entries and jumped maxima are not noise; the move at this quantile is.
NOISE_QUANTILES = {"ranking": 0.25, "argmax": 0.75}


class Noise(NamedTuple):
    # One for each sample. A classifier is steady where it is sure, and jumpy where it is not.
    largest: tuple[float, ...]
    rms: float


def measure_moves(
    parts: Sequence[Part], plain: Sample, dithered: Iterable[Sample], selection: str | None
) -> dict[str, Deviation]:
    """Of one sample, by the part's name. `dithered` has the outputs of its dithered inputs."""
    moves = {part.name: Differences(NOISE_QUANTILES.get(selection or "")) for part in parts}
    flips: dict[str, list[Deviation]] = {part.name: [] for part in parts if part.is_labels}
    for other in dithered:
        for part in (p for p in parts if not misfit(plain[p.output], other[p.output])):
            if part.is_labels:
                flips[part.name].append(unequal(part.of(plain), part.of(other)))
            else:
                moves[part.name].add(part.of(plain), part.of(other))
        # Or it would still be held while the next one is computed.
        del other
    return {n: combine(flips[n]) if n in flips else each.summary() for n, each in moves.items()}


def as_noise(moves: Sequence[dict[str, Deviation]], samples: int) -> dict[str, Noise]:
    """`moves` are those of the first samples. Any others get the largest of them."""
    noise = {}
    for name in moves[0]:
        whole, known = combine(each[name] for each in moves), [e[name].largest for e in moves]
        noise[name] = Noise((*known, *[whole.largest] * (samples - len(moves))), whole.rms)
    return noise
