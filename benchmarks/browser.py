"""How precise and how faithful the times from a browser are.

Usage: python benchmarks/browser.py precision [TRIALS [chromium|firefox [MODEL]]]
       python benchmarks/browser.py faithfulness [RUNS [MODEL]]

`precision` sets each runtime against itself for 15 s, in a new browser each time. In every second
trial the tab is also killed after the second generation, so the run spans two lives of the page.
`faithfulness` follows each batch of turns with a bare loop in another Worker of the same Chromium.
"""

import contextlib
import io
import math
import re
import shutil
import statistics
import sys
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

import edgegauge
from edgegauge.runners import pool
from edgegauge.stats.intervals import mean_interval
from edgegauge.timing.measurement import Calls, Measurement

RUNTIMES = ("litert-js", "onnxruntime-web")
MODEL, SECONDS = "zoo:mobilenet_v2", 15
BARE_LOOP = Path(__file__).with_name("browser_loop.js").read_text()
START_LOOP = """([source, runtime, shape]) => {
    window.bare?.terminate();
    window.bare = new Worker(URL.createObjectURL(new Blob([source], {type: "text/javascript"})));
    const model = performance.getEntries().findLast((e) => /[.](onnx|tflite)$/.test(e.name)).name;
    bare.postMessage({base: location.href, runtime, model, shape});
    return new Promise((resolve) => { bare.onmessage = () => resolve(); });
}"""
RUN_LOOP = """(calls) => new Promise((resolve) => {
    bare.onmessage = (event) => resolve(event.data);
    bare.postMessage({calls});
})"""


def kill_tabs() -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            words = " ".join(process.cmdline())
            if "--type=renderer" in words or ("-contentproc" in words and words.endswith(" tab")):
                process.kill()


def identical(model: str, runtime: str, kind: str, *, reloads: bool) -> edgegauge.Record:
    stop, stops = pool.WorkerPool.stop, []

    def stop_and_kill(self: pool.WorkerPool, workers: list) -> None:
        stop(self, workers := list(workers))
        stops.extend([None] * (len(workers) == 2))
        if reloads and len(workers) == 2 and len(stops) == 2:
            kill_tabs()

    pool.WorkerPool.stop = stop_and_kill
    try:
        return edgegauge.run(model, [runtime, runtime], target=f"browser:{kind}", time=SECONDS)
    finally:
        pool.WorkerPool.stop = stop


def precision(trials: str = "24", kind: str = "chromium", model: str = MODEL) -> None:
    found: dict[str, list] = {}
    for trial in range(int(trials)):
        runtime, reloads = RUNTIMES[trial // 2 % 2], bool(trial % 2)
        record = identical(model, runtime, kind, reloads=reloads)
        if not record.succeeded:
            raise SystemExit(edgegauge.render(record))
        for group in ("all", runtime, "with a reload" if reloads else "without a reload"):
            found.setdefault(group, []).append(record.rows[1])
    for group, rows in found.items():
        rms = math.sqrt(statistics.fmean(math.log(row.versus.ratio) ** 2 for row in rows))
        covered = sum(row.versus.low <= 1 <= row.versus.high for row in rows)
        ms = statistics.median(row.latency_ms.typical for row in rows)
        print(
            f"{group}: {ms:.0f} ms, rms error {rms:.2%}, {covered} of {len(rows)} intervals cover"
        )


def faithfulness(runs: str = "3", model: str = MODEL) -> None:
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        for runtime in RUNTIMES:
            pairs = [
                each for _ in range(int(runs)) for each in beside_loop(browser, model, runtime)
            ]
            centre, half = mean_interval([statistics.median(each) for each in pairs])
            low, ratio, high = (math.exp(centre + side * half) for side in (-1, 0, 1))
            print(f"{runtime}: {ratio:.3f} [{low:.3f}, {high:.3f}] in {len(pairs)} generations")


def beside_loop(browser: object, model: str, runtime: str) -> list[list[float]]:
    """Return, for each generation, the logs of a batch's median call over the loop's after it."""
    page, said, play = browser.new_page(), io.StringIO(), pool.WorkerPool.play
    logs: dict[frozenset, list[float]] = {}

    def open_link(text: str, done: float | None) -> None:
        if page.url == "about:blank" and (link := re.search(r"http://\S+", said.getvalue())):
            page.goto(link[0])

    def play_and_loop(self: pool.WorkerPool, turns: list[pool.Turn], cores: list[int]) -> object:
        started, workers = time.monotonic(), frozenset(turn.worker for turn in turns)
        if not (known := next((each for each in logs if each & workers), None)):
            (shape,) = turns[0].worker.setup.artifact.shapes.values()
            page.evaluate(START_LOOP, [BARE_LOOP, runtime, shape])
        started -= time.monotonic()
        played, failures = play(self, turns, cores)
        started += time.monotonic()
        skip = Measurement(
            turns[0].worker.setup, Calls([], turns[0].expected_seconds / turns[0].calls)
        ).lead_in_calls
        ours = [ns / 1e6 for each in played for ns in each.times[min(skip, len(each.times) - 1) :]]
        bare = page.evaluate(RUN_LOOP, len(ours) + skip + 1)[skip + 1 :]
        ratio = statistics.median(ours) / statistics.median(bare)
        logs.setdefault(known or workers, []).append(math.log(ratio))
        # Or the loop's time would be taken from the turns.
        self._connection.seconds_waiting += time.monotonic() - started
        return played, failures

    pool.WorkerPool.play = play_and_loop
    try:
        with contextlib.redirect_stderr(said):
            edgegauge.run(
                model, [runtime] * 2, target="browser:local", time=SECONDS, progress=open_link
            )
    finally:
        pool.WorkerPool.play = play
        page.close()
    return [*logs.values()]


if __name__ == "__main__":
    {"precision": precision, "faithfulness": faithfulness}[sys.argv[1]](*sys.argv[2:])
