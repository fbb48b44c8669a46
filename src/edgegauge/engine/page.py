"""What a browser's page shows at the end, and what a reader must know of times from one."""

from collections.abc import Iterator, Sequence

import msgspec

from edgegauge.record.schema import Browser, Row
from edgegauge.targets.browser.tab import RankedRow
from edgegauge.targets.connection import Connection
from edgegauge.worker.protocol import Frame

# As in worker/web/loop.js.
STEPS_IN_A_GROUP, MAX_GROUP_NS = 100, 100e6


def show_ranking(connection: Connection, tables: Sequence[Sequence[Row]]) -> None:
    """Each table has one model's rows."""
    ranked = []
    for rows in tables:
        # A search has put its winner first.
        is_search = any(row.trial for row in rows)
        for row in rows if is_search else sorted(rows, key=lambda row: _time(row) or float("inf")):
            ranked.append(RankedRow(row.id, row.outcome, _time(row), row.reason or _versus(row)))
    connection.request(Frame(msgspec.json.encode(ranked), command="conclude"))


def _versus(row: Row) -> str | None:
    """So that the order alone is not taken for a proof."""
    if not (versus := row.versus) or row.trial:
        return None
    return f"{versus.ratio:.2f} times the time of {versus.baseline}: {versus.verdict}"


def _time(row: Row) -> float | None:
    if row.status != "ok":
        return None
    return row.trial.objective_ms if row.trial else row.latency_ms.typical


def notes_on_browser(browser: Browser) -> Iterator[str]:
    adapter = (
        f"Its WebGPU adapter is {browser.adapter}."
        if browser.adapter
        else "It has no WebGPU adapter."
    )
    yield (
        "A page cannot pin or pause a candidate, or read temperatures, memory or other programs' "
        f"load. Its timer counts in steps of {browser.timer_step_ns / 1000:g} µs. {adapter}"
    )
    if not browser.has_threads:
        yield "The browser gave the page no shared memory, so every row has one thread."


def notes_on_page_row(row: Row, browser: Browser) -> Iterator[str]:
    if size := row.applied.download_bytes:
        yield f"a visitor downloads {size / 1e6:.1f} MB: the model, and the runtime with gzip"
    group_ns, ms = (
        min(STEPS_IN_A_GROUP * browser.timer_step_ns, MAX_GROUP_NS),
        row.latency_ms.typical,
    )
    if ms and 1e6 * ms < group_ns and not row.replay:
        yield "its calls are too short for the timer, so its percentiles are of means of several"
