"""The scheduler against a fake clock and fake workers."""

import statistics
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest

from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import KeptWorker, Played
from edgegauge.runtimes.setup import Setup
from edgegauge.stats.latency import steady
from edgegauge.timing.measurement import Calls, Measurement
from edgegauge.timing.policies import ByCount, ByTime
from edgegauge.timing.rounds import RoundPlanner
from edgegauge.timing.scheduler import Plan, Scheduler
from edgegauge.worker.adapter import Backend

START_SECONDS = 0.05


class FakeSetup(SimpleNamespace):
    cores_in = Setup.cores_in


class FakeWorker:
    def __init__(self, pool):
        self.pool, self.calls = pool, 0

    def set_samples(self, samples):
        pass

    def load(self, setup, cores):
        self.setup = setup
        self.pool.resident.add(self)
        self.pool.loaded.append(setup.name)
        self.pool.most_resident = max(self.pool.most_resident, len(self.pool.resident))
        return SimpleNamespace(
            cores=cores, load_ns=1, prepare_ns=1, first_ns=1, call_ns=self.time_calls(0, 1, 0)[0]
        )

    def time_calls(self, sample, calls, call_seconds):
        weight = self.setup.weights[sample]
        times = [weight * self.setup.cost(self.calls + number) for number in range(calls)]
        self.calls += calls
        self.pool.now += sum(times)
        return [round(1e9 * time) for time in times]

    time_copies = time_calls


class FakePool:
    interrupt_at = None

    def __init__(self):
        self.now, self.resident, self.most_resident, self.rounds = 0.0, set(), 0, []
        self.loaded = []

    def prestart(self, runtimes, ahead):
        pass

    def acquire(self, runtime):
        self.now += START_SECONDS
        return FakeWorker(self)

    def play(self, turns, cores):
        self.rounds.append(turns)
        if len(self.rounds) == self.interrupt_at:
            raise KeyboardInterrupt
        return [Played(t.worker.time_calls(t.sample, t.calls, 0), 1, 1) for t in turns], {}

    def stop(self, workers):
        self.resident -= set(workers)


def measurement(
    name,
    cost=lambda call: 0.0005,
    device="cpu",
    recheck=lambda worker, sample: None,
    weights=(1, 1, 1),
):
    backend = Backend("", "", device)
    setup = FakeSetup(
        name=name,
        runtime=SimpleNamespace(is_resident=True, script=None),
        backend=backend,
        cost=cost,
        weights=weights,
        cores=(),
        uses_one_core=device == "cpu",
    )
    return Measurement(setup, Calls([{}] * len(weights), cost(0), recheck))


def after_the_check(measurements, calls=4):
    """A pool in which each has the worker that checked it."""
    pool = FakePool()
    for each in measurements:
        worker = pool.acquire(None)
        each.kept = KeptWorker(worker, each.setup, worker.load(each.setup, []), START_SECONDS)
        worker.cpu_times_ns = worker.time_calls(0, calls, 0)
    return pool


def generations(measurements, pool, seconds=3, runs=None, **options):
    def clock():
        return pool.now

    def taken(*keys):
        return {key: options.pop(key) for key in keys if key in options}

    limits, callbacks = taken("fewest_generations", "max_runs"), taken("report", "busy_seconds")
    policy = ByCount(runs) if runs else ByTime(seconds, measurements, clock, **limits)
    planner = RoundPlanner(len(measurements[0].calls.samples))
    scheduler = Scheduler(pool, policy, planner, Plan(**options), clock, **callbacks)
    return scheduler.generations(measurements)


def measure(measurements, pool=None, **options):
    pool = pool or FakePool()
    list(generations(measurements, pool, **options))
    assert not pool.resident
    return pool


def test_it_keeps_to_the_budget_with_many_generations():
    pair = [measurement("a"), measurement("b")]
    assert 2.5 < measure(pair).now <= 3.05
    assert len(pair[0].generations) == len(pair[1].generations) >= 10


def test_every_round_has_each_worker_once_in_shuffled_order_on_one_input():
    pool = measure([measurement(name) for name in "abc"])
    rounds = [turns[n : n + 3] for turns in pool.rounds for n in range(0, len(turns), 3)]
    orders = Counter("".join(turn.worker.setup.name for turn in turns) for turns in rounds)
    assert set(orders) == {"abc", "acb", "bac", "bca", "cab", "cba"}
    assert all(len({turn.sample for turn in turns}) == 1 for turns in rounds)
    assert {turns[0].sample for turns in rounds} == {0, 1, 2}


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_no_worker_follows_itself_and_finds_its_caches_warm(names):
    pool = measure([measurement(name, lambda call: 0.05) for name in names], seconds=20)
    workers = [turn.worker for turns in pool.rounds for turn in turns]
    assert len(workers) > 100 and all(a is not b for a, b in pairwise(workers))


def test_a_call_of_some_milliseconds_has_a_lead_in_and_close_rivals_have_the_same():
    field = [measurement(n, lambda call, ms=ms: ms / 1000) for n, ms in enumerate((4, 39, 41))]
    measure(field[:1])
    measure(field[1:])
    for each in field:
        assert {len(calls) for g in each.generations for calls in g.lead_ins_ns} == {1}
        assert {len(calls) for g in each.generations for calls in g.turns_ns} == {2}


def test_one_thread_workers_share_a_core_that_changes_with_the_generation():
    first, second, gpu = measurements = [
        measurement("a"),
        measurement("b"),
        measurement("g", device="gpu"),
    ]
    measure(measurements, cores=[4, 5])
    cores = [generation.cores for generation in first.generations]
    assert cores[:3] == [[4], [5], [4]]
    assert cores == [generation.cores for generation in second.generations]
    assert not any(generation.cores for generation in gpu.generations)


@pytest.mark.parametrize("runs", [1, 5, 50, 1001])
def test_fixed_counts_are_exact(runs):
    pair = [measurement("a"), measurement("b", lambda call: 0.02)]
    measure(pair, runs=runs, warmup=7)
    for each in pair:
        assert sum(len(steady(generation.turns_ns)) for generation in each.generations) == runs
        assert {len(generation.warmup_ns) for generation in each.generations} == {7}


@pytest.mark.parametrize("most", [1, 7, 100])
def test_max_runs_is_a_ceiling_that_leaves_room_for_several_generations(most):
    only = measurement("a")
    measure([only], seconds=1000, max_runs=most)
    assert sum(len(steady(generation.turns_ns)) for generation in only.generations) == most
    assert len(only.generations) >= min(most, 4)


def test_slow_early_calls_stay_out_of_the_steady_samples():
    warming = measurement("a", lambda call: 0.0002 * (1 + 4 * 0.8**call))
    measure([warming])
    assert max(t for g in warming.generations for t in steady(g.turns_ns)) < 1.1 * 200_000


def test_the_cold_calls_of_each_turn_are_kept_apart():
    quick, slow = measurement("a", lambda call: 0.0001), measurement("b", lambda call: 0.05)
    measure([quick, slow])
    assert {len(calls) for g in quick.generations for calls in g.lead_ins_ns} == {12}
    assert {len(calls) for g in slow.generations for calls in g.lead_ins_ns} == {0}


def test_a_slow_candidate_does_not_starve_the_quick_ones():
    checked = []
    quick = measurement("a")
    slow = measurement(
        "b", lambda call: 0.03, recheck=lambda worker, sample: checked.append(sample)
    )
    measure([quick, slow])
    for ours, theirs in zip(quick.generations, slow.generations, strict=True):
        assert len(ours.turns_ns) >= 5 and len(theirs.turns_ns) < len(ours.turns_ns) / 2
    assert checked == [g.inputs[-1] for g in slow.generations], "its own last input"


def test_a_gpu_gets_turns_long_enough_for_its_clocks_to_rise():
    gpu = measurement("g", lambda call: 0.002, device="gpu")
    measure([gpu])
    assert min(sum(turn) for g in gpu.generations for turn in g.turns_ns) >= 0.1e9


def test_a_model_slower_than_the_budget_still_gets_an_interval():
    slow = measurement("a", lambda call: 5)
    measure([slow])
    assert len(slow.generations) == 2


def test_one_at_a_time_never_has_two_loaded_and_its_turns_still_pair():
    pair = [measurement("a"), measurement("b", lambda call: 0.001)]
    assert measure(pair, together=False).most_resident == 1
    first, second = ([len(g.turns_ns) for g in each.generations] for each in pair)
    assert first == second


def test_a_failure_ends_one_contender_only():
    def refuse(worker, sample):
        raise CandidateError("wrong", "garbage")

    good, bad = measurement("a"), measurement("b", recheck=refuse)
    measure([good, bad])
    assert bad.failure.status == "wrong" and not bad.generations
    assert len(good.generations) > 10


def kept_seconds(measurements):
    return sum(sum(steady(g.turns_ns)) for each in measurements for g in each.generations) / 1e9


def inputs_met(each):
    return Counter(sample for g in each.generations for sample in g.inputs)


@pytest.mark.parametrize("call", [0.005, 0.03, 0.1])
def test_most_of_the_budget_is_turns_and_most_of_a_turn_counts_on_a_model_of_real_size(call):
    pair = [measurement(name, lambda _: call) for name in "ab"]
    pool = measure(pair, seconds=10, fewest_generations=3)
    lead_ins = sum(sum(map(sum, g.lead_ins_ns)) for each in pair for g in each.generations) / 1e9
    assert 9 < pool.now < 11 and kept_seconds(pair) + lead_ins > 0.6 * pool.now
    assert kept_seconds(pair) >= 1.99 * lead_ins
    assert len(pair[0].generations) >= 5


def test_a_very_slow_model_makes_one_uncounted_call_a_generation():
    slow = measurement("a", lambda call: 3)
    pool = measure([slow], seconds=10, fewest_generations=3)
    assert kept_seconds([slow]) == 9 and pool.now == pytest.approx(18 + 3 * START_SECONDS)


def test_a_slow_model_that_needs_warming_gets_it_in_every_generation():
    warming = measurement("a", lambda call: 0.02 * (3, 2.5, 2, 1.5, 1)[min(call, 4)])
    measure([warming], seconds=10)
    assert {t for g in warming.generations for t in steady(g.turns_ns)} == {20_000_000}
    assert {len(g.warmup_ns) for g in warming.generations[1:]} == {3}


def test_a_long_budget_is_used_to_its_end_and_the_record_stays_bounded():
    quick = measurement("a", lambda call: 20e-6)
    assert measure([quick], seconds=600).now > 590
    assert len(quick.generations) > 5000
    assert sum(len(turn) for g in quick.generations for turn in g.turns_ns) < 700_000


@pytest.mark.parametrize("inputs", [2, 5, 23])
@pytest.mark.parametrize("plan", [{"seconds": 12}, {"runs": 138}, {"max_runs": 60, "seconds": 99}])
def test_everyone_meets_every_input_equally_often(inputs, plan):
    calls = (0.01, 0.012, 0.06, 0.15)
    field = [measurement(n, lambda _, c=c: c, weights=[1] * inputs) for n, c in enumerate(calls)]
    measure(field, fewest_generations=3, **plan)
    for each in field:
        met = inputs_met(each)
        # One that sits out rounds can choose only among the inputs that the next quicker plays.
        slack = 1 if each in field[:2] else 2
        assert len(met) == inputs and max(met.values()) - min(met.values()) <= slack


def test_those_that_sit_out_rounds_still_have_pairs_with_each_other():
    field = [measurement(n, lambda _, c=c: c) for n, c in enumerate((0.003, 0.03, 0.04))]
    measure(field, seconds=10)
    for quick, slow, slower in zip(*(each.generations for each in field), strict=True):
        played = [set(zip(g.rounds, g.inputs, strict=True)) for g in (quick, slow, slower)]
        assert played[0] > played[1] >= played[2] != set()


def test_ctrl_c_keeps_the_finished_turns_of_a_generation():
    pool, pair = FakePool(), [measurement(name, lambda _: 2) for name in "ab"]
    pool.interrupt_at = 6
    with pytest.raises(KeyboardInterrupt):
        measure(pair, pool, seconds=600)
    assert sorted(len(g.turns_ns) for each in pair for g in each.generations) == [2, 3]


def test_a_long_generation_reports_progress_on_the_way():
    pool, said = FakePool(), []
    slow = measurement("a", lambda _: 2)
    next(generations([slow], pool, seconds=100, report=said.append))
    assert len(said) >= 3 and said == sorted(said) and 0 < said[0] < said[-1] < 1


def test_other_programs_load_is_what_the_workers_did_not_use():
    pool, only = FakePool(), measurement("a")
    measure([only], pool, seconds=1, busy_seconds=lambda: 1.75 * pool.now)
    assert {generation.other_load for generation in only.generations} == {0.75}


def test_a_cheap_first_input_does_not_make_the_run_overshoot():
    pair = [measurement(name, lambda _: 0.003, weights=(1, 60, 60)) for name in "ab"]
    assert measure(pair, seconds=10).now < 11.5
    assert len(pair[0].generations) >= 4 and len({*inputs_met(pair[0]).values()}) <= 2


@pytest.mark.parametrize("seed", range(4))
def test_each_of_a_pair_loads_first_equally_often(seed):
    pool = measure([measurement("a"), measurement("b")], runs=6, seed=seed)
    assert Counter(pool.loaded[::2]) == {"a": 3, "b": 3}


def test_the_checked_workers_serve_the_first_generation_and_the_next_loads_in_reverse():
    pair = [measurement("a"), measurement("b")]
    pool = measure(pair, after_the_check(pair))
    assert len(pool.loaded) == 2 * len(pair[0].generations) and pool.loaded[:4] == [*"abba"]
    first, *later = (len(generation.turns_ns) for generation in pair[0].generations)
    assert first == pytest.approx(statistics.median(later), rel=0.3)


def test_a_worker_that_the_check_has_warmed_does_not_set_the_warm_up_of_fresh_ones():
    slow = measurement("a", lambda call: 0.1 * max(1, 4 - call))
    slow.call_seconds = 0.1
    measure([slow], after_the_check([slow]), seconds=20)
    assert len(slow.generations) > 3
    assert {ns for g in slow.generations for ns in steady(g.turns_ns)} == {10**8}


@pytest.mark.parametrize(("cold_calls", "warmed_more"), [(1, False), (8, True)])
def test_the_checks_calls_are_warm_up_enough_once_they_have_levelled(cold_calls, warmed_more):
    slow = measurement("a", lambda call: 0.1 * max(1, 1 + cold_calls - call))
    measure([slow], after_the_check([slow]), seconds=60)
    assert bool(slow.generations[0].warmup_ns) == warmed_more
    assert {*steady(slow.generations[0].turns_ns)} == {10**8}


def test_one_slow_load_does_not_make_the_generations_uneven():
    pair, pool = [measurement(name, lambda call: 0.007) for name in "ab"], FakePool()
    delays, acquire = iter([0, 0, 0.6]), pool.acquire

    def acquire_late(runtime):
        pool.now += next(delays, 0)
        return acquire(runtime)

    pool.acquire = acquire_late
    assert measure(pair, pool, seconds=8).now < 8.2
    lengths = [len(generation.turns_ns) for generation in pair[0].generations]
    assert max(lengths[1:]) <= 1.5 * statistics.median(lengths)


def test_one_at_a_time_ends_the_checked_workers_first():
    pair = [measurement("a"), measurement("b")]
    pool = after_the_check(pair)
    pool.most_resident = 0
    assert measure(pair, pool, together=False).most_resident == 1


def test_a_cold_first_call_in_the_check_does_not_shape_the_first_generation():
    quick = measurement("a", lambda call: 0.0002 if call else 0.01)
    measure([quick], after_the_check([quick]))
    first, second = quick.generations[:2]
    assert len(first.lead_ins_ns[0]) == len(second.lead_ins_ns[0]) > 1
    assert len(first.turns_ns[0]) == len(second.turns_ns[0]) > 1
