"""The scheduler against a fake clock and fake workers."""

from collections import Counter
from types import SimpleNamespace

import pytest

from edgegauge.measure.contender import Contender
from edgegauge.measure.crew import Played
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.scheduler import Plan, Scheduler
from edgegauge.stats.latency import steady
from edgegauge.worker.adapter import Backend

START_SECONDS = 0.05


class FakeWorker:
    def __init__(self, crew):
        self.crew, self.calls = crew, 0

    def set_samples(self, samples):
        pass

    def load(self, setup, cores):
        self.setup = setup
        self.crew.resident.add(self)
        self.crew.most_resident = max(self.crew.most_resident, len(self.crew.resident))
        return SimpleNamespace(
            cores=cores, load_ns=1, prepare_ns=1, first_ns=1, call_ns=self.time_calls(0, 1, 0)[0]
        )

    def time_calls(self, sample, calls, call_seconds):
        times = [self.setup.cost(self.calls + number) for number in range(calls)]
        self.calls += calls
        self.crew.now += sum(times)
        return [round(1e9 * time) for time in times]

    time_copies = time_calls


class FakeCrew:
    def __init__(self):
        self.now, self.resident, self.most_resident, self.rounds = 0.0, set(), 0, []

    def stock(self, runtimes, ahead):
        pass

    def take(self, runtime):
        self.now += START_SECONDS
        return FakeWorker(self)

    def play(self, turns, cores):
        self.rounds.append(turns)
        return [Played(t.worker.time_calls(t.sample, t.calls, 0), 1, 1) for t in turns], {}

    def dismiss(self, workers):
        self.resident -= set(workers)


def contender(name, cost=lambda call: 0.0005, device="cpu", recheck=lambda worker, sample: None):
    backend = Backend("", "", device)
    setup = SimpleNamespace(
        name=name,
        runtime=SimpleNamespace(is_resident=True),
        backend=backend,
        cost=cost,
        cores=(),
        uses_one_core=device == "cpu",
    )
    return Contender(setup, [{}, {}, {}], recheck, cost(0))


def measure(contenders, **plan):
    crew = FakeCrew()
    list(
        Scheduler(crew, contenders, Plan(**{"seconds": 3, **plan}), lambda: crew.now).generations()
    )
    assert not crew.resident
    return crew


def test_it_keeps_to_the_budget_with_many_generations():
    pair = [contender("a"), contender("b")]
    assert 2.5 < measure(pair).now <= 3.05
    assert len(pair[0].generations) == len(pair[1].generations) >= 10


def test_every_round_has_each_worker_once_in_shuffled_order_on_one_input():
    crew = measure([contender(name) for name in "abc"])
    rounds = [turns[n : n + 3] for turns in crew.rounds for n in range(0, len(turns), 3)]
    orders = Counter("".join(turn.worker.setup.name for turn in turns) for turns in rounds)
    assert set(orders) == {"abc", "acb", "bac", "bca", "cab", "cba"}
    assert all(len({turn.sample for turn in turns}) == 1 for turns in rounds)
    assert {turns[0].sample for turns in rounds} == {0, 1, 2}


def test_one_thread_workers_share_a_core_that_changes_with_the_generation():
    first, second, gpu = contenders = [contender("a"), contender("b"), contender("g", device="gpu")]
    measure(contenders, cores=[4, 5])
    cores = [generation.cores for generation in first.generations]
    assert cores[:3] == [[4], [5], [4]]
    assert cores == [generation.cores for generation in second.generations]
    assert not any(generation.cores for generation in gpu.generations)


@pytest.mark.parametrize("runs", [1, 5, 50, 1001])
def test_fixed_counts_are_exact(runs):
    pair = [contender("a"), contender("b", lambda call: 0.02)]
    measure(pair, runs=runs, warmup=7)
    for each in pair:
        assert sum(len(steady(generation.turns_ns)) for generation in each.generations) == runs
        assert {len(generation.warmup_ns) for generation in each.generations} == {7}


@pytest.mark.parametrize("most", [1, 7, 100])
def test_max_runs_is_a_ceiling_that_leaves_room_for_several_generations(most):
    only = contender("a")
    measure([only], seconds=1000, max_runs=most)
    assert sum(len(steady(generation.turns_ns)) for generation in only.generations) == most
    assert len(only.generations) >= min(most, 4)


def test_slow_early_calls_stay_out_of_the_steady_samples():
    warming = contender("a", lambda call: 0.0002 * (1 + 4 * 0.8**call))
    measure([warming])
    assert max(t for g in warming.generations for t in steady(g.turns_ns)) < 1.1 * 200_000


def test_the_cold_calls_of_each_turn_are_kept_apart():
    quick, slow = contender("a", lambda call: 0.0001), contender("b", lambda call: 0.05)
    measure([quick, slow])
    assert {len(calls) for g in quick.generations for calls in g.lead_ins_ns} == {12}
    assert {len(calls) for g in slow.generations for calls in g.lead_ins_ns} == {1}


def test_a_slow_candidate_does_not_starve_the_quick_ones():
    checked = []
    quick = contender("a")
    slow = contender("b", lambda call: 0.03, recheck=lambda worker, sample: checked.append(sample))
    crew = measure([quick, slow])
    assert max(len(g.turns_ns) for g in slow.generations) <= 2
    assert min(len(g.turns_ns) for g in quick.generations) >= 5
    assert checked == [
        [turn.sample for turn in turns if turn.worker.setup is slow.setup][-1]
        for turns in crew.rounds
    ], "its own last input"


def test_a_gpu_gets_turns_long_enough_for_its_clocks_to_rise():
    gpu = contender("g", lambda call: 0.002, device="gpu")
    measure([gpu])
    assert min(sum(turn) for g in gpu.generations for turn in g.turns_ns) >= 0.1e9


def test_a_model_slower_than_the_budget_still_gets_an_interval():
    slow = contender("a", lambda call: 5)
    measure([slow])
    assert len(slow.generations) == 2


def test_one_at_a_time_never_has_two_loaded_and_its_turns_still_pair():
    pair = [contender("a"), contender("b", lambda call: 0.001)]
    assert measure(pair, together=False).most_resident == 1
    first, second = ([len(g.turns_ns) for g in each.generations] for each in pair)
    assert first == second


def test_a_failure_ends_one_contender_only():
    def refuse(worker, sample):
        raise CandidateError("wrong", "garbage")

    good, bad = contender("a"), contender("b", recheck=refuse)
    measure([good, bad])
    assert bad.failure.status == "wrong" and not bad.generations
    assert len(good.generations) > 10
