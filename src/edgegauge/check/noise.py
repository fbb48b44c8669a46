"""How far each part of the outputs moves when the inputs are dithered."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgegauge.check.padding import Padding, find_padding, with_other_padding
from edgegauge.check.parts import Part
from edgegauge.check.reductions import Deviation, Differences, combine, misfit, unequal
from edgegauge.data.generate import is_continuous
from edgegauge.data.perturb import dither
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.worker.tensors import Sample

# Reordered entries and jumped maxima are not noise; the move at this quantile is.
NOISE_QUANTILES = {"ranking": 0.25, "argmax": 0.75}


class Noise(NamedTuple):
    # One for each sample. A classifier is steady where it is sure, and jumpy where it is not.
    largest: tuple[float, ...]
    rms: float


def can_measure_noise(facts: Facts, tensors: Sequence[Tensor]) -> bool:
    return any(map(is_continuous, tensors)) or _has_padded_tokens(facts, tensors)


def sample_moves(
    run: Callable[[Sample], Sample],
    facts: Facts,
    tensors: Sequence[Tensor],
    parts: Sequence[Part],
    sample: Sample,
    outputs: Sample,
    dithers: int,
    random: np.random.Generator,
) -> dict[str, Deviation]:
    """Runs the sample `dithers` times, each with a change that should hardly matter."""
    change, count = dither, dithers if can_measure_noise(facts, tensors) else 0
    if count and not any(map(is_continuous, tensors)):
        # Tokens have no small change. But a model that quantises its activations takes their range
        # from the padding too, so other padding makes it round everything anew.
        declared = {tensor.name: tensor.shape for tensor in facts.inputs}
        as_declared = [replace(t, shape=declared.get(t.name, t.shape)) for t in tensors]
        padding = find_padding(facts, as_declared, sample, outputs)
        mask_inputs = [sample[t.name] for t in tensors if t.role and t.role.kind == "mask"]
        lengths = {mask.shape[-1] for mask in mask_inputs if mask.ndim}
        # Where it is not known which positions are padding, their change is no rounding.
        masks = {n: np.ones(v.shape, bool) for n, v in outputs.items() if lengths & {*v.shape}}
        change, outputs = with_other_padding, Padding(masks | padding.masks).blank(outputs)
    changed = (run(change(sample, tensors, random)) for _ in range(count))
    return measure_moves(parts, outputs, changed, facts.selection)


def _has_padded_tokens(facts: Facts, tensors: Sequence[Tensor]) -> bool:
    kinds = {tensor.role.kind for tensor in tensors if tensor.role}
    return facts.arithmetic in ("hybrid", "int8") and kinds >= {"index", "mask"}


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
