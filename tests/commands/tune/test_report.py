"""One figure for one pair, and a headline that admits a shortage of time. All times are planted."""

import math
from types import SimpleNamespace

import pytest

import edgegauge
from edgegauge.commands.tune.summary import Confirmed, summarize_search
from edgegauge.record.schema import Applied, Asked, Latency, ModelRun, Row, Tuning, Versus
from edgegauge.record.tuning import Search, Trial
from edgegauge.report.tuning import tuning_conclusion
from edgegauge.search.race import Screening
from edgegauge.search.settings.searcher import Config, Searcher
from edgegauge.stats.ratio import Ratio

DEFAULT, BASE, TWO = Config("default a"), Config("a"), Config("a", (("threads", "2"),))
OTHER = Config("b")
# The race saw a gain of 2.5, and the confirmation one of 2. BASE is the default by another name.
RACED_MS = {DEFAULT: 25.0, BASE: 27.0, TWO: 10.0, OTHER: 30.0}
CONFIRMED_MS, GAIN = {DEFAULT: 33.0, TWO: 16.0}, Ratio(0.5, 0.48, 0.52, "faster")
CONFIRMED = Confirmed(TWO, DEFAULT, GAIN)


def entry_of(config):
    threads, ms = 1 + len(config.changes), CONFIRMED_MS.get(config, RACED_MS[config])
    name = config.family + ",threads=2" * (threads == 2)
    row = Row(
        id=f"m/{name}",
        model="m",
        target="local",
        runtime=config.family[-1],
        candidate=name,
        status="ok",
        asked=Asked(threads=threads),
        applied=Applied(backend="cpu", threads=threads),
        load_ms=ms / 2,
        first_ms=ms / 2,
        latency_ms=Latency(median=ms, p90=ms),
        trial=Trial(stage="confirmed" if config in CONFIRMED_MS else "raced", family=config.family),
    )
    checked = SimpleNamespace(
        candidate=row.asked,
        loaded=SimpleNamespace(applied=row.applied),
        setup=SimpleNamespace(runtime=SimpleNamespace(name=row.runtime, kind="python")),
        route=(),
    )
    return SimpleNamespace(row=row, checked=checked)


def planted(objective="median", fp16_ms=None, confirmed=CONFIRMED):
    entries = {config: entry_of(config) for config in (TWO, DEFAULT, BASE, OTHER)}
    raced = dict(RACED_MS)
    if fp16_ms:
        config = Config("a", (("precision", "fp16"),))
        entries[config], raced[config] = entry_of(BASE), fp16_ms
        entries[config].row.id, entries[config].row.applied.precision = "m/a,fp16", "fp16"
    searcher = Searcher(None, 30)
    searcher.screenings = {config: Screening("ok") for config in entries}
    searcher.race.rounds = [{config: math.log(ms) for config, ms in raced.items()}] * 6
    winner, default = entries[TWO].row, entries[DEFAULT].row
    winner.versus = Versus(baseline=default.id, **GAIN._asdict())
    search = Search(objective=objective, winner=winner.id, challenger=winner.id, default=default.id)
    rows = {config: entry.row for config, entry in entries.items()}
    summarize_search(
        search, searcher, SimpleNamespace(tried=entries, no_effect={}), rows, confirmed
    )
    return Tuning(
        edgegauge="0",
        created="2020-01-01T00:00:00+00:00",
        machines=[],
        models=[ModelRun(name="m", source="m")],
        rows=[entry.row for entry in entries.values()],
        search=search,
    )


def test_the_record_has_only_the_confirmed_ratio_for_the_pair_under_any_name():
    record = planted()
    assert [row.trial.relative for row in record.rows] == pytest.approx([1, 2, 2, 3])
    (effect,) = record.search.effects
    assert (effect.ratio, effect.low, effect.high, effect.verdict) == GAIN
    assert "m/a" not in record.search.front


def test_the_estimate_of_a_single_change_follows_from_its_effect():
    rows = planted(fp16_ms=54.0).rows
    assert [row.trial.relative for row in rows] == pytest.approx([1, 2, 2, 3, 4])


def test_an_effect_the_other_way_round_is_the_inverse():
    (effect,) = planted(confirmed=Confirmed(DEFAULT, TWO, GAIN)).search.effects
    assert (effect.ratio, effect.low, effect.high, effect.verdict) == (
        2,
        1 / 0.52,
        1 / 0.48,
        "slower",
    )


@pytest.mark.parametrize("kind", ["text", "markdown", "html"])
def test_no_page_shows_the_races_figure_for_the_pair(kind):
    page = edgegauge.render([planted()], kind)
    assert "2.00x faster" in page and "about 3.00x" in page and "about 48.0" in page
    assert not any(text in page for text in ("2.50x", "2.70x", "about 1.00x"))


@pytest.mark.parametrize(("objective", "shown"), [("median", 1), ("p90", 1), ("cold", 0.5)])
def test_the_times_shown_divide_to_the_confirmed_ratio(objective, shown):
    lines = edgegauge.render([planted(objective)]).splitlines()
    (cells,) = (line.split() for line in lines if line.startswith("default a"))
    assert f"{32 * shown:.1f}" in cells


def test_the_headline_says_when_time_ran_out():
    record = planted()
    assert "Time ran out" not in tuning_conclusion(record)
    record.search.race_cut_short = True
    assert tuning_conclusion(record).endswith("were told apart. Allow more with --time.")
    record.search.untried = ["b,threads=2", "c", "d", "e", "f"]
    assert tuning_conclusion(record).endswith(
        "Time ran out with 5 configurations untried (b,threads=2; c; d; and 2 more). "
        "Allow more with --time."
    )


def test_absent_backends_take_one_line():
    record = planted()
    record.search.absent = ["a:gpu", "a:npu", "b:vulkan"]
    assert "  absent a: gpu, npu; b: vulkan\n" in edgegauge.render([record])
