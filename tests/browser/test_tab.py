"""A tab that is killed, reloaded or hidden, and what the page shows."""

import contextlib
import threading
import time

import psutil
import pytest
from rigs.link import waiting
from support import cut_off, need_browser, quick

CANDIDATES = ["onnxruntime", "faulty-web,fault=stall", "faulty-web"]
SILENT_SECONDS = 6
SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def tab_processes():
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            words = " ".join(process.cmdline())
            if "--type=renderer" in words or ("-contentproc" in words and words.endswith(" tab")):
                yield process


def signal_tabs(method):
    for process in [*tab_processes()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            getattr(process, method)()


@pytest.mark.parametrize("kind", ["chromium", "firefox"])
def test_a_killed_tab_costs_the_row_whose_turn_it_was(kind, onnx_net):
    timers = []

    def kill_when_stalled(text, done):
        for timer in timers:
            timer.cancel()
        if "waiting for the browser" in text and timers:
            timers.append(threading.Timer(0, None))
        elif "timing" in text and not any(timer.function is None for timer in timers):
            timers.append(threading.Timer(SILENT_SECONDS, signal_tabs, ["kill"]))
            timers[-1].start()

    record = quick(
        onnx_net, CANDIDATES, target=need_browser(kind), runs=200, progress=kill_when_stalled
    )
    timers[-1].cancel()
    assert [row.status for row in record.rows] == ["ok", "failed", "ok"]
    assert "lost its tab" in record.rows[1].reason
    assert record.rows[2].latency_ms.count == 200 and record.rows[2].versus


def test_a_tab_that_dies_without_a_word_is_opened_again_and_ends_with_the_ranking(
    browser, onnx_net, tmp_path
):
    flags = [word for each in CANDIDATES for word in ("-r", each)]
    with (
        waiting(tmp_path, "run", onnx_net, *flags, "--runs=200") as job,
        browser.new_context(viewport={"width": 390, "height": 800}) as context,
    ):
        page = context.new_page()
        page.goto(job.link)
        page.evaluate(
            "new Promise((seen) => { new BroadcastChannel('faults').onmessage = () => seen(); })"
        )
        assert "timing" in page.inner_text("#status")
        signal_tabs("kill")
        job.read_until("open the link again")
        page = context.new_page()
        page.goto(job.link)
        page.wait_for_selector("#rows tr", timeout=120_000)
        rows, shown = job.finish()["rows"], page.locator("#rows tr").all_inner_texts()
        assert not cut_off(page)
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"]
    assert " ms" in shown[0] and " ms" in shown[1] and "lost its tab" in shown[2]


def test_a_hidden_tab_spoils_no_sample(browser, net, tmp_path):
    frozen_ms = 3000
    with (
        waiting(tmp_path, "run", net, "-r", "litert", "-r", "litert", "--time=6") as job,
        browser.new_context() as context,
    ):
        page = context.new_page()
        page.goto(job.link)
        page.wait_for_selector("#status:has-text('timing')", timeout=120_000)
        page.wait_for_timeout(1500)
        page.evaluate(SET_HIDDEN, True)
        job.read_until("its tab is hidden")
        # As a phone does.
        signal_tabs("suspend")
        time.sleep(frozen_ms / 1000)
        signal_tabs("resume")
        page.evaluate(SET_HIDDEN, False)
        page.wait_for_selector("#rows tr", timeout=120_000)
        rows = job.finish()["rows"]
    assert [row["status"] for row in rows] == ["ok", "ok"]
    turns = [turn for row in rows for each in row["generations"] for turn in each["turns_ns"]]
    assert max(map(sum, turns)) < 1e6 * frozen_ms


def test_a_reload_costs_at_most_one_row(browser, net, tmp_path):
    flags = ["-r", "litert"] * 3
    with waiting(tmp_path, "run", net, *flags, "--time=5") as job, browser.new_context() as context:
        page = context.new_page()
        page.goto(job.link)
        page.wait_for_selector("#status:has-text('timing')", timeout=120_000)
        page.wait_for_timeout(1500)
        page.reload()
        page.wait_for_selector("#rows tr", timeout=120_000)
        rows = job.finish()["rows"]
    assert sum(row["status"] == "ok" and bool(row["generations"]) for row in rows) >= 2


def test_a_tab_that_dies_between_requests_costs_no_row(net):
    kills = []

    def kill_once(text, done):
        if "timing" in text and not kills:
            kills.append(signal_tabs("kill"))

    record = quick(net, ["litert"] * 2, target=need_browser(), runs=4, progress=kill_once)
    assert kills and record.succeeded and record.rows[1].versus
