"""Headline, marked row, order, chart and exit code tell one story, in every format."""

import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup
from generated_records import planted, random_rows, record_of
from markdown_it import MarkdownIt
from support import FIXTURES, cli, quick, reloaded

import edgegauge
from edgegauge.record.profile import Divergence, LayerError
from edgegauge.record.schema import Gate, Profiling, Settings, Support, Versus
from edgegauge.report.phrases import describe_interval, describe_ratio
from edgegauge.report.standing import Standing
from edgegauge.report.support import _write_supports
from edgegauge.report.terminal import to_text
from edgegauge.report.text import Page


def html(records):
    return BeautifulSoup(edgegauge.render(records, "html"), "html.parser")


def headline(records):
    return html(records).h1.text


def cells(table):
    return [[cell.text for cell in line.select("td")] for line in table.select("tbody tr")]


def views(records):
    """The answer and the first table, which must be the same in every format."""
    page = html(records)
    markdown = (
        MarkdownIt("commonmark").enable("table").render(edgegauge.render(records, "markdown"))
    )
    other = BeautifulSoup(markdown, "html.parser")
    text = edgegauge.render(records).splitlines()
    assert page.h1.text == other.p.text == text[0]
    table = cells(page.table)
    assert table == cells(other.table)
    start = next(n for n, line in enumerate(text) if line.startswith(page.th.text + "  "))
    for row, line in zip(table, text[start + 1 :], strict=False):
        assert re.split("  +", line)[:2] == [*filter(None, row)][:2]
    return page, page.h1.text, table


@pytest.mark.parametrize("seed", range(150))
def test_one_model(seed):
    record = record_of([random_rows(np.random.default_rng(seed), "net.onnx")])
    page, answer, table = views(record)
    timed = sorted((r for r in record.rows if r.status == "ok"), key=lambda r: r.latency_ms.typical)
    untimed = [row for row in record.rows if row.status != "ok"]
    assert [line[0] for line in table] == [row.candidate for row in (*timed, *untimed)]
    assert all(row.status in line for row, line in zip(untimed, table[len(timed) :], strict=True))

    failures = ElementTree.fromstring(edgegauge.render(record, "junit")).findall(".//failure")
    assert bool(failures) == (not record.succeeded)
    assert bool(re.search("no time|No candidate", answer)) == bool(untimed)
    assert record.succeeded or untimed
    assert ("No candidate could run" in answer) == all(
        r.status not in ("ok", "wrong") for r in record.rows
    )
    if not timed:
        assert not page.select("figure")
        return
    assert answer.startswith(f"{timed[0].candidate} runs net.onnx in {table[0][1]}")
    assert ("The baseline, rtA, has no time" in answer) == (
        record.rows[0].named and record.rows[0] in untimed
    )

    strips = page.figure.select(".strip:not(.axis)")
    assert [[s.span.text, s.select_one(".value").text] for s in strips] == [
        r[:2] for r in table[: len(timed)]
    ]
    marked = [s.span.text for s in strips if "best" in s["class"]]
    assert marked == [cell.text for cell in page.table.select("td.bold")]
    if timed[1:]:
        assert marked[0] == timed[0].candidate and timed[1].candidate in answer
        assert bool(marked[1:]) == bool(re.search("a tie|too close", answer))
    for line in table[: len(timed)] if timed[1:] else ():
        base = next(float(r[1][:-3]) for r in table if r[3] in ("baseline", "fastest"))
        if found := re.match(r"([\d.]+)x (faster|as fast)?", line[3]):
            ratio = float(found[1]) ** (-1 if found[2] else 1)
            assert ratio == pytest.approx(float(line[1][:-3]) / base, rel=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_several_records_never_share_a_cell(seed):
    random = np.random.default_rng(seed)
    kinds = [(m, b, c) for m in ("a.onnx", "b.onnx") for b in (1, 64) for c in ("Xeon", "EPYC")]
    chosen = [kinds[n] for n in random.choice(len(kinds), random.integers(2, 6), replace=False)]
    records = [record_of([random_rows(random, m)], batch=b, cpu=c) for m, b, c in chosen]
    page, answer, table = views(records)
    rows = [row for record in records for row in record.rows]
    filled = [cell for line in table for cell in line[1:] if cell != "not run"]
    assert len(filled) == len(rows) and all(filled)
    _, *lines = csv.reader(io.StringIO(edgegauge.render(records, "matrix")))
    times = sorted(float(cell) for line in lines for cell in line[1:] if cell)
    assert times == sorted(row.latency_ms.typical for row in rows if row.status == "ok")

    standings = [Standing(record.rows) for record in records]
    proven = [s for s in standings if s.rivals and all(r.verdict == "slower" for r in s.rivals)]
    marked = sorted(float(cell.split()[0]) for cell in filled if cell.endswith("*"))
    assert marked == pytest.approx(sorted(s.best.latency_ms.typical for s in proven), rel=0.01)
    wins = re.search(r"is fastest on (.*?)\.( |$)", answer)
    counts = re.findall(r"(?:^|on )(\d+)", wins[1]) if wins else []
    assert sum(map(int, counts)) == len(proven) or "more" in wins[1]
    assert ("not proven" in answer) == any(s.rivals and s not in proven for s in standings)
    assert ("did not succeed" in answer) == (not all(record.succeeded for record in records))
    links = page.select("nav a")
    assert len(links) == len(records) and all(page.select(link["href"]) for link in links)


def test_a_slow_baseline_does_not_hide_the_runner_up():
    tie = headline(record_of([planted({"slow": 10, "a": 1, "b": 1.005}, named=True)]))
    assert re.fullmatch(
        r"a runs .* ms, and b is 0.\d% behind: a tie. The next, slow, takes [\d.]+x as long.", tie
    )
    lead = headline(record_of([planted({"slow": 10, "a": 1, "b": 1.2}, named=True)]))
    assert "1.20x as fast as the next, b. The baseline, slow, takes" in lead


def test_no_row_is_called_the_next_while_an_unproven_one_comes_before_it():
    record = record_of([planted({"a": 1, "b": 1.001, "c": 1.3, "d": 16})])
    record.rows[2].versus.verdict = "unclear"
    answer = headline(record)
    assert "Its lead over c" in answer and "The next" not in answer


def test_a_stored_time_that_lies_outside_its_calls_is_computed_again(test_data):
    path = test_data / "cases" / "time_outside_its_calls" / "record.json"
    rows = {
        row["runtime"]: row for row in csv.DictReader(edgegauge.render(path, "csv").splitlines())
    }
    low, time, high = (float(rows["mnn"][f"{name}_ms"]) for name in ("low", "time", "high"))
    assert time == pytest.approx(0.318, rel=0.03) and 0.25 < low < 0.318 < high < 0.4
    text = edgegauge.render(path, "text")
    assert "The next, onert" not in text and "computed again" in text
    record = edgegauge.load_record(path)
    assert record.rows[3].latency_ms.time == time and reloaded(record) == record


def test_a_large_lead_without_proof_is_not_called_close():
    answer = headline(record_of([planted({"b": 6, "a": 1}, named=True, generations=1)]))
    assert answer.startswith("a runs") and "not proven" in answer and "close" not in answer


def test_an_older_ratio_that_points_against_the_times_claims_nothing():
    record = record_of([planted({"a": 1, "b": 1.5}, named=True)])
    record.rows[1].versus = Versus(
        baseline=record.rows[0].id, ratio=0.8, low=0.7, high=0.9, verdict="faster"
    )
    _, answer, table = views(reloaded(record, edgegauge="0.1.0"))
    assert answer.startswith("a runs") and table[1][3] == "1.50x as slow, unclear"


def test_a_divergence_is_the_answer_for_a_wrong_row():
    run = record_of([planted({"a": "wrong"})])
    record = Profiling(
        edgegauge="0", created=run.created, machines=[], models=run.models, rows=run.rows
    )
    first = LayerError(
        position=3, type="Conv", tensor="t", error=1.0, tolerance=0.1, problem="is off"
    )
    record.rows[0].divergence = Divergence(first=first)
    assert (
        headline(record) == "a ran net.onnx with wrong output, so there is no time. "
        "On a, the first wrong operator is #3, Conv."
    )


def test_a_gain_has_one_figure_and_an_interval_both_sides():
    gains = [
        Versus(baseline="", ratio=0.885, low=0.8, high=0.98, verdict=v)
        for v in ("faster", "unclear")
    ]
    assert [describe_ratio(each).split()[0] for each in gains] == ["1.13x", "1.13x"]
    assert [describe_interval(1, 0.97, high) for high in (1.03, 1.4)] == ["±3.0%", "-3.0% +40%"]


def test_an_interval_that_leaves_the_axis_has_no_cap():
    record = record_of([planted({"a": 1, "b": 2})])
    record.rows[1].latency_ms.high = 50
    assert [w["class"] for w in html(record).figure.select(".whisker")] == [
        ["whisker"],
        ["whisker", "open-right"],
    ]


@pytest.mark.parametrize(("high", "word"), [(1.04, "pass"), (1.38, "unclear")])
def test_a_gate_passes_only_what_its_interval_proves_and_marks_no_best(high, word):
    record = record_of([planted({"old": 1, "new": 1.01}, named=True)])
    record.settings, new = Settings(fail_if_slower=0.05), record.rows[1]
    new.gate, new.versus.low, new.versus.high = Gate(limit=0.05, verdict="pass"), 0.76, high
    page, answer, table = views(record)
    assert table[1][1] == word and ("could hide one up to 1.38x" in answer) == (word == "unclear")
    assert not page.select(".best")


def test_tune_leads_with_its_objective():
    record = edgegauge.load_record(FIXTURES / "released/format1/tune.json")
    record.search.objective = "cold"
    page = html(record)
    assert page.select("th")[1].text == "cold start ms" and page.figure.b.text == "Cold start"
    assert f"Its cold start is {cells(page.table)[0][1]} ms" in page.h1.text


@pytest.mark.parametrize(("winner", "expected"), [(0, [1, 0.8]), (1, [1.25, 1])])
def test_an_older_search_shows_the_confirmed_ratio_and_not_the_races(winner, expected):
    record = edgegauge.load_record(FIXTURES / "released/format1/tune.json")
    default, challenger = record.rows[:2]
    record.search.challenger, record.search.winner = challenger.id, record.rows[winner].id
    challenger.trial.stage = "confirmed"
    challenger.versus = Versus(baseline=default.id, ratio=0.8, low=0.7, high=0.9, verdict="faster")
    assert [row.trial.relative for row in reloaded(record).rows[:2]] == expected


def test_eval_gives_latency_with_accuracy():
    page, answer, table = views(edgegauge.load_record(FIXTURES / "released/format1/eval.json"))
    assert table[0][[each.text for each in page.select("th")].index("time")] in answer


def test_compare_says_why_a_row_has_no_time():
    old, new = (record_of([planted({"a": 1, "b": b})]) for b in (2, "unsupported"))
    assert "the cause for b" in edgegauge.render(edgegauge.compare(old, new))


def test_the_same_run_on_given_inputs_gets_a_line_of_its_own(net, tmp_path):
    np.save(tmp_path / "generated.npy", np.ones((1, 24, 24, 3), "f"))
    records = [quick(net, "litert"), quick(net, "litert", inputs=tmp_path / "generated.npy")]
    assert [each.models[0].inputs[0].generated for each in records] == [True, False]
    _, made_up, given = edgegauge.render(records, "matrix").splitlines()
    assert "generated inputs" in made_up and "inputs generated.npy" in given


@pytest.mark.parametrize("falls_back", [True, False])
def test_doctor_gives_the_remedy_in_place_of_a_fallback(falls_back):
    gpu = Support(runtime="rt", backend="gpu", status="unusable", detail="why", remedy="how")
    gpu.falls_back = falls_back
    _write_supports(page := Page(None), [("gpu", gpu)])
    assert to_text(page).rstrip().endswith("  how" if falls_back else "  why; how")


def test_several_records_prove_only_a_wide_lead_and_leave_none_out():
    def answer(ms):
        return headline([record_of([planted({name: t})]) for name, t in (("a", 1), ("b", ms))])

    assert "2.00x as fast as the next" in answer(2) and "too close" in answer(1.02)
    language = edgegauge.load_record(FIXTURES / "released/5a13c47/llm.json")
    failed = record_of([planted({"a": 1, "b": "wrong"}, named=True)])
    said = headline([failed, language])
    assert "tokens/s" in said and "run of net.onnx at 2026-01-01 00:00 (b is wrong)" in said


def test_one_installed_runtime_has_one_line():
    ran, refused = (record_of([planted({"onert": t}, m)]) for t, m in ((1, "a"), ("failed", "b")))
    ran.rows[0].version, refused.rows[0].version = "1.30.0", "0.1.0"
    assert [line[0] for line in cells(html([ran, refused]).table)] == ["onert(1.30.0)"]


def test_the_terminal_has_one_table_until_the_rest_is_asked_for(tmp_path):
    (path := tmp_path / "r.json").write_bytes(
        edgegauge.to_json(record_of([planted({"a": 1, "b": 2})]))
    )
    brief, whole = (
        cli("report", path, *flags, COLUMNS="80").stdout for flags in ([], ["--details"])
    )
    assert brief.count("\nruntime ") == 1 and "p90" not in brief and "--details" in brief
    assert "p90" in whole and "Some CPU" in whole
