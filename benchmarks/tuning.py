"""How close the search of `tune` comes to the exhaustive winner, and in how much time.

Usage: python benchmarks/tuning.py MODEL|EXHAUSTIVE_RECORD.json...
       python benchmarks/tuning.py --live N [--dim NAME=SIZE] [--exhaustive-time SECONDS] MODEL...

Each model is measured exhaustively once. The search then runs on replays of that, and for the first
model once on the machine. A replay draws its rounds from the recorded ones, with replacement, and
gives each glance the error of another configuration's.

With --live, `tune` runs N times with its default budget and once exhaustively. Each default winner
that is not the exhaustive winner itself is then timed against it in a paired `run`.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Mapping, Sequence

import edgegauge
from edgegauge.record.schema import Row, Tuning
from edgegauge.search.budget import MIN_DEFAULT_SECONDS, RACING_UNTIL
from edgegauge.search.race import Screening
from edgegauge.search.settings.screening import DEFAULT
from edgegauge.search.settings.searcher import Config, Searcher

REPLAYS, WITHIN, FRACTION_OF_TIME = 200, 1.02, 0.18
LIVE_WITHIN, PAIRED_SECONDS = 1.03, 15


def config_of(row: Row) -> Config:
    return Config(row.trial.family, tuple(sorted(row.trial.changes.items())))


def best_relative(record: Tuning) -> float:
    """Below 1 where the default won because a small gain could not be confirmed."""
    return min(row.trial.relative for row in record.rows if row.trial.relative)


class Replay:
    has_tries_left = True

    def __init__(self, record: Tuning, seed: int) -> None:
        self.trials = {config_of(row): row.trial for row in record.rows}
        self.random, self.seconds = random.Random(seed), 0.0
        timed = [t for t in self.trials.values() if t.relative and t.glance_ms]
        self.glance_errors = [math.log(t.glance_ms / t.relative) for t in timed]
        # A round's recorded cost is shared out as the checks' costs were.
        self.round_per_check = sum(t.round_seconds for t in timed) / sum(
            t.check_seconds for t in timed
        )
        self.usual_check = statistics.median(t.check_seconds for t in self.trials.values())

    def screen(self, config: Config) -> Screening:
        trial = self.trials.get(config)
        self.seconds += trial.check_seconds if trial else self.usual_check
        if trial and trial.relative:
            return Screening(
                "ok", math.log(trial.relative) + self.random.choice(self.glance_errors)
            )
        return (
            Screening("rejected", math.log(trial.glance_ms))
            if trial and trial.glance_ms
            else Screening("void")
        )

    def factors(self, family: str) -> Mapping[str, Sequence[str]]:
        factors: dict[str, list[str]] = {}
        for config in self.trials:
            if config.family == family and len(config.changes) == 1:
                factors.setdefault(config.changes[0][0], []).append(config.changes[0][1])
        return dict(sorted(factors.items()))

    def round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        trials = [self.trials[config] for config in configs]
        self.seconds += self.round_per_check * sum(trial.check_seconds for trial in trials)
        number = self.random.randrange(len(trials[0].rounds))
        return {config: t.rounds[number] for config, t in zip(configs, trials, strict=True)}

    def qualifies(self, config: Config) -> bool:
        return True


def replay(record: Tuning, seed: int, budget: float) -> tuple[float, float]:
    """The winner's time over the exhaustive winner's, and the seconds taken."""
    runner, rows = Replay(record, seed), {row.id: row for row in record.rows}
    searcher, default = Searcher(runner, budget), rows[record.search.default]
    searcher.screen(config_of(default))
    bases = [
        r for r in record.rows if not r.trial.changes and not r.trial.family.startswith(DEFAULT)
    ]
    place = default.runtime, default.applied.backend
    home = next((r.trial.family for r in bases if (r.runtime, r.applied.backend) == place), None)
    searcher.explore([row.trial.family for row in bases], home)
    winner = searcher.challenger()
    return runner.trials[winner].relative / best_relative(record), runner.seconds + (
        1 - RACING_UNTIL
    ) * budget


def compare_replays(models: Sequence[str]) -> None:
    for number, model in enumerate(models):
        is_stored = model.endswith(".json")
        full = edgegauge.load_record(model) if is_stored else edgegauge.tune(model, exhaustive=True)
        seconds = full.models[0].seconds
        budget = min(MIN_DEFAULT_SECONDS, FRACTION_OF_TIME * seconds)
        found = [replay(full, seed, budget) for seed in range(REPLAYS)]
        print(
            f"{full.models[0].name}: {sum(bool(row.trial.relative) for row in full.rows)} "
            f"configurations raced, {seconds:.0f} s, {full.path}\n"
            f"  {REPLAYS} replays: {sum(ratio <= WITHIN for ratio, _ in found) / REPLAYS:.0%} "
            f"within 2%, worst {max(found)[0]:.3f}, "
            f"in at most {max(s for _, s in found) / seconds:.0%} of the time",
            flush=True,
        )
        if not number and not is_stored:
            live = edgegauge.tune(model, time=budget)
            ratios = {config_of(row): row.trial.relative for row in full.rows}
            print(
                f"  live: {live.rows[0].candidate} at {ratios[config_of(live.rows[0])]:.3f} of "
                f"{full.rows[0].candidate}, in {live.models[0].seconds / seconds:.0%} of the time"
            )


def timed_tune(label: str, model: str, **options: object) -> Tuning:
    started = time.monotonic()
    record = edgegauge.tune(model, **options)
    if not record.search.winner:
        raise SystemExit(f"{label}: no winner; see {record.path}")
    winner, run, search = record.rows[0], record.models[0], record.search
    gain = f"{1 / winner.versus.ratio:.2f}x the default" if winner.versus else "the default"
    print(
        f"  {label}: {winner.candidate}, {winner.latency_ms.typical:.3g} ms, {gain}; "
        f"{len(record.rows)} tried, {len(search.untried)} left untried; "
        f"{run.seconds:.0f} s of a budget of {run.budget_seconds:.0f} s, "
        f"wall {time.monotonic() - started:.0f} s",
        flush=True,
    )
    return record


def compare_live(model: str, runs: int, dims: dict[str, int], seconds: float | None) -> None:
    print(model, flush=True)
    winners = [timed_tune(f"default {n + 1}", model, dims=dims).rows[0] for n in range(runs)]
    best = timed_tune("exhaustive", model, dims=dims, exhaustive=True, time=seconds).rows[0]
    ratios = {best.candidate: 1.0}
    if others := sorted({row.candidate for row in winners} - {best.candidate}):
        paired = edgegauge.run(model, [best.candidate, *others], dims=dims, time=PAIRED_SECONDS)
        for text, row in zip(others, (r for r in paired.rows[1:] if not r.repaired), strict=True):
            versus = row.versus
            ratios[text] = versus.ratio if versus else math.inf
            interval = f" [{versus.low:.3f}, {versus.high:.3f}]" if versus and versus.low else ""
            print(f"  paired: {text} at {ratios[text]:.3f}{interval} of the exhaustive winner")
    found = [ratios[row.candidate] for row in winners]
    print(
        f"  {sum(ratio <= LIVE_WITHIN for ratio in found)} of {runs} within {LIVE_WITHIN - 1:.0%}, "
        f"{sum(row.candidate == best.candidate for row in winners)} the same configuration; "
        f"ratios {', '.join(f'{ratio:.3f}' for ratio in found)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--live", type=int, metavar="N")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    parser.add_argument("--exhaustive-time", type=float, metavar="SECONDS")
    given = parser.parse_args()
    if not given.live:
        compare_replays(given.models)
        return
    dims = {name: int(size) for name, size in (text.split("=") for text in given.dim)}
    for model in given.models:
        compare_live(model, given.live, dims, given.exhaustive_time)


if __name__ == "__main__":
    main()
