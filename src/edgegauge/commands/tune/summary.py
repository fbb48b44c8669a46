"""What a finished search says besides its winner: the order, the front, and the effects."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgegauge.commands.tune.objectives import objective_ms
from edgegauge.commands.tune.search import ROUNDS_FOR_EFFECTS, Config, Searcher
from edgegauge.commands.tune.trials import TrialRunner, Tried, is_alike
from edgegauge.record.tuning import Effect, Search
from edgegauge.stats import ratio
from edgegauge.stats.front import front

# Latency, error and memory that differ by less than these factors count as equal.
FRONT_SLACK = (1.0, 4.0, 1.15)
# Below this an error is float32's rounding.
MIN_ERROR = 1e-5


class Confirmed(NamedTuple):
    """The challenger's objective over the default's, measured after the race."""

    challenger: Tried
    default: Tried
    gain: ratio.Ratio

    def ratio_of(self, tried: Tried, base: Tried) -> ratio.Ratio | None:
        """If those two are this pair, perhaps under other names or the other way round."""
        if _is_same(tried, self.challenger) and _is_same(base, self.default):
            return self.gain
        if not (_is_same(tried, self.default) and _is_same(base, self.challenger)):
            return None
        found, low, high, verdict = self.gain
        if verdict in ("faster", "slower"):
            verdict = "slower" if verdict == "faster" else "faster"
        return ratio.Ratio(1 / found, high and 1 / high, low and 1 / low, verdict)


def summarize_search(
    search: Search, searcher: Searcher, runner: TrialRunner, confirmed: Confirmed | None
) -> None:
    search.configurations, search.not_tried = searcher.configurations, searcher.not_tried
    search.untried = [runner.families[c.family].candidate(c.changes).text for c in searcher.untried]
    search.race_cut_short = searcher.race_cut_short
    search.effects = _effects(searcher, runner, confirmed)
    tried_configs, scores = runner.tried_configs, _scores(searcher)
    _align(scores, _pinned_scores(scores, tried_configs, confirmed), search.effects)
    trials = {config: tried.row.trial for config, tried in tried_configs.items() if tried.row.trial}
    able = [c for c in trials if c in scores and trials[c].stage != "rejected"]
    winner = next((c for c in able if tried_configs[c].row.id == search.winner), None)
    zero = scores[winner] if winner else min((scores[config] for config in able), default=0)
    winner_ms = objective_ms(search.objective, tried_configs[winner].row) if winner else None
    for config, trial in trials.items():
        trial.rounds = [logs.get(config) for logs in searcher.race.rounds]
        if config in able:
            trial.relative = math.exp(scores[config] - zero)
            trial.objective_ms = winner_ms and winner_ms * trial.relative
    # Of two that are the same configuration, the one that was measured again stands for both.
    final = [tried_configs[config] for config in able if trials[config].stage == "confirmed"]
    distinct = [
        config
        for config in able
        if trials[config].stage == "confirmed"
        or not any(is_alike(tried_configs[config], each) for each in final)
    ]
    rows = [tried_configs[config].row for config in distinct]
    points = [
        (
            math.exp(scores[config]),
            math.inf if row.check.error is None else max(row.check.error, MIN_ERROR),
            row.memory_bytes or math.inf,
        )
        for config, row in zip(distinct, rows, strict=True)
    ]
    search.front = [rows[index].id for index in front(points, FRONT_SLACK)]


def _scores(searcher: Searcher) -> dict[Config, float]:
    """Log times on one scale."""
    scores = searcher.race.scores()
    glances = {c: look.log_time for c, look in searcher.looks.items() if look.log_time is not None}
    # Glances are put on the race's scale by those that have both.
    shifts = sorted(scores[config] - glances[config] for config in scores.keys() & glances.keys())
    return {c: log + shifts[len(shifts) // 2] for c, log in glances.items() if shifts} | scores


def _pinned_scores(
    scores: Mapping[Config, float],
    tried_configs: Mapping[Config, Tried],
    confirmed: Confirmed | None,
) -> dict[Config, float]:
    """Of the confirmed pair under all its names, which lie apart by the confirmed ratio."""
    if not confirmed:
        return {}
    anchor = next(scores[c] for c, tried in tried_configs.items() if tried is confirmed.challenger)
    default = anchor - math.log(confirmed.gain.ratio)
    pinned = {
        c: default for c, tried in tried_configs.items() if _is_same(tried, confirmed.default)
    }
    return pinned | {
        config: anchor
        for config, tried in tried_configs.items()
        if tried is not confirmed.default and _is_same(tried, confirmed.challenger)
    }


def _align(
    scores: dict[Config, float], pinned: Mapping[Config, float], effects: Sequence[Effect]
) -> None:
    """Where a pair has a figure with an interval, the estimates give no second one."""
    logs = {Config(e.family, ((e.option, e.value),)): math.log(e.ratio) for e in effects}
    scores |= {Config(c.family): pinned[c] - log for c, log in logs.items() if c in pinned}
    scores |= pinned
    scores |= {c: scores[Config(c.family)] + log for c, log in logs.items() if c not in pinned}


def _effects(searcher: Searcher, runner: TrialRunner, confirmed: Confirmed | None) -> list[Effect]:
    # Only rounds that all of them stayed for, so that no result decided how much evidence it has.
    early = searcher.race.rounds[:ROUNDS_FOR_EFFECTS]
    singles = [
        (config, base)
        for config in runner.tried_configs
        if len(config.changes) == 1 and (base := Config(config.family))
        if early and all(config in logs and base in logs for logs in early)
    ]
    effects = []
    for config, base in singles:
        found = confirmed and confirmed.ratio_of(
            runner.tried_configs[config], runner.tried_configs[base]
        )
        found = found or ratio.from_logs(
            [each[config] - each[base] for each in early], len(singles)
        )
        assert found
        ((option, value),) = config.changes
        effects.append(
            Effect(
                family=config.family,
                option=option,
                value=value,
                ratio=found.ratio,
                low=found.low,
                high=found.high,
                verdict=found.verdict,
            )
        )
    return effects


def _is_same(first: Tried, second: Tried) -> bool:
    return first is second or is_alike(first, second)
