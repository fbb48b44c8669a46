"""Chooses generated inputs that the model's outputs respond to.

A saturated classifier gives the same answer whatever is done to its input, and would let any fault
pass. So a quick runtime tries a pool of inputs, each also perturbed, and keeps the sensitive ones.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.check.coverage import ClassCoverage
from edgegauge.check.effort import FULL, Effort
from edgegauge.check.noise import Noise, as_noise, sample_moves
from edgegauge.check.parts import Part, find_parts, split
from edgegauge.check.probe import Probe, comparable
from edgegauge.check.reductions import Deviation, all_finite, chunks, largest_finite
from edgegauge.check.spool import Spool, mapped, pick
from edgegauge.check.tolerance import TOLERANCES
from edgegauge.data.branches import MAX_BRANCHES, Branch
from edgegauge.data.generate import Spread, generate
from edgegauge.data.perturb import perturbations
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.runners.failure import CandidateError
from edgegauge.worker.tensors import Array, Sample

KEPT_SAMPLES = FULL.samples
# The pool's size comes from the graph and not from the clock, so that a seed gives a small model
# the same inputs on every machine.
POOL_OPERATIONS = 2e9
OPERATIONS_PER_INPUT_VALUE = 1000
MAX_POOL = 32
# A range of values will do when each perturbation moves some output by this many tolerances.
SENSITIVE_RESPONSE = 3.0
CLEARLY_BETTER = 1.5
DITHERS, MIN_DITHERS, SEARCH_DITHERS = 8, 3, 2


class Choice(NamedTuple):
    spread: Spread
    # Which of the samples that the seed gives.
    picks: tuple[int, ...]

    def samples(self, tensors: Sequence[Tensor], seed: int) -> list[Sample]:
        randoms = (np.random.default_rng([seed, 0, number]) for number in self.picks)
        return [generate(tensors, self.spread, random) for random in randoms]


def pool_size(facts: Facts, tensors: Sequence[Tensor]) -> int:
    values = sum(math.prod(shape_of(tensor)) for tensor in tensors)
    cost = max(facts.multiply_accumulates or 10 * (facts.parameters or 0), 1)
    affordable = POOL_OPERATIONS // max(cost, OPERATIONS_PER_INPUT_VALUE * values)
    fitting = limits.SAMPLE_SET_BYTES // max(1, 4 * values)
    return int(max(2, min(max(affordable, KEPT_SAMPLES), MAX_POOL, fitting)))


def plain_choice(spread: Spread, facts: Facts, tensors: Sequence[Tensor]) -> Choice:
    return Choice(spread, tuple(range(min(pool_size(facts, tensors), KEPT_SAMPLES))))


class Selection(NamedTuple):
    choice: Choice
    samples: list[Sample]
    # Where the noise floor is rough, only the first few samples may have been run.
    outputs: Sequence[Sample]
    parts: list[Part]
    noise: dict[str, Noise]
    # Whether the noise floor rests on a single dither of each sample.
    is_rough: bool


class Runner:
    """Gives the outputs that count, for one sample at a time."""

    def __init__(self, probe: Probe, names: Sequence[str] | None = None) -> None:
        self._probe, self._names, self._spool = probe, names, Spool()
        self._kept: list[tuple[Sample, Callable[[], Sample]]] = []
        # The most that a call has given, whether it counts or not.
        self.output_bytes = 0

    def __call__(self, sample: Sample) -> Sample:
        return comparable(self.stored(sample), self._probe.setup)

    def stored(self, sample: Sample) -> Sample:
        for kept, read in self._kept:
            if kept is sample:
                return read()
        outputs = self._probe.stored_outputs(sample)
        self.output_bytes = max(self.output_bytes, sum(each.nbytes for each in outputs.values()))
        return outputs if self._names is None else {name: outputs[name] for name in self._names}

    def keep(self, sample: Sample) -> None:
        """Runs it now, and not again when it is asked for."""
        self._kept.append((sample, self._spool.put(self.stored(sample))))


class Search:
    def __init__(
        self, run: Callable[[Sample], Sample], tensors: Sequence[Tensor], facts: Facts, seed: int
    ) -> None:
        self._run, self._tensors, self._facts, self._seed = run, tensors, facts, seed

    def take(self, choice: Choice, samples: list[Sample], rough: int | None) -> Selection:
        """With no search. If `rough`, only that many samples are run, and each is dithered once."""
        outputs = Spool().put_all(map(self._run, samples[:rough]))
        parts = find_parts(self._facts, outputs)
        return self._with_noise(Selection(choice, samples, outputs, parts, {}, bool(rough)))

    def choose(self, spreads: Sequence[Spread], first: list[Sample], effort: Effort) -> Selection:
        """`first` are the first samples of the first spread.

        Raises CandidateError if the model refuses the values of that spread.
        """
        is_rough = effort.rough_noise_samples is not None
        size = len(first) if is_rough else pool_size(self._facts, self._tensors)
        best, best_score = None, -math.inf
        for spread in spreads:
            known = first if spread is spreads[0] else []
            rest = Choice(spread, tuple(range(len(known), size)))
            pool = [*known, *rest.samples(self._tensors, self._seed)]
            try:
                found, score = self._most_sensitive(spread, pool, is_rough=is_rough)
            except CandidateError as error:
                if best is None or error.stage != "run":
                    raise
                continue
            # The narrower range is the safer one, so a wider one has to be clearly better.
            if best is None or score > max(CLEARLY_BETTER * best_score, best_score):
                best, best_score = found, score
            if best_score >= SENSITIVE_RESPONSE:
                break
        assert best
        return best if best.noise else self._with_noise(best)

    def add_branches(
        self, found: Selection, branches: Sequence[Branch]
    ) -> tuple[Selection, list[Branch]]:
        """Appends a sample for each branch that the model accepts, and returns those branches."""
        taken, samples, noise = [], list(found.samples), found.noise
        for branch in branches[:MAX_BRANCHES]:
            sample = branch.of(samples[0])
            try:
                own = self.full_noise([sample], [self._run(sample)], found.parts, MIN_DITHERS)
            except CandidateError as error:
                if error.stage != "run":
                    raise
                continue
            taken.append(branch)
            samples.append(sample)
            noise = {
                name: Noise((*largest, *own[name].largest), max(rms, own[name].rms))
                for name, (largest, rms) in noise.items()
            }
        return found._replace(samples=samples, noise=noise), taken

    def full_noise(
        self,
        samples: Sequence[Sample],
        outputs: Sequence[Sample],
        parts: Sequence[Part],
        dithers: int | None = None,
    ) -> dict[str, Noise]:
        operations = self._facts.multiply_accumulates or 0
        is_costly = operations > POOL_OPERATIONS or len(samples) > MAX_POOL
        count = dithers or (MIN_DITHERS if is_costly else DITHERS)
        return as_noise(self._moves(samples, outputs, parts, count), len(samples))

    def _with_noise(self, found: Selection) -> Selection:
        dithers = 1 if found.is_rough else None
        try:
            noise = self.full_noise(found.samples, found.outputs, found.parts, dithers)
        except CandidateError as error:
            # The model may refuse a dithered input. The fixed allowances then serve alone.
            if error.stage != "run":
                raise
            return found._replace(is_rough=False)
        return found._replace(noise=noise)

    def _moves(
        self,
        samples: Sequence[Sample],
        outputs: Sequence[Sample],
        parts: Sequence[Part],
        dithers: int,
    ) -> list[dict[str, Deviation]]:
        random = np.random.default_rng([self._seed, dithers])
        model = self._run, self._facts, self._tensors, parts
        return [
            sample_moves(*model, samples[index], outputs[index], dithers, random)
            for index in range(len(outputs))
        ]

    def _most_sensitive(
        self, spread: Spread, pool: list[Sample], *, is_rough: bool
    ) -> tuple[Selection, float]:
        """The samples to keep, and the weakest of their responses, in 8-bit tolerances."""
        outputs = Spool().put_all(map(self._run, pool))
        parts = find_parts(self._facts, outputs)
        pieces = mapped(lambda sample: split(parts, sample), outputs)

        def selection(chosen: Sequence[int], noise: dict[str, Noise]) -> Selection:
            choice, samples = Choice(spread, tuple(chosen)), [pool[index] for index in chosen]
            return Selection(choice, samples, pick(outputs, chosen), parts, noise, is_rough)

        sizes = list(map(_magnitudes, pieces))
        usable = [index for index, size in enumerate(sizes) if size is not None]
        if len(usable) < min(2, len(pool)):
            return selection(range(min(len(pool), KEPT_SAMPLES)), {}), -1.0
        finite = [size for size in sizes if size is not None]
        scales = {name: max(size[name] for size in finite) for name in finite[0]}
        moves = self._moves(pool, outputs, parts, 1 if is_rough else SEARCH_DITHERS)
        allowance = TOLERANCES["int8"]

        def response(index: int, other: Sample) -> float:
            ours, theirs, noise = pieces[index], split(parts, other), moves[index]
            return max(
                _distance(ours[name], theirs[name])
                / (allowance.fraction * (scale or 1) + allowance.noise * noise[name].largest)
                for name, scale in scales.items()
            )

        classes = ClassCoverage(self._facts, outputs)
        # One column for each kind of perturbation that changes these inputs at all.
        rows = (
            [response(index, self._run(each)) for each in perturbations(pool[index], self._tensors)]
            for index in usable
        )
        if is_rough:
            # Every usable sample is kept, so the rest need not be tried once one responds.
            responses, chosen = np.array([*_until_sensitive(rows)]), usable
        else:
            responses = np.array([*rows])
            chosen = list(dict.fromkeys(usable[row] for row in responses.argmax(axis=0)))
            # Each part is judged by itself, and best where it is strongest.
            strongest = (usable[int(np.argmax([size[n] for size in finite]))] for n in scales)
            chosen = list(dict.fromkeys([*chosen, *strongest]))[:KEPT_SAMPLES]
            chosen = classes.extended(chosen, usable, KEPT_SAMPLES)
        while len(chosen) < min(KEPT_SAMPLES, len(usable)):
            rest = [index for index in usable if index not in chosen]
            chosen.append(max(rest, key=lambda i: min(response(i, outputs[j]) for j in chosen)))
        variety = max(response(index, outputs[chosen[0]]) for index in chosen[1:] or chosen)
        noise = as_noise([moves[index] for index in chosen], len(chosen)) if is_rough else {}
        weakest = float(min([variety, *responses.max(axis=0)]))
        covered = classes.fraction(chosen)
        score = weakest if covered == 1 else covered * min(weakest, SENSITIVE_RESPONSE)
        return selection(chosen, noise), score


def _until_sensitive(rows: Iterable[list[float]]) -> Iterator[list[float]]:
    seen = []
    for row in rows:
        yield row
        seen.append(row)
        if (np.max(seen, axis=0) >= SENSITIVE_RESPONSE).all():
            return


def _magnitudes(outputs: Sample) -> dict[str, float] | None:
    """None if any value is not finite."""
    if not all(map(all_finite, outputs.values())):
        return None
    return {name: largest_finite(values) for name, values in outputs.items()}


def _distance(ours: Array, theirs: Array) -> float:
    if ours.dtype == "O" or ours.shape != theirs.shape:
        return float(not np.array_equal(ours, theirs))
    with np.errstate(all="ignore"):
        return max(largest_finite(first - second) for first, second in chunks(ours, theirs))
