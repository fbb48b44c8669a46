"""Seeded simulations of a noisy machine, and samples recorded on a real one."""

import json
import math

import numpy as np
import pytest
from support import FIXTURES

from edgegauge.stats import ratio
from edgegauge.stats.latency import summarize
from edgegauge.stats.paired import Samples
from edgegauge.stats.settling import drift, has_settled

TRIALS = 300
RECORDED = json.loads((FIXTURES / "identical_pairs.json").read_text())


def simulate(random, costs, generations=8, rounds=8, bias=0.007, wander=0.05, slope=0.0):
    """Each process has a bias for life, the machine's pace wanders, and some calls are hit hard."""
    result = [{} for _ in costs]
    for index in range(generations):
        pace = random.normal(0, wander) + np.cumsum(random.normal(0, wander / 5, rounds))
        pace += slope * np.linspace(0, 1, rounds)
        for samples, cost in zip(result, costs, strict=True):
            logs = pace[:, None] + random.normal(0, bias) + random.normal(0, 0.01, (rounds, 4))
            times = 1e6 * cost * np.exp(logs) * np.where(random.random(logs.shape) < 0.03, 5, 1)
            samples[index] = times.astype(int).tolist()
    return [Samples(samples) for samples in result]


def trials(costs, count=TRIALS, **machine):
    random = np.random.default_rng(7)
    return [simulate(random, costs, **machine) for _ in range(count)]


def share(outcomes):
    return float(np.mean(list(outcomes)))


@pytest.mark.parametrize("generations", [2, 4, 7, 12])
def test_the_interval_of_a_ratio_covers_the_truth(generations):
    # With fewer trials, chance alone would reach the bounds.
    pairs = trials([1.2, 1], 900, generations=generations)
    found = [ratio.compare(a, b) for a, b in pairs]
    assert 0.92 <= share(r.low <= 1.2 <= r.high for r in found) <= 0.985


def test_the_interval_of_a_median_covers_the_truth():
    found = [summarize(list(samples.generations.values())) for (samples,) in trials([1])]
    assert share(s.low <= 1e6 <= s.high for s in found) >= 0.93


@pytest.mark.parametrize("bias", [0.007, 0.05])
def test_identical_candidates_rarely_get_a_verdict(bias):
    found = [ratio.compare(a, b).verdict for a, b in trials([1, 1], bias=bias)]
    assert share(verdict in ("faster", "slower") for verdict in found) <= 0.07


def test_many_candidates_do_not_raise_the_false_alarm_rate():
    def has_alarm(candidates):
        return any(r and r.verdict == "slower" for r in ratio.rank(candidates, None).ratios)

    assert share(map(has_alarm, trials([1] * 8, bias=0.05, generations=5, rounds=2))) <= 0.07


def test_a_difference_of_three_percent_is_found_through_heavy_drift():
    found = [ratio.compare(a, b) for a, b in trials([1.03, 1], wander=0.3)]
    assert share(r.verdict == "slower" for r in found) >= 0.95
    assert np.mean([r.ratio for r in found]) == pytest.approx(1.03, abs=0.002)


@pytest.mark.parametrize(
    ("cost", "bias", "verdict"),
    [(1.005, 0.0005, "same"), (0.9, 0.005, "faster"), (1.1, 0.005, "slower"), (1, 0.2, "unclear")],
)
def test_verdicts(cost, bias, verdict):
    assert (
        ratio.compare(*simulate(np.random.default_rng(0), [cost, 1], bias=bias)).verdict == verdict
    )


def test_one_unlucky_generation_does_not_move_the_ratio():
    ours, theirs = simulate(np.random.default_rng(0), [1, 1], generations=10, bias=0.002)
    ours.generations[3] = (1.4 * np.array(ours.generations[3])).astype(int).tolist()
    assert ratio.compare(ours, theirs).verdict == "same"


def test_a_pool_of_threads_is_judged_by_its_typical_call_not_its_luckiest():
    jittery = Samples({n: [[100, 200, 200 + n]] for n in range(4)})
    even = Samples({n: [[150, 150, 150]] for n in range(4)})
    assert ratio.compare(jittery, even).verdict == "slower"


def test_one_generation_gives_no_interval_and_no_verdict():
    ours, theirs = simulate(np.random.default_rng(0), [2, 1], generations=1)
    assert ratio.compare(ours, theirs)[1:] == (None, None, "unclear")
    assert summarize([ours.generations[0]]).low is None


@pytest.mark.parametrize(
    ("calls", "p90", "p99"), [(63, 0, 0), (64, 1, 0), (661, 1, 0), (662, 1, 1)]
)
def test_a_percentile_needs_enough_samples(calls, p90, p99):
    summary = summarize([[list(range(1, calls + 1))]])
    assert (summary.p90 is not None, summary.p99 is not None) == (p90, p99)


@pytest.mark.parametrize(("slope", "least", "most"), [(0, 0, 0.03), (0.3, 0.9, 1), (-0.3, 0.9, 1)])
def test_drift_within_a_process_is_reported_only_where_there_is_some(slope, least, most):
    found = [drift(list(samples.generations.values())) for (samples,) in trials([1], slope=slope)]
    assert least <= share(change is not None for change in found) <= most
    assert all((change > 1) == (slope > 0) for change in found if change and slope)


@pytest.mark.parametrize(
    ("paces", "settles_at"),
    [
        ([100, 100, 100], 3),
        ([300, 300, 100, 100, 100], 5),
        ([400, 200, 130, 105, 101, 100, 100], 7),
        ([110, 108, 106, 104, 102, 100, 100], 7),
    ],
    ids=["flat", "step", "decay", "slow slide"],
)
def test_warm_up_ends_when_the_pace_has_levelled(paces, settles_at):
    bursts = [[pace] * 3 for pace in paces]
    assert next(n for n in range(1, 99) if has_settled(bursts[:n])) == settles_at


def test_a_worker_at_its_predecessors_pace_is_warm():
    assert has_settled([[102]], known_latency=100) and not has_settled([[150]], known_latency=100)


def recorded_pairs(slowdown=1.0):
    for ours, theirs in RECORDED:
        slowed = [[[round(slowdown * time) for time in turn] for turn in turns] for turns in ours]
        yield ratio.compare(*(Samples(dict(enumerate(s))) for s in (slowed, theirs)))


def test_recorded_identical_pairs_are_covered_and_raise_no_alarm():
    found = list(recorded_pairs())
    assert len(found) >= 20
    assert share(r.low <= 1 <= r.high for r in found) >= 0.95
    assert share(r.verdict in ("faster", "slower") for r in found) <= 0.05
    assert math.sqrt(share(math.log(r.ratio) ** 2 for r in found)) < 0.01


def test_a_slowdown_planted_in_recorded_pairs_is_found():
    assert share(r.verdict == "slower" for r in recorded_pairs(1.03)) >= 0.9


def test_a_row_far_behind_is_slower_before_its_interval_is_of_use():
    for candidates in trials([1, 1, 1, 1, 1, 1, 500], 50, generations=2, bias=0.2):
        *equals, far = ratio.rank(candidates, 0).ratios[1:]
        assert far.verdict == "slower" and (far.low is None or far.low > 1)
        assert all(each.low for each in equals)
