"""Reports from saved records, in every format, and the page in a real browser."""

import copy
import csv
import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import models
import numpy as np
import pytest
from bs4 import BeautifulSoup
from generated_records import planted, record_of
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import FIXTURES, SCREENS, cli, cut_off, quick

import edgegauge
from edgegauge.record.check import Agreement
from edgegauge.record.schema import FORMAT, DeviceState

STORED = sorted(FIXTURES.glob("released/format*/*.json"))
HOSTILE = ["<script>alert(1)<|script>", "=cmd()", "a|b", "[red]", "*b* `c` [d](e) _f_ &amp; \\"]


def stored(kind):
    return edgegauge.load_record(next(path for path in STORED if path.stem == kind))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("hostile"), " ".join(HOSTILE[1:] + HOSTILE[:1])
    model = models.chain_tflite(folder / name, "ADD", shape=(1, 5), name=f"{name}\x1b[2J")
    np.savez(folder / "d.npz", x=np.eye(5), y=[1, 2, 3, 4, 0])
    (folder / "names.txt").write_text("\n".join(HOSTILE))
    data = {"data": folder / "d.npz", "labels": folder / "names.txt"}
    return [quick(model, ["litert"] * 2, runs=16), edgegauge.evaluate(model, time=0.01, **data)]


def test_names_stay_text(hostile):
    name = hostile[0].rows[0].model
    markdown = (
        MarkdownIt("commonmark").enable("table").render(edgegauge.render(hostile, "markdown"))
    )
    for page, scripts in ((markdown, 0), (edgegauge.render(hostile, "html"), 1)):
        found = BeautifulSoup(page, "html.parser")
        assert len(found("script")) == scripts and not found.select("em, a:not([href^='#part'])")
        assert {name, *HOSTILE} <= {*found.strings}, "each is a whole cell or heading"
    terminal = edgegauge.render(hostile)
    assert name in terminal and "\x1b" not in terminal
    for kind in ("csv", "matrix"):
        cells = [
            cell
            for line in csv.reader(io.StringIO(edgegauge.render(hostile, kind)))
            for cell in line
        ]
        assert f"'{name}" in cells and not any(cell.startswith("=") for cell in cells)
    cases = ElementTree.fromstring(edgegauge.render(hostile, "junit")).iter("testcase")
    assert {case.get("classname") for case in cases} == {name}


def test_this_format_has_its_fixtures_and_a_newer_one_gets_a_message(tmp_path):
    assert f"format{FORMAT}" in {path.parent.name for path in STORED}
    (tmp_path / "r.json").write_text(json.dumps({"format": FORMAT + 1, "kind": "dream"}))
    done = cli("report", tmp_path / "r.json")
    assert done.returncode == 2 and "Upgrade edgegauge" in done.stderr


def test_a_missing_cell_of_the_matrix_is_empty():
    first = stored("run")
    second = copy.deepcopy(first)
    for row in second.rows:
        row.model, row.id = "other", f"other/{row.candidate}"
    second.rows[0].status = "wrong"
    head, line, *_ = csv.reader(io.StringIO(edgegauge.render([first, second], "matrix")))
    row = first.rows[0]
    assert head == ["Runtime(version)", row.model, "other"]
    assert line == [f"litert({row.version})", str(row.latency_ms.median), ""]


def test_saved_records_are_listed_and_the_latest_is_found(net, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path))
    assert cli("report", "latest").returncode == 2
    older, newer = quick(net, "litert"), quick(net, "litert:builtin")
    names = [line.split()[0] for line in cli("report").stdout.splitlines()[1:3]]
    assert names == [Path(record.path).stem for record in (newer, older)]
    assert cli("report", "latest", "--details").stdout == edgegauge.render(newer)
    assert edgegauge.render("latest~1") == edgegauge.render(names[1]) == edgegauge.render(older)


def test_inspect_writes_a_page(net, tmp_path):
    assert cli("inspect", net, "--html", tmp_path / "i.html").returncode == 0
    assert "<h1>net.tflite runs as it is on litert" in (tmp_path / "i.html").read_text()


CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, n) => sum + v * [0.2126, 0.7152, 0.0722][n], 0.05);
  const paper = light(getComputedStyle(document.querySelector("section")).backgroundColor);
  const inks = [...document.querySelectorAll("td, th, dt, p, figcaption")]
    .map((e) => light(getComputedStyle(e).color));
  return [paper, Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)))];
}"""


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_the_page_in_chromium(width, scheme, browser, hostile, tmp_path):
    warming = stored("run")
    warming.models[0].states = [DeviceState(seconds=n, celsius=40 + n) for n in range(3)]
    records = [*hostile, warming, *(stored(path.stem) for path in STORED if path.stem != "run")]
    (tmp_path / "r.html").write_text(edgegauge.render(records, "html"))
    page, requests, complaints = (
        browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme),
        [],
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: complaints.append(found))
    page.goto((tmp_path / "r.html").as_uri())
    assert requests == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    background, contrast = page.evaluate(CONTRAST)
    assert contrast >= 4.5 and (background < 0.2) == (scheme == "dark")
    titles = {
        "Latency",
        "Distribution",
        "Cold start",
        "Over time",
        "Temperature",
        "Where the time goes",
        "Accuracy against latency",
        "Effects",
    }
    assert titles <= {*page.locator("figcaption b").all_inner_texts()}
    assert all(page.locator(".strip:not(.axis) .value, td.red, td.yellow").all_inner_texts())
    table = page.locator("table", has=page.locator("th", has_text="share")).first
    for direction in (False, True):
        table.get_by_role("button", name="share").click()
        place = table.locator("th").all_text_contents().index("share") + 1
        shares = [
            float(text[:-1]) for text in table.locator(f"td:nth-child({place})").all_inner_texts()
        ]
        assert shares == sorted(shares, reverse=direction) and len({*shares}) > 2
    assert not complaints


@pytest.mark.parametrize(("width", "media"), SCREENS)
def test_nothing_is_cut_off(width, media, browser, tmp_path):
    long = "a_detector_with_a_very_long_name_640x640_int8_per_channel"
    times = {f"onnxruntime:cpu,optimize=extended,threads={n}": n for n in (1, 2, 3)} | {
        "mnn": "wrong"
    }
    wide = record_of([planted(times, f"{long}_{n}.onnx") for n in range(9)])
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.emulate_media(media=media)
    for records in (wide, *(stored(path.stem) for path in STORED), [wide, stored("run")]):
        page.set_content(edgegauge.render(records, "html"))
        assert cut_off(page) == []
        assert not re.search("`|###", page.locator("body").inner_text())


def test_a_usual_ranking_is_a_table_on_a_desktop(browser):
    rows = planted({"onnxruntime": 8, "paddle-lite": 40, "ncnn": 9}, noise=0.1)
    for row, route in zip(rows, ([], ["tflite-to-onnx", "x2paddle"], ["pnnx"]), strict=True):
        row.route, row.applied.precision = route, "fp32"
        row.applied.threads, row.applied.threads_controlled = None, False
        agreement = Agreement(task="classification", value=1, agrees=True, summary="top class 5/5")
        row.check = replace(row.check, agreement=agreement)
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_content(edgegauge.render(record_of([rows]), "html"))
    table = page.locator("table").first
    assert table.evaluate("(table) => getComputedStyle(table).display") == "table"
    assert cut_off(page) == []


@pytest.mark.parametrize("width", [320, 375, 1280])
def test_an_axis_label_is_at_its_tick_and_on_the_page(width, browser):
    # Times this close together put a tick near each end of some axis.
    times = np.geomspace(0.0005, 0.005, 40)
    record = record_of([planted({"a": ms, "b": 1.3 * ms}, f"{ms}.onnx") for ms in times])
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_content(edgegauge.render(record, "html"))
    labels = page.locator(".axis i").evaluate_all("""(labels) => labels.map((label) => {
      const [box, track] = [label, label.parentNode].map((e) => e.getBoundingClientRect());
      const at = parseFloat(label.style.getPropertyValue("--at"));
      return [at, box.left, track.left + track.width * at / 100, box.right];
    })""")
    assert max(at for at, *_ in labels) > 99
    for at, left, tick, right in labels:
        assert 0 <= left <= tick <= right <= width
        assert not 15 < at < 85 or (left + right) / 2 == pytest.approx(tick, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_outputs_sort_by_their_error_and_code_can_be_copied(browser, tmp_path):
    rows = planted({"a": 1, "b": 2, "c": 3, "d": "wrong"})
    for row, error in zip(rows, (2e-3, 9e-7, 1e-5), strict=False):
        row.check = replace(row.check, error=error)
    (tmp_path / "r.html").write_text(edgegauge.render(record_of([rows]), "html"))
    page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
    page.goto((tmp_path / "r.html").as_uri())
    page.get_by_role("button", name="output").click()
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == [*"bcad"]
    page.get_by_role("button", name="Copy", exact=True).click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("edgegauge run net.onnx")
