"""The one estimator of a ratio: the time for the whole set of inputs, from pairs of turns.

Each input gets a robust centre of its pairs' log ratios. Trimming is sound only there, where all
pairs did the same work. The inputs' times are then added up, so a costly input weighs more. The
error comes from leaving out one generation at a time (Tukey's jackknife), since the calls of one
process share its bias.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgegauge.stats.latency import Turns, median_call, steady

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Pairs further from the centre than this many standard deviations count less and less. It is low,
# because interference leaves a narrow peak with long tails.
PAIR_LIMIT = 0.25
# The limit is no less than this many deviations of the generations. They are few, and trimming
# them as hard makes the interval too narrow.
GENERATION_LIMIT = 2.5
# A generation that scatters this many times as much as the calm ones says nothing of that.
MAX_SCATTER = 4
# Trimming makes the error less certain, as Yuen's test allows for. With all the degrees of freedom,
# simulated intervals missed the truth in up to 7.4% of trials.
KEPT_DEGREES = 0.8
MAD_TO_DEVIATION = 1.4826
MAX_ITERATIONS, CONVERGED = 60, 2e-6
# Further generations share these groups, which bounds the jackknife's cost. It is odd, so that a
# group has generations from both of two alternating cores.
MAX_GROUPS = 31
# With fewer generations than this, a second jackknife leaves out this many sets of rounds in turn.
ROUND_SETS = 11


@dataclass(frozen=True)
class Samples:
    # Generation index: its turns.
    generations: Mapping[int, Turns]
    # For each turn. Where they are missing, the turns are rounds 0, 1, ... on one input.
    rounds: Mapping[int, Sequence[int]] = field(default_factory=dict)
    inputs: Mapping[int, Sequence[int]] = field(default_factory=dict)
    # A program runs by itself, and may print nothing but the mean of its calls.
    took_turns: bool = True
    means_only: bool = False

    def turns(self) -> Iterator[tuple[int, int, int, list[int]]]:
        """Each with its generation, round and input."""
        for index, turns in self.generations.items():
            rounds = self.rounds.get(index) or range(len(turns))
            inputs = self.inputs.get(index) or [0] * len(turns)
            for number, sample, turn in zip(rounds, inputs, turns, strict=False):
                yield index, number, sample, steady([turn])

    @cached_property
    def by_round(self) -> dict[tuple[int, int, int], float]:
        return {(index, n, sample): median_call(calls) for index, n, sample, calls in self.turns()}

    def by_process(self, centre: Callable[[list[int]], float]) -> dict[tuple[int, int, int], float]:
        pooled: dict[tuple[int, int, int], list[int]] = {}
        for index, _, sample, calls in self.turns():
            pooled.setdefault((index, 0, sample), []).extend(calls)
        return {key: centre(calls) for key, calls in pooled.items()}


class Estimate(NamedTuple):
    """A log ratio. Two against one baseline can be subtracted, with the right error."""

    log: float
    # For each group of generations: its part of the standard error.
    deviations: Floats
    groups: int
    # The same for each set of rounds. A few generations can agree by luck more closely than the
    # scatter of their calls allows, so this gives the least that the error can be.
    round_deviations: Floats = np.zeros(ROUND_SETS)

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.deviations))

    @property
    def least_error(self) -> float:
        return float(np.linalg.norm(self.round_deviations))

    @property
    def degrees_of_freedom(self) -> float:
        return KEPT_DEGREES * (self.groups - 1)

    def over(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.log - other.log,
            self.deviations - other.deviations,
            min(self.groups, other.groups),
            self.round_deviations - other.round_deviations,
        )


# A baseline against itself.
EQUAL = Estimate(0.0, np.zeros(MAX_GROUPS), MAX_GROUPS)


def estimate(samples: Samples, baseline: Samples, only: int | None = None) -> Estimate | None:
    """None if they have no pair of turns. With `only`, from the generation of that index."""
    if samples.took_turns and baseline.took_turns:
        ours, theirs = samples.by_round, baseline.by_round
    else:
        centre = fmean if samples.means_only or baseline.means_only else median_call
        ours, theirs = samples.by_process(centre), baseline.by_process(centre)
    keys = [key for key in ours if key in theirs and only in (None, key[0])]
    if not keys:
        return None
    base = np.log([theirs[key] for key in keys])
    ratios = np.log([ours[key] for key in keys]) - base
    groups = np.array([key[0] % MAX_GROUPS for key in keys])
    inputs = np.unique([key[2] for key in keys], return_inverse=True)[1]
    count = len(np.unique(groups))
    # Each generation starts at another set, or short ones would all fall into the first few.
    sets = np.array(
        [(4 * key[0] + key[1]) % ROUND_SETS if count < ROUND_SETS else 0 for key in keys]
    )
    without_group, without_set = _leaving_out(groups), _leaving_out(sets)
    subsets = np.vstack([np.ones(len(keys), bool), without_group, without_set])
    costs, by_input = (np.exp(_centres(each, inputs, groups, subsets)) for each in (base, ratios))
    logs = np.log(np.nansum(costs * by_input, axis=1) / np.nansum(costs, axis=1))
    by_group, by_set = np.split(logs[1:], [len(without_group)])
    return Estimate(
        float(logs[0]),
        _jackknife(by_group, groups, MAX_GROUPS),
        count,
        _jackknife(by_set, sets, ROUND_SETS),
    )


def _leaving_out(labels: Integers) -> NDArray[np.bool_]:
    """For each label, the pairs that do not have it. Nothing if all have the same."""
    present = np.unique(labels)
    subsets: NDArray[np.bool_] = labels != (present if len(present) > 1 else present[:0])[:, None]
    return subsets


def _jackknife(logs: Floats, labels: Integers, size: int) -> Floats:
    """Each label's part of the standard error, from the estimates that lack one label each."""
    deviations = np.zeros(size)
    if count := len(logs):
        deviations[np.unique(labels)] = (logs - logs.mean()) * math.sqrt((count - 1) / count)
    return deviations


def _centres(
    values: Floats, inputs: Integers, groups: Integers, subsets: NDArray[np.bool_]
) -> Floats:
    """For each subset and input, the pseudo-Huber centre; NaN where the subset lacks the input.

    Unlike a median it moves smoothly with the data, which the jackknife needs.
    """
    count = int(inputs.max()) + 1
    medians = np.array([np.median(values[inputs == each]) for each in range(count)])
    residuals = values - medians[inputs]
    biases = _biases(residuals, groups)
    limit = max(PAIR_LIMIT * _deviation(residuals), GENERATION_LIMIT * _deviation(biases), 1e-9)
    rows, columns = np.nonzero(subsets)
    cells, chosen, size = rows * count + inputs[columns], values[columns], len(subsets) * count
    weights, centres = np.ones(len(chosen)), np.zeros(size)
    for _ in range(MAX_ITERATIONS):
        sums, before = np.bincount(cells, weights, size), centres
        centres = np.bincount(cells, weights * chosen, size) / np.where(sums > 0, sums, 1)
        if np.abs(centres - before).max() < CONVERGED:
            break
        weights = 1 / np.hypot(1, (chosen - centres[cells]) / limit)
    return np.where(sums > 0, centres, np.nan).reshape(len(subsets), count)


def _biases(residuals: Floats, groups: Integers) -> Floats:
    """Of the calm generations. In a disturbed one the median can land on either of two humps."""
    quartiles = [np.percentile(residuals[groups == g], (25, 50, 75)) for g in np.unique(groups)]
    low, middle, high = np.transpose(quartiles)
    scatter = high - low
    calm: Floats = middle[scatter <= MAX_SCATTER * np.quantile(scatter, 0.25, method="higher")]
    return calm


def _deviation(residuals: Floats) -> float:
    # The middle one of an odd count is at 0, which says nothing of the spread.
    distances = np.abs(residuals[residuals != 0])
    return MAD_TO_DEVIATION * float(np.median(distances)) if distances.size else 0.0
