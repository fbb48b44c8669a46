"""The estimator and the stopping rules, on seeded machines that break its assumptions."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import stdtrit

from edgegauge.engine.budget import budget_for, choose_policy
from edgegauge.engine.comparison import compare_groups, compare_pairs
from edgegauge.engine.gate import judge_latency
from edgegauge.engine.machine_load import note_shifts
from edgegauge.engine.series import series_for
from edgegauge.engine.summary import summarize_row
from edgegauge.engine.tokens.script import Prompts
from edgegauge.record.llm import LanguageResult
from edgegauge.record.schema import Generation, Row
from edgegauge.record.timing import Timing
from edgegauge.stats.paired import MAX_GROUPS, Estimate
from edgegauge.stats.ratio import with_intervals
from edgegauge.stats.settling import drift
from edgegauge.timing.measurement import Calls, Measurement
from edgegauge.timing.stopping import IsAnySlower, WhichIsFastest

TRIALS = 600
FLAT = [1.0] * 5


def side(costs=FLAT, *, noise=0.02, bias=0.01, hump=0.0, spikes=0.05, unlucky=0.0):
    """`hump` is the fraction of calls that take 1.6 times as long, `unlucky` that of processes."""
    return SimpleNamespace(**locals())


def generation(random, sides, index, rounds, slope=0.0):
    inputs = (index * rounds + np.arange(rounds)) % len(sides[0].costs)
    pace = random.normal(0, 0.1) + np.cumsum(random.normal(0, 0.01, rounds))
    pace += slope * (index + np.arange(rounds) / rounds)
    for each in sides:
        logs = pace + random.normal(0, each.bias) + random.normal(0, each.noise, rounds)
        logs += (random.random(rounds) < each.spikes) * random.exponential(0.3, rounds)
        logs += math.log(1.6) * (random.random(rounds) < each.hump)
        logs += 0.2 * (random.random() < each.unlucky)
        times = 1e7 * np.array(each.costs)[inputs] * np.exp(logs)
        yield Generation(
            index=index,
            load_ns=1,
            prepare_ns=1,
            first_ns=1,
            turns_ns=times.astype(int)[:, None].tolist(),
            rounds=list(range(rounds)),
            inputs=inputs.tolist(),
        )


def as_rows(measured, named):
    rows = []
    for number, generations in enumerate(measured):
        row = Row(id=str(number), model="m", target="t", runtime="r", candidate="c", named=named)
        summarize_row(row, list(generations))
        rows.append(row)
    return rows


def table(random, sides, generations=6, rounds=10, slope=0.0, named=True):
    measured = [generation(random, sides, n, rounds, slope) for n in range(generations)]
    rows = as_rows(zip(*map(list, measured), strict=True), named)
    compare_groups([rows], named=named)
    return rows


def scaled(costs, factor):
    return [factor * cost for cost in costs]


UNEVEN = [1, 9, 2, 30, 1]
CASES = {
    "plain": ([side(), side(scaled(FLAT, 1.02))], {}),
    "three generations": ([side(), side()], {"generations": 3}),
    "process bias above all": ([side(noise=0.005, bias=0.03), side(noise=0.005, bias=0.03)], {}),
    "unlucky processes": ([side(unlucky=0.1), side(unlucky=0.1)], {"generations": 12}),
    "cheaper on most inputs, costlier in all": ([side([3] * 5), side([2, 2, 2, 2, 12])], {}),
    "costlier on most inputs, cheaper in all": ([side(UNEVEN), side([2, 10, 3, 15, 2])], {}),
    "slightly slower on one input": ([side(), side([1, 1, 1, 1, 1.1])], {}),
    "equal in all, not on any": ([side([1, 2, 3, 4, 5]), side([5, 4, 3, 2, 1])], {}),
    "fewer rounds than inputs": ([side([3] * 5), side([6, 2, 6, 2, 6])], {"rounds": 3}),
    "each input once": ([side([3] * 24), side([6, 2, 3] * 8)], {"rounds": 4}),
    "two humps": ([side(hump=0.3), side(scaled(FLAT, 1.03), hump=0.3)], {}),
    "two even humps": ([side(hump=0.5), side(scaled(FLAT, 1.03), hump=0.5)], {}),
    "drift": ([side(UNEVEN), side(scaled(UNEVEN, 1.02))], {"slope": 0.15}),
    "unequal spreads": ([side(noise=0.005, bias=0.002), side(noise=0.1, bias=0.04)], {}),
    "more generations than groups": ([side(), side()], {"generations": 40, "rounds": 2}),
}


def assert_one_story(row, baseline):
    quotient = row.latency_ms.typical / baseline.latency_ms.typical
    assert quotient == pytest.approx(row.versus.ratio)
    assert row.versus.verdict != ("slower" if quotient <= 1 else "faster")
    assert row.latency_ms.low <= row.latency_ms.typical <= row.latency_ms.high


@pytest.mark.parametrize("case", CASES)
def test_the_interval_covers_the_ratio_of_total_times_and_agrees_with_the_times(case):
    (first, second), design = CASES[case]
    random, truth, covered = np.random.default_rng(1), sum(second.costs) / sum(first.costs), 0
    for _ in range(TRIALS):
        baseline, row = table(random, [first, second], **design)
        assert_one_story(row, baseline)
        covered += row.versus.low <= truth <= row.versus.high
    assert covered >= 0.93 * TRIALS


@pytest.mark.parametrize(
    "sides",
    [
        [side(bias=0.04)] * 6,
        [side(bias=bias, noise=2 * bias) for bias in (0.002, 0.01, 0.03, 0.08)],
        [side(bias=0.04)] * 3 + [side(scaled(FLAT, factor), bias=0.04) for factor in (1.5, 3, 9)],
    ],
    ids=["all tie", "unequal spreads", "three tie"],
)
@pytest.mark.parametrize("generations", [3, 6])
def test_a_table_rarely_separates_candidates_that_tie(sides, generations):
    random, alarms = np.random.default_rng(2), 0
    for _ in range(300):
        rows = table(random, sides, generations, rounds=5, named=False)
        (best,) = [row for row in rows if not row.versus]
        for row in (row for row in rows if row.versus):
            assert_one_story(row, best)
            assert row.versus.ratio >= 1
        tied = [row for row, each in zip(rows, sides, strict=True) if each.costs == FLAT]
        alarms += any(row.versus and row.versus.verdict == "slower" for row in tied)
    assert alarms <= 0.05 * 300


def test_generations_that_agree_by_luck_give_no_verdict_on_scattered_calls():
    def generations(factors):
        turns = [[round(1e8 * factor)] for factor in factors]
        shared = {"load_ns": 1, "prepare_ns": 1, "first_ns": 1, "turns_ns": turns}
        return [Generation(index=index, **shared) for index in range(4)]

    rows = as_rows([generations([1] * 5), generations([0.88, 0.95, 1.02, 1.09, 1.16])], named=True)
    compare_groups([rows], named=True)
    versus = rows[1].versus
    assert versus.ratio == pytest.approx(1.02, abs=0.005) and versus.low < 1


def normal_estimate(random, spread, generations):
    logs, deviations = random.normal(0, spread, generations), np.zeros(MAX_GROUPS)
    deviations[:generations] = (logs - logs.mean()) / math.sqrt(generations * (generations - 1))
    return Estimate(logs.mean(), deviations, generations)


@pytest.mark.parametrize("generations", [3, 4, 6, 12])
@pytest.mark.parametrize(
    "spreads",
    [[1] * 6, [1, 1, 30], [1] * 8 + [30], [1] * 4 + [30] * 4, [1, 3, 10, 30], [30, 1, 1, 1]],
    ids=str,
)
def test_pooled_intervals_hold_together_however_the_spreads_differ(spreads, generations):
    random, trials, misses = np.random.default_rng(4), 2000, 0
    for _ in range(trials):
        baseline, *others = (normal_estimate(random, 0.01 * each, generations) for each in spreads)
        found = with_intervals([each.over(baseline) for each in others])
        misses += any(not each.low <= 1 <= each.high for each in found)
    assert misses <= 0.05 * trials


def test_close_rivals_lend_each_other_degrees_of_freedom():
    random = np.random.default_rng(5)
    baseline, *others = (normal_estimate(random, 0.02, 4) for _ in range(7))
    estimates = [each.over(baseline) for each in others]
    widths = [math.log(each.high / each.ratio) for each in with_intervals(estimates)]
    of_three, of_six = (
        np.array([stdtrit(e.degrees_of_freedom, 1 - 0.025 / count) * e.error for e in estimates])
        for count in (3, 6)
    )
    assert max(widths) == pytest.approx(max(of_three))
    assert np.clip(widths, of_three, of_six) == pytest.approx(widths)


def test_clear_losers_do_not_widen_the_interval_between_close_rivals():
    rivals = [side(), side(scaled(FLAT, 1.1))]
    losers = [side(scaled(FLAT, factor)) for factor in (2, 4, 4, 9)]
    rows = table(np.random.default_rng(0), rivals + losers, generations=4, named=False)
    alone = as_rows([row.generations for row in rows[:2]], False)
    compare_groups([alone], named=alone[0].named)
    assert rows[1].versus.high == pytest.approx(alone[1].versus.high)


def test_a_gates_times_follow_its_ratio():
    old, new = table(np.random.default_rng(0), [side([3] * 5), side([2, 2, 2, 2, 12])], named=False)
    compare_pairs([(new, old)])
    assert new.latency_ms.median < old.latency_ms.median, "the typical call alone would mislead"
    assert new.versus.ratio == pytest.approx(4 / 3, rel=0.03) and new.versus.verdict == "slower"
    assert new.versus.estimator == "paired-rounds"
    assert_one_story(new, old)


def test_only_a_cost_that_depends_on_the_input_is_reported_as_one():
    random = np.random.default_rng(0)
    tables = [table(random, [side(noise=0.1), side([1, 1, 2, 1, 1])]) for _ in range(100)]
    assert sum(bool(flat.latency_ms.by_input) for flat, _ in tables) <= 2
    assert all(np.argmax(uneven.latency_ms.by_input) == 2 for _, uneven in tables)


def test_inputs_in_order_of_cost_are_no_drift():
    (row,) = table(np.random.default_rng(0), [side([1, 2, 3, 4, 5])], generations=12)
    assert drift(*zip(*((g.turns_ns, g.inputs) for g in row.generations), strict=True)) is None


def follow_policy(timing, measurements, named, play, question=None):
    """The real policy, on a simulated machine where a generation takes a second."""
    played, question = [], question or WhichIsFastest([measurements], named)
    budget = budget_for(timing, measurements, 0, None, question)
    policy, done = choose_policy(timing, budget, 0, measurements, question, played.__len__), 0
    while done < 1:
        live = [each for each in measurements if not each.is_dropped]
        for each, result in zip(live, play(live, len(played)), strict=True):
            each.generations.append(result)
        played.append(None)
        done = policy.end_generation(0)
    return policy


def resident(each, call=0.01, **calls):
    setup = SimpleNamespace(side=each, runtime=SimpleNamespace(is_resident=True, script=None))
    return Measurement(setup, Calls([], call, **calls))


@pytest.fixture
def adaptive():
    random = np.random.default_rng(3)

    def play(live, index):
        return generation(random, [each.setup.side for each in live], index, 5)

    def run(sides, timing, named=True):
        measurements = [resident(each) for each in sides]
        policy = follow_policy(timing, measurements, named, play)
        rows = as_rows([each.generations for each in measurements], named)
        compare_groups([rows], policy.alpha, named=named)
        return rows, policy.shortfall()

    return run


@pytest.mark.parametrize("timing", [Timing(time=6), Timing(until=0.05)], ids=["time", "until"])
def test_a_ranking_keeps_the_false_alarm_rate_over_all_its_phases(timing):
    random, prompts, alarms = np.random.default_rng(4), Prompts([128, 512], 8), 0
    phases = prompts.script().phases

    def play(live, index):
        # Each phase has a bias of its own in each process, and so its own chance of an alarm.
        for _ in live:
            logs = np.concatenate(
                [random.normal(random.normal(0, 0.03), 0.01, len(p.inputs)) for p in phases]
            )
            turns = [[round(1e7 * math.exp(log))] for log in logs]
            order = list(range(len(turns)))
            yield Generation(
                index=index,
                load_ns=1,
                prepare_ns=1,
                first_ns=1,
                turns_ns=turns,
                rounds=order,
                inputs=order,
            )

    for _ in range(200):
        pair = [resident(None, series=[*map(series_for, phases)]) for _ in range(2)]
        policy, rows = follow_policy(timing, pair, True, play), as_rows([[], []], True)
        for row, each in zip(rows, pair, strict=True):
            row.llm = LanguageResult(phases=prompts.script().phases)
            summarize_row(row, each.generations)
        compare_groups([rows], policy.alpha, named=True)
        alarms += any(each.versus.verdict in ("faster", "slower") for each in rows[1].llm.phases)
    assert alarms <= 0.05 * 200


@pytest.mark.parametrize("timing", [Timing(), Timing(until=0.03)], ids=["decision", "until"])
def test_stopping_on_the_evidence_keeps_the_coverage_and_the_false_alarm_rate(adaptive, timing):
    rows = [adaptive([side(bias=0.025)] * 2, timing)[0][1] for _ in range(300)]
    assert len({len(row.generations) for row in rows}) > 1
    assert np.mean([row.versus.low <= 1 <= row.versus.high for row in rows]) >= 0.93
    assert np.mean([row.versus.verdict in ("faster", "slower") for row in rows]) <= 0.05


def test_until_stops_when_the_interval_is_tight_or_says_that_it_is_not(adaptive):
    (_, row), shortfall = adaptive([side()] * 2, Timing(until=0.01))
    assert row.versus.high / row.versus.ratio <= 1.01 and len(row.generations) < 60
    assert not shortfall
    (_, row), shortfall = adaptive([side()] * 2, Timing(time=20, until=0.0001))
    assert len(row.generations) == 20 and "--until 0.01% was not reached" in shortfall


@pytest.mark.parametrize(("bias", "rows"), [(0.008, 2), (0.015, 2), (0.015, 3)])
def test_many_looks_for_a_decision_keep_the_false_alarm_rate(adaptive, monkeypatch, bias, rows):
    """The limit is raised, so that a run looks at its evidence up to 30 times."""
    monkeypatch.setattr("edgegauge.engine.budget.PAIRS_TO_DECIDE", 1500)
    tables = [adaptive([side(bias=bias)] * rows, Timing(), named=False)[0] for _ in range(150)]
    alarms = [any(r.versus and r.versus.verdict == "slower" for r in table) for table in tables]
    assert np.mean(alarms) <= 0.05 and max(len(table[0].generations) for table in tables) > 12


def test_by_default_it_ends_with_the_decision_and_only_contenders_play_on(adaptive):
    def run(*factors, bias=0.003, timing=Timing()):  # noqa: B008
        sides = [side(scaled(FLAT, each), bias=bias, noise=0.005, spikes=0) for each in factors]
        rows, shortfall = adaptive(sides, timing, named=False)
        return [len(row.generations) for row in rows], rows, shortfall

    counts, rows, shortfall = run(1, 1.2, 1.6, 9)
    assert (counts, shortfall) == ([4, 4, 3, 3], None) and rows[1].versus.high < 1.2 * 1.025
    assert all(
        row.versus.low < true < row.versus.high
        for row, true in zip(rows[2:], (1.6, 9), strict=True)
    )
    counts, rows, _ = run(1, 1.04, 1.6, bias=0.015)
    assert counts[0] == counts[1] > 4 >= counts[2] and rows[1].versus.verdict == "slower"
    counts, rows, shortfall = run(1, 1)
    assert counts[0] < 8 and {row.versus and row.versus.verdict for row in rows} == {None, "same"}
    counts, _, shortfall = run(1, 1, bias=0.1)
    assert counts[0] >= 9 and "ran out before the answer was plain" in shortfall
    assert run(1, 1.2, 1.6, timing=Timing(time=12))[0] == [12, 12, 12]


def test_a_gate_finds_a_small_slowdown_and_spares_an_equal_model():
    random = np.random.default_rng(6)

    def fails(factor):
        pair = [resident(side(scaled(FLAT, each), noise=0.05), call=0.09) for each in (1, factor)]

        def play(live, index):
            return generation(random, [each.setup.side for each in live], index, 5)

        policy = follow_policy(Timing(), pair, True, play, IsAnySlower([pair[::-1]], 0.03))
        old, new = as_rows([each.generations for each in pair], True)
        compare_pairs([(new, old)], policy.alpha)
        return judge_latency(new.versus, 0.03).verdict == "fail"

    assert sum(fails(1.05) for _ in range(60)) >= 0.9 * 60
    assert sum(fails(1.0) for _ in range(60)) <= 0.05 * 60


@pytest.mark.parametrize(("sensitivity", "least", "most"), [(1.0, 0, 2), (1.5, 45, 50)])
def test_a_ratio_that_moves_with_the_load_is_noticed(sensitivity, least, most):
    """Another guest is busy in some generations, and one side may suffer more from it."""
    random, noticed = np.random.default_rng(7), 0
    for _ in range(50):
        measured = []
        for index in range(8):
            load = 1.4 if index % 4 > 1 else 1
            sides = [side(scaled(UNEVEN, load)), side(scaled(UNEVEN, 1.2 * load**sensitivity))]
            measured.append([*generation(random, sides, index, 15)])
        rows = as_rows(zip(*measured, strict=True), named=True)
        compare_groups([rows], named=True)
        note_shifts(rows)
        noticed += any("moves with the machine's load" in note for note in rows[1].notes)
    assert least <= noticed <= most


def test_a_clear_loser_leaves_early_and_keeps_a_true_ratio(adaptive):
    sides = [side(scaled(FLAT, factor)) for factor in (8, 1, 3, 1.5, 5)]
    rows, _ = adaptive(sides, Timing(time=20))
    assert [len(row.generations) < 6 for row in rows] == [False, False, True, False, True]
    assert rows[4].versus.low < 5 / 8 < rows[4].versus.high
    for row in rows[1:]:
        assert_one_story(row, rows[0])


def test_disturbed_generations_do_not_spoil_the_calm_ones():
    random, errors = np.random.default_rng(3), []
    calm, disturbed = side(noise=0.003, bias=0.002), side(noise=0.1, bias=0.002, hump=0.5)
    for _ in range(100):
        measured = [generation(random, [disturbed if n % 2 else calm] * 2, n, 10) for n in range(8)]
        rows = as_rows(zip(*map(list, measured), strict=True), named=True)
        compare_groups([rows], named=True)
        errors.append(math.log(rows[1].versus.ratio))
    assert np.sqrt(np.mean(np.square(errors))) < 0.008
