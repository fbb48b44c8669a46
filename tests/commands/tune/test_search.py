"""The search of `tune` on simulated machines, where the truth is known."""

import math
import random
import statistics

from edgegauge.search.budget import MAX_DEFAULT_SECONDS, MIN_DEFAULT_SECONDS, RACING_UNTIL
from edgegauge.search.race import Screening
from edgegauge.search.settings.priorities import stages
from edgegauge.search.settings.searcher import Config, Searcher
from edgegauge.stats import ratio
from edgegauge.stats.front import front

FACTORS = {"threads": ["2", "4"], "precision": ["fp16"], "winograd": ["off"]}
FAMILIES, DEFAULT = ["a", "b", "c", "d"], Config("a")
SPREAD, CONFIRMING_GENERATIONS = 0.03, 8


class Simulated:
    has_tries_left = True

    def __init__(self, seed, truth=lambda config: 0.0, barred=(), unqualified=(), cost=1):
        self.random, self.truth, self.seconds = random.Random(seed), truth, 0.0
        self.barred, self.unqualified, self.raced = barred, unqualified, []
        self.look_seconds, self.round_seconds = 0.2 * cost, 0.15 * cost

    def screen(self, config):
        self.seconds += self.look_seconds
        glance = self.truth(config) + abs(self.random.gauss(0, 0.1))
        return Screening("rejected" if {*config.changes} & {*self.barred} else "ok", glance)

    def factors(self, family):
        return FACTORS

    def round(self, configs):
        self.seconds += self.round_seconds * len(configs)
        self.raced += configs
        logs = {config: self.truth(config) + self.random.gauss(0, SPREAD) for config in configs}
        return {config: log - logs[configs[0]] for config, log in logs.items()}

    def qualifies(self, config):
        return config not in self.unqualified


def search(runner, seconds=30, **options):
    searcher = Searcher(runner, seconds, **options)
    searcher.explore(FAMILIES, "a")
    return searcher, searcher.challenger()


def confirmed(runner, winner):
    rounds = (runner.round([DEFAULT, winner]) for _ in range(CONFIRMING_GENERATIONS))
    return ratio.from_logs([logs[winner] for logs in rounds])


def test_identical_configurations_rarely_claim_a_gain():
    runners = [Simulated(seed) for seed in range(200)]
    verdicts = [confirmed(runner, search(runner)[1]).verdict for runner in runners]
    assert verdicts.count("faster") <= 0.05 * len(runners)


def test_the_reported_gain_is_not_inflated_as_the_races_own_is():
    gain, reported, raced = math.log(0.9), [], []
    for seed in range(100):
        runner = Simulated(seed, lambda config: gain * (config != DEFAULT))
        searcher, winner = search(runner)
        scores = searcher.race.scores()
        raced.append(scores[winner] - scores[DEFAULT])
        reported.append(math.log(confirmed(runner, winner).ratio))
    assert abs(statistics.fmean(reported) - gain) < 0.004
    assert statistics.fmean(raced) < gain - 0.01


def truth(config):
    effects = {("threads", "2"): -0.5, ("threads", "4"): -0.3, ("precision", "fp16"): -0.2}
    base = {"a": 0, "b": -0.1, "c": 0.6, "d": 4}[config.family]
    return base + sum(effects.get(change, 0.2) for change in config.changes)


BEST = Config("b", (("threads", "2"), ("precision", "fp16")))


def test_it_finds_a_combination_and_spends_nothing_on_the_hopeless():
    for seed in range(20):
        runner = Simulated(seed, truth)
        searcher, winner = search(runner)
        assert winner == BEST and runner.seconds < 30
        assert "too far behind" in searcher.not_tried["d"] and Config("d") not in runner.raced


def test_what_is_barred_or_fails_the_last_gate_cannot_win():
    plain = Config("b", BEST.changes[:1])
    assert search(Simulated(0, truth, barred=[("precision", "fp16")]))[1] == plain
    assert search(Simulated(0, truth, unqualified=[BEST]))[1] == Config("a", BEST.changes)


def test_exhaustive_races_everything():
    runner = Simulated(0, truth)
    searcher, _ = search(runner, exhaustive=True)
    assert len(set(runner.raced)) == searcher.configurations == 48


def test_precision_and_the_most_threads_come_first():
    factors = {"winograd": ["off"], "threads": ["2", "8", "4"], "cpus": ["big"], "precision": ["x"]}
    assert stages(factors) == (
        [("precision", "x"), ("threads", "8")],
        [("cpus", "big"), ("threads", "4"), ("threads", "2")],
        [("winograd", "off")],
    )


def late_winner(config):
    """The backend that looks worst has the one precision that pays."""
    effects = {("threads", "2"): -0.3, ("threads", "4"): -0.6}
    effects["precision", "fp16"] = -0.9 if config.family == "d" else 0
    return 0.1 * FAMILIES.index(config.family) + sum(effects.get(c, 0.1) for c in config.changes)


LATE_WINNER = Config("d", (("threads", "4"), ("precision", "fp16")))


def test_every_backend_gets_its_major_settings_before_any_gets_a_minor_one():
    for seed in range(20):
        looks = list(search(Simulated(seed, late_winner))[0].screenings)
        minor = next(n for n, c in enumerate(looks) if ("winograd", "off") in c.changes)
        assert LATE_WINNER in looks[:minor]
        assert all(Config(name, (("precision", "fp16"),)) in looks[:minor] for name in FAMILIES)


def test_a_short_budget_finds_the_major_gain_and_lists_what_it_left_out():
    for seed in range(20):
        searcher, winner = search(Simulated(seed, late_winner, cost=7))
        assert winner == LATE_WINNER
        assert searcher.untried and not {*searcher.untried} & {*searcher.screenings}
        assert all(searcher.not_tried[c.family] == "the time ran out" for c in searcher.untried)


def test_the_race_makes_up_for_spoiled_glances_at_threads():
    class Disturbed(Simulated):
        def screen(self, config):
            look = super().screen(config)
            return Screening("ok", look.log_time + 1.3 * (("threads", "2") in config.changes))

        def factors(self, family):
            return {"threads": ["2"], "precision": ["fp16"]}

    winners = [search(Disturbed(seed, truth))[1] for seed in range(100)]
    assert all(winner.changes == BEST.changes for winner in winners)
    assert winners.count(BEST) >= 85


def test_backends_are_left_out_only_once_something_could_win():
    searcher, winner = search(Simulated(0, truth), seconds=0.1)
    assert winner == DEFAULT and searcher.untried[:3] == [Config(name) for name in "bcd"]


def test_the_default_budget_follows_the_cost_of_the_model():
    budgets = []
    for cost in (0.5, 8, 16, 200):
        runner = Simulated(0, late_winner, cost=cost)
        searcher, winner = search(runner, seconds=None)
        budgets.append(searcher.seconds)
        assert bool(searcher.untried) == (searcher.seconds == MAX_DEFAULT_SECONDS)
        if not searcher.untried:
            assert winner == LATE_WINNER and runner.seconds < searcher.seconds
    assert MIN_DEFAULT_SECONDS == budgets[0] < budgets[1] < budgets[2] < budgets[3]
    assert budgets[3] == MAX_DEFAULT_SECONDS


def test_dear_rounds_extend_a_default_budget_but_not_a_given_one():
    for seconds in (None, 30):
        runner, announced = Simulated(0), []
        runner.round_seconds = 2
        searcher = Searcher(runner, seconds)
        searcher.on_budget = announced.append
        searcher.explore(["a"], "a")
        searcher.challenger()
        assert searcher.race_cut_short == bool(seconds)
        if seconds:
            assert not announced and searcher.seconds == seconds
        else:
            assert announced == [MIN_DEFAULT_SECONDS, searcher.seconds] != [announced[0]] * 2
        assert searcher.fraction <= RACING_UNTIL


def test_the_front_keeps_only_what_buys_something():
    points = [(2, 1.0, 5), (1, 9.0, 5), (3, 0.9, 5), (4, 9.0, 1)]
    assert front(points, (1, 2, 1)) == [1, 0, 3]
