"""Chooses generated inputs that the model's outputs respond to.

A saturated classifier gives the same answer whatever is done to its input, and would let any fault
pass. So a quick runtime tries a pool of inputs, each also mishandled, and telling ones are kept.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.data.generate import Spread, generate
from edgegauge.data.perturb import dither, mishandlings
from edgegauge.measure.check import ALLOWANCES, Noise, as_noise, measure_moves
from edgegauge.measure.failure import CandidateError
from edgegauge.model.facts import Facts, Tensor
from edgegauge.model.shapes import shape_of
from edgegauge.worker.tensors import Sample

Run = Callable[[Sequence[Sample]], list[Sample]]

KEPT_SAMPLES = 5
# The pool's size comes from the graph and not from the clock, so that a seed gives the same inputs
# on every machine.
POOL_OPERATIONS = 2e9
OPERATIONS_PER_INPUT_VALUE = 1000
LARGEST_POOL = 32
# A range of values will do when each mishandling moves some output by this many tolerances.
TELLING_RESPONSE = 3.0
CLEARLY_BETTER = 1.5
DITHERS, FEWEST_DITHERS = 8, 3


class Choice(NamedTuple):
    spread: Spread
    # Which of the samples that the seed gives.
    picks: tuple[int, ...]

    def samples(self, tensors: Sequence[Tensor], seed: int) -> list[Sample]:
        randoms = (np.random.default_rng([seed, 0, pick]) for pick in self.picks)
        return [generate(tensors, self.spread, random) for random in randoms]


def pool_size(facts: Facts, tensors: Sequence[Tensor]) -> int:
    values = sum(math.prod(shape_of(tensor)) for tensor in tensors)
    cost = max(facts.multiply_accumulates or 10 * (facts.parameters or 0), 1)
    affordable = POOL_OPERATIONS // max(cost, OPERATIONS_PER_INPUT_VALUE * values)
    fitting = limits.SAMPLE_SET_BYTES // max(1, 4 * values)
    return int(max(2, min(max(affordable, KEPT_SAMPLES), LARGEST_POOL, fitting)))


def plain_choice(spread: Spread, facts: Facts, tensors: Sequence[Tensor]) -> Choice:
    return Choice(spread, tuple(range(min(pool_size(facts, tensors), KEPT_SAMPLES))))


def choose_samples(
    run: Run, tensors: Sequence[Tensor], facts: Facts, spreads: Sequence[Spread], seed: int
) -> Choice:
    """Raises CandidateError if the model refuses the values of the first spread."""
    best, best_score = None, -math.inf
    for spread in spreads:
        pool = Choice(spread, tuple(range(pool_size(facts, tensors)))).samples(tensors, seed)
        try:
            chosen, score = _most_telling(run, pool, tensors, facts, seed)
        except CandidateError as error:
            if best is None or error.stage != "run":
                raise
            continue
        # The narrower range is the safer one, so a wider one has to be clearly better.
        if best is None or score > max(CLEARLY_BETTER * best_score, best_score):
            best, best_score = Choice(spread, tuple(chosen)), score
        if best_score >= TELLING_RESPONSE:
            break
    assert best
    return best


def noise_floor(
    run: Run,
    samples: Sequence[Sample],
    outputs: Sequence[Sample],
    tensors: Sequence[Tensor],
    facts: Facts,
    seed: int,
    dithers: int | None = None,
) -> dict[str, Noise]:
    is_costly = (facts.multiply_accumulates or 0) > POOL_OPERATIONS or len(samples) > LARGEST_POOL
    count = dithers or (FEWEST_DITHERS if is_costly else DITHERS)
    random = np.random.default_rng([seed, count])
    dithered = [[run([dither(s, tensors, random)])[0] for _ in range(count)] for s in samples]
    moves = [measure_moves(o, d, facts.selection) for o, d in zip(outputs, dithered, strict=True)]
    return as_noise(moves, len(samples))


def _most_telling(
    run: Run, pool: list[Sample], tensors: Sequence[Tensor], facts: Facts, seed: int
) -> tuple[list[int], float]:
    """The samples to keep, and the weakest of their responses, in 8-bit tolerances."""
    outputs = run(pool)
    usable = [index for index, output in enumerate(outputs) if _is_finite(output)]
    if len(usable) < min(2, len(pool)):
        return list(range(min(len(pool), KEPT_SAMPLES))), -1.0
    scales = {name: max(_magnitude(outputs[i], name) for i in usable) for name in outputs[0]}
    noise = noise_floor(run, pool, outputs, tensors, facts, seed, dithers=2)
    allowance = ALLOWANCES["int8"]

    def response(index: int, other: Sample) -> float:
        return max(
            _distance(outputs[index], other, name)
            / (allowance.fraction * (scale or 1) + allowance.noise * noise[name].largest[index])
            for name, scale in scales.items()
        )

    # One column for each kind of mishandling that changes these inputs at all.
    responses = np.array(
        [[response(i, other) for other in run(mishandlings(pool[i], tensors))] for i in usable]
    )
    chosen = list(dict.fromkeys(usable[row] for row in responses.argmax(axis=0))) or usable[:1]
    while len(chosen) < min(KEPT_SAMPLES, len(usable)):
        rest = [index for index in usable if index not in chosen]
        chosen.append(max(rest, key=lambda i: min(response(i, outputs[j]) for j in chosen)))
    variety = max(response(index, outputs[chosen[0]]) for index in chosen)
    return chosen, float(min([variety, *responses.max(axis=0)]))


def _is_finite(outputs: Sample) -> bool:
    return all(values.dtype == "O" or np.isfinite(values).all() for values in outputs.values())


def _magnitude(outputs: Sample, name: str) -> float:
    return 0.0 if outputs[name].dtype == "O" else float(np.abs(outputs[name]).max(initial=0))


def _distance(first: Sample, second: Sample, name: str) -> float:
    ours, theirs = first[name], second[name]
    if ours.dtype == "O" or ours.shape != theirs.shape:
        return float(not np.array_equal(ours, theirs))
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(ours - theirs), posinf=0).max(initial=0))
