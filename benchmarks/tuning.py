"""Whether the search finds the exhaustive winner in a fifth of the time.

Usage: python benchmarks/tuning.py MODEL|EXHAUSTIVE_RECORD.json...

Each model is measured exhaustively once. The search then runs on replays of that, and for the first
model once on the machine. A replay draws its rounds from the recorded ones, with replacement, and
gives each glance the error of another configuration's.
"""

import math
import random
import statistics
import sys
from collections.abc import Mapping, Sequence

import edgegauge
from edgegauge.jobs.tuning.search import RACING_UNTIL, Config, Look, Searcher
from edgegauge.jobs.tuning.tournament import USUAL_SECONDS
from edgegauge.jobs.tuning.track import DEFAULT
from edgegauge.record.schema import Row, Tuning

REPLAYS, WITHIN, SHARE_OF_TIME = 200, 1.02, 0.18


def config_of(row: Row) -> Config:
    return Config(row.trial.family, tuple(sorted(row.trial.changes.items())))


class Replay:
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

    def look(self, config: Config) -> Look:
        trial = self.trials.get(config)
        self.seconds += trial.check_seconds if trial else self.usual_check
        if trial and trial.relative:
            return Look("ok", math.log(trial.relative) + self.random.choice(self.glance_errors))
        return (
            Look("barred", math.log(trial.glance_ms)) if trial and trial.glance_ms else Look("void")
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
    track, rows = Replay(record, seed), {row.id: row for row in record.rows}
    searcher, default = Searcher(track, budget), rows[record.search.default]
    searcher.look(config_of(default))
    bases = [
        r for r in record.rows if not r.trial.changes and not r.trial.family.startswith(DEFAULT)
    ]
    place = default.runtime, default.applied.backend
    home = next((r.trial.family for r in bases if (r.runtime, r.applied.backend) == place), None)
    searcher.explore([row.trial.family for row in bases], home)
    winner = searcher.challenger(home)
    return track.trials[winner].relative, track.seconds + (1 - RACING_UNTIL) * budget


def main(*models: str) -> None:
    for number, model in enumerate(models):
        is_stored = model.endswith(".json")
        full = edgegauge.load_record(model) if is_stored else edgegauge.tune(model, exhaustive=True)
        seconds = full.models[0].seconds
        budget = min(USUAL_SECONDS, SHARE_OF_TIME * seconds)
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


if __name__ == "__main__":
    main(*sys.argv[1:])
