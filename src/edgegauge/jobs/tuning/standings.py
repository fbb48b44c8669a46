"""What a finished search says besides its winner: the order, the front, and the effects."""

import math

from edgegauge.jobs.tuning.search import ROUNDS_FOR_EFFECTS, Config, Searcher
from edgegauge.jobs.tuning.track import DeviceTrack
from edgegauge.record.tuning import Effect, Search
from edgegauge.stats import ratio
from edgegauge.stats.front import front

# Latency, error and memory that differ by less than these factors count as equal.
FRONT_SLACK = (1.0, 4.0, 1.15)
# Below this an error is float32's rounding.
LEAST_ERROR = 1e-5


def summarize_search(search: Search, searcher: Searcher, track: DeviceTrack) -> None:
    search.configurations, search.not_tried = searcher.configurations, searcher.not_tried
    scores, rounds = searcher.race.scores(), searcher.race.rounds
    glances = {c: look.log_time for c, look in searcher.looks.items() if look.log_time is not None}
    # Glances are put on the race's scale by those that have both.
    shifts = sorted(scores[config] - glances[config] for config in scores.keys() & glances.keys())
    scores = {c: log + shifts[len(shifts) // 2] for c, log in glances.items() if shifts} | scores
    trials = {config: entry.row.trial for config, entry in track.entries.items() if entry.row.trial}
    able = [c for c in trials if c in scores and trials[c].stage != "rejected"]
    best = min((scores[config] for config in able), default=0)
    for config, trial in trials.items():
        trial.rounds = [logs.get(config) for logs in rounds]
        trial.relative = math.exp(scores[config] - best) if config in able else None
    rows = [track.entries[config].row for config in able]
    points = [
        (
            math.exp(scores[config]),
            math.inf if row.check.error is None else max(row.check.error, LEAST_ERROR),
            row.memory_bytes or math.inf,
        )
        for config, row in zip(able, rows, strict=True)
    ]
    search.front = [rows[index].id for index in front(points, FRONT_SLACK)]
    # Only rounds that all of them stayed for, so that no result decided how much evidence it has.
    early = rounds[:ROUNDS_FOR_EFFECTS]
    singles = [
        (config, base)
        for config in trials
        if len(config.changes) == 1 and (base := Config(config.family))
        if early and all(config in logs and base in logs for logs in early)
    ]
    for config, base in singles:
        found = ratio.from_logs([logs[config] - logs[base] for logs in early], len(singles))
        assert found
        ((option, value),) = config.changes
        search.effects.append(
            Effect(family=config.family, option=option, value=value, **found._asdict())
        )
