"""What a finished search says besides its winner: the order, the front, and the effects."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgegauge.record.schema import Row
from edgegauge.record.tuning import Effect, Search
from edgegauge.search.budget import PLANNED_ROUNDS
from edgegauge.search.settings.screening import Screener, is_alike
from edgegauge.search.settings.searcher import Config, Searcher
from edgegauge.stats import ratio
from edgegauge.stats.front import front

# Latency, error and memory that differ by less than these factors count as equal.
FRONT_SLACK = (1.0, 4.0, 1.15)
# Below this an error is float32's rounding.
MIN_ERROR = 1e-5


class Confirmed(NamedTuple):
    """The challenger's objective over the default's, measured after the race."""

    challenger: Config
    default: Config
    gain: ratio.Ratio


def summarize_search(
    search: Search,
    searcher: Searcher,
    screener: Screener,
    rows: Mapping[Config, Row],
    confirmed: Confirmed | None,
) -> None:
    def is_same(first: Config, second: Config) -> bool:
        return is_alike(screener.tried[first].checked, screener.tried[second].checked)

    search.configurations, search.not_tried = searcher.configurations, searcher.not_tried
    search.untried = [
        screener.families[c.family].candidate(c.changes).text for c in searcher.untried
    ]
    search.race_cut_short, search.no_effect = searcher.race_cut_short, screener.no_effect
    scores, pinned = _scores(searcher), {}
    known: dict[tuple[Config, Config], ratio.Ratio] = {}
    if confirmed:
        # The confirmed pair may go by other names too, e.g. a backend with nothing changed.
        defaults = [c for c in rows if is_same(c, confirmed.default)]
        others = (c for c in rows if c != confirmed.default)
        challengers = [c for c in others if is_same(c, confirmed.challenger)]
        anchor, gain = scores[confirmed.challenger], confirmed.gain
        pinned = dict.fromkeys(defaults, anchor - math.log(gain.ratio))
        pinned |= dict.fromkeys(challengers, anchor)
        for ours, theirs in itertools.product(challengers, defaults):
            known |= {(theirs, ours): _inverse(gain), (ours, theirs): gain}
    search.effects = _effects(searcher, [*rows], known)
    _align(scores, pinned, search.effects)
    trials = {config: row.trial for config, row in rows.items() if row.trial}
    able = [c for c in trials if c in scores and trials[c].stage != "rejected"]
    winner = next((c for c in able if rows[c].id == search.winner), None)
    zero = scores[winner] if winner else min((scores[config] for config in able), default=0)
    winner_ms = rows[winner].objective_ms(search.objective) if winner else None
    for config, trial in trials.items():
        trial.rounds = [logs.get(config) for logs in searcher.race.rounds]
        if config in able:
            trial.relative = math.exp(scores[config] - zero)
            trial.objective_ms = winner_ms and winner_ms * trial.relative
    # Of two that are the same configuration, the one that was measured again stands for both.
    final = [config for config in able if trials[config].stage == "confirmed"]
    distinct = [c for c in able if c in final or not any(is_same(c, each) for each in final)]
    points = [
        (
            math.exp(scores[config]),
            math.inf if (error := rows[config].check.error) is None else max(error, MIN_ERROR),
            rows[config].memory_bytes or math.inf,
        )
        for config in distinct
    ]
    search.front = [rows[distinct[index]].id for index in front(points, FRONT_SLACK)]


def _inverse(found: ratio.Ratio) -> ratio.Ratio:
    value, low, high, verdict = found
    if verdict in ("faster", "slower"):
        verdict = "slower" if verdict == "faster" else "faster"
    return ratio.Ratio(1 / value, high and 1 / high, low and 1 / low, verdict)


def _scores(searcher: Searcher) -> dict[Config, float]:
    """Return log times on one scale."""
    scores = searcher.race.scores()
    quick = {
        c: each.log_time for c, each in searcher.screenings.items() if each.log_time is not None
    }
    # Quick timings are put on the race's scale by those that have both.
    shifts = sorted(scores[config] - quick[config] for config in scores.keys() & quick.keys())
    return {c: log + shifts[len(shifts) // 2] for c, log in quick.items() if shifts} | scores


def _align(
    scores: dict[Config, float], pinned: Mapping[Config, float], effects: Sequence[Effect]
) -> None:
    """Move the scores, so that a pair whose ratio has an interval gets no second figure."""
    logs = {Config(e.family, ((e.option, e.value),)): math.log(e.ratio) for e in effects}
    scores |= {Config(c.family): pinned[c] - log for c, log in logs.items() if c in pinned}
    scores |= pinned
    scores |= {c: scores[Config(c.family)] + log for c, log in logs.items() if c not in pinned}


def _effects(
    searcher: Searcher, tried: Sequence[Config], known: Mapping[tuple[Config, Config], ratio.Ratio]
) -> list[Effect]:
    # Only rounds that all of them stayed for, so that no result decided how much evidence it has.
    early = searcher.race.rounds[:PLANNED_ROUNDS]
    singles = [
        (config, base)
        for config in tried
        if len(config.changes) == 1 and (base := Config(config.family))
        if early and all(config in logs and base in logs for logs in early)
    ]
    effects = []
    for config, base in singles:
        logs = [each[config] - each[base] for each in early]
        found = known.get((config, base)) or ratio.from_logs(logs, len(singles))
        assert found
        ((option, value),) = config.changes
        effects.append(Effect(family=config.family, option=option, value=value, **found._asdict()))
    return effects
