"""The search of `tune` on simulated tracks, where the truth is known."""

import math
import random
import statistics

from edgegauge.jobs.tuning.search import Config, Look, Searcher
from edgegauge.stats import ratio
from edgegauge.stats.front import front

FACTORS = {"threads": ["2", "4"], "precision": ["fp16"], "winograd": ["off"]}
FAMILIES, DEFAULT = ["a", "b", "c", "d"], Config("a")
SPREAD, CONFIRMING_GENERATIONS = 0.03, 8


class Simulated:
    def __init__(self, seed, truth=lambda config: 0.0, barred=(), unqualified=()):
        self.random, self.truth, self.seconds = random.Random(seed), truth, 0.0
        self.barred, self.unqualified, self.raced = barred, unqualified, []

    def look(self, config):
        self.seconds += 0.2
        glance = self.truth(config) + abs(self.random.gauss(0, 0.1))
        return Look("barred" if {*config.changes} & {*self.barred} else "ok", glance)

    def factors(self, family):
        return FACTORS

    def round(self, configs):
        self.seconds += 0.15 * len(configs)
        self.raced += configs
        logs = {config: self.truth(config) + self.random.gauss(0, SPREAD) for config in configs}
        return {config: log - logs[configs[0]] for config, log in logs.items()}

    def qualifies(self, config):
        return config not in self.unqualified


def search(track, **options):
    searcher = Searcher(track, 30, **options)
    searcher.explore(FAMILIES, "a")
    return searcher, searcher.challenger("a")


def confirmed(track, winner):
    rounds = (track.round([DEFAULT, winner]) for _ in range(CONFIRMING_GENERATIONS))
    return ratio.from_logs([logs[winner] for logs in rounds])


def test_identical_configurations_rarely_claim_a_gain():
    tracks = [Simulated(seed) for seed in range(200)]
    verdicts = [confirmed(track, search(track)[1]).verdict for track in tracks]
    assert verdicts.count("faster") <= 0.05 * len(tracks)


def test_the_reported_gain_is_not_inflated_as_the_races_own_is():
    gain, reported, raced = math.log(0.9), [], []
    for seed in range(100):
        track = Simulated(seed, lambda config: gain * (config != DEFAULT))
        searcher, winner = search(track)
        scores = searcher.race.scores()
        raced.append(scores[winner] - scores[DEFAULT])
        reported.append(math.log(confirmed(track, winner).ratio))
    assert abs(statistics.fmean(reported) - gain) < 0.004
    assert statistics.fmean(raced) < gain - 0.01


def truth(config):
    effects = {("threads", "2"): -0.5, ("threads", "4"): -0.3, ("precision", "fp16"): -0.2}
    base = {"a": 0, "b": -0.1, "c": 0.6, "d": 4}[config.family]
    return base + sum(effects.get(change, 0.2) for change in config.changes)


BEST = Config("b", (("threads", "2"), ("precision", "fp16")))


def test_it_finds_a_combination_and_spends_nothing_on_the_hopeless():
    for seed in range(20):
        track = Simulated(seed, truth)
        searcher, winner = search(track)
        assert winner == BEST and track.seconds < 30
        assert "too far behind" in searcher.not_tried["d"] and Config("d") not in track.raced


def test_what_is_barred_or_fails_the_last_gate_cannot_win():
    plain = Config("b", BEST.changes[:1])
    assert search(Simulated(0, truth, barred=[("precision", "fp16")]))[1] == plain
    assert search(Simulated(0, truth, unqualified=[BEST]))[1] == Config("a", BEST.changes)


def test_exhaustive_races_everything():
    track = Simulated(0, truth)
    searcher, _ = search(track, exhaustive=True)
    assert len(set(track.raced)) == searcher.configurations == 48


def test_the_front_keeps_only_what_buys_something():
    points = [(2, 1.0, 5), (1, 9.0, 5), (3, 0.9, 5), (4, 9.0, 1)]
    assert front(points, (1, 2, 1)) == [1, 0, 3]
