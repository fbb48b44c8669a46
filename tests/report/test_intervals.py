"""On the page of every kind of record, a drawn interval is the record's, or ends in an arrow."""

import math
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from generated_records import planted, random_rows, record_of
from support import FIXTURES

import edgegauge
from edgegauge.record.schema import Gate, Settings

STORED = sorted((FIXTURES / "released").glob("[5f]*/*.json"))


def widened(record, random):
    """Give it intervals from narrow to absurd, and return all their ends as the charts count."""
    ends = []

    def around(value):
        below, above = np.exp(random.choice([0.01, 0.2, 1.5], 2))
        ends.extend([value / below, value * above])
        return ends[-2:]

    for row in record.rows:
        if time := row.latency_ms.typical:
            row.latency_ms.low, row.latency_ms.high = around(time)
        for phase in (each for each in (row.llm.phases if row.llm else ()) if each.tokens_per_s):
            phase.low, phase.high = around(phase.tokens_per_s)
        if row.accuracy:
            ends += [100 * end for end in row.accuracy.headline[1:] if end is not None]
    for effect in record.search.effects if record.kind == "tune" else ():
        effect.low, effect.high = around(effect.ratio)
    return ends


def number(text):
    return float(re.search(r"-?[\d.]+(e[-+]\d+)?", text)[0])


def drawn_ends(figure):
    """Yield the place of each end that has no arrow, with the ticks of its axis."""
    ticks = [
        (number(i["style"][5:]), number(i.text))
        for i in figure.select(".axis i")
        if re.search(r"\d", i.text)
    ]
    for whisker in figure.select(".whisker"):
        left, right = map(number, whisker["style"].split(";"))
        for side, place in (("left", left), ("right", 100 - right)):
            if f"open-{side}" not in whisker["class"]:
                yield place, ticks
    ticks = [(number(t["y"]), number(t.text)) for t in figure.select(".tick[text-anchor=end]")]
    for bar in figure.select("line.range"):
        following = [each for each in bar.find_next_siblings(limit=2) if each.name == "text"]
        arrows = "".join(each.text for each in following)
        for arrow, end in (("▲", "y1"), ("▼", "y2")):
            if arrow not in arrows:
                yield number(bar[end]), ticks


def readings(place, ticks):
    """Return the values at that place on a linear and on a logarithmic axis, with a step's size."""
    (start, low), (end, high) = ticks[0], ticks[-1]
    part = (place - start) / (end - start)
    slack = abs((high - low) / (end - start)) * 0.1
    found = [(low + part * (high - low), slack)]
    if low > 0:
        value = low * (high / low) ** part
        found.append((value, value * abs(math.log(high / low) / (end - start)) * 0.1))
    return found


def check(record, seed):
    ends, checked = widened(record, np.random.default_rng(seed)), 0
    for figure in BeautifulSoup(edgegauge.render(record, "html"), "html.parser").select("figure"):
        for place, ticks in drawn_ends(figure):
            assert any(
                abs(value - end) <= slack for value, slack in readings(place, ticks) for end in ends
            ), figure.b.text
            checked += 1
    return checked


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_records(path):
    checked = sum(check(edgegauge.load_record(path), seed) for seed in range(8))
    assert checked or path.stem in ("compare", "import", "score", "validate", "quantize")


def test_generated_rankings():
    rows = (random_rows(np.random.default_rng(seed), "net.onnx") for seed in range(40))
    assert sum(check(record_of([each]), seed) for seed, each in enumerate(rows)) > 100


def gated(old, new):
    rows = planted({"old": old, "new": new}, named=True)
    record = record_of([rows])
    record.settings = Settings(seed=0, timeout=60, fail_if_slower=0.03)
    return record, rows[1]


def test_a_gate_blames_a_broken_baseline_and_says_what_it_lets_through():
    record, new = gated("failed", 1)
    new.gate = Gate(limit=0.03, verdict="fail", reason="has a baseline that is failed")
    answer = edgegauge.render(record).strip().splitlines()[0]
    assert "net.onnx on old is failed" in answer and "Regression" not in answer
    record, new = gated(1, 1.05)
    new.gate = Gate(limit=0.03, verdict="unclear", reason="looks 5% slower")
    assert "the gate lets it through" in edgegauge.render(record)


@pytest.mark.parametrize("width", [390, 1280])
def test_in_a_browser(width, browser):
    page = browser.new_page(viewport={"width": width, "height": 800})
    rows = planted({"a": 1, "b": 2, "c": 3})
    record = record_of([rows])
    for row, (below, above) in zip(rows, [(0.8, 1.5), (0.98, 1.02), (0.95, 1.2)], strict=True):
        time = row.latency_ms
        time.low, time.high = below * time.typical, above * time.typical
    page.set_content(edgegauge.render(record, "html"))
    page.get_by_role("button", name="95%").click()
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == [*"bca"]

    evaluation = edgegauge.load_record(FIXTURES / "released/format1/eval.json")
    scored = next(row for row in evaluation.rows if row.accuracy)
    evaluation.rows = [scored] * 12
    page.set_content(edgegauge.render(evaluation, "html"))
    badges = [each.bounding_box() for each in page.locator(".plot circle").all()]
    centres = [(box["x"], box["y"]) for box in badges]
    assert len(centres) == 12
    assert min(math.dist(a, b) for n, a in enumerate(centres) for b in centres[:n]) >= 18

    many = [record_of([planted({"a": 1}, f"a_long_name_of_model_{n}.onnx")]) for n in range(12)]
    quantizing = edgegauge.load_record(FIXTURES / "released/5a13c47/quantize.json")
    for records in (evaluation, many, quantizing):
        page.set_content(edgegauge.render(records, "html"))
        layouts = page.locator("table").evaluate_all(
            "(all) => all.map((each) => getComputedStyle(each).display)"
        )
        assert ({*layouts} == {"table"}) == (width == 1280)
    page.close()
