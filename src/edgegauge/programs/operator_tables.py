"""The tables of operator times that benchmark_model and mace_run print."""

import math
import re

from edgegauge.programs.program import NUMBER
from edgegauge.worker.profiler import Event

REGULAR_RUNS = "Regular Benchmark Runs"
PARTITION = re.compile("Delegate|^LITERT_")


def read_tflite_profile(text: str) -> list[Event]:
    """The main graph's table, which comes first. Later ones repeat its time in other ways."""
    regular = text.rpartition(REGULAR_RUNS)[2]
    table = re.search(r"= Run Order =+\n(.*\[node type\].*)\n((?:.*\t.*\n)+)", regular)
    if not table:
        return []
    heading, *rows = (
        [cell.strip() for cell in line.strip().split("\t")]
        for line in (table[1], *table[2].splitlines())
    )
    events = []
    for cells in (dict(zip(heading, row, strict=False)) for row in rows):
        if not re.fullmatch(NUMBER, cells.get("[avg ms]", "")):
            continue
        kind, name = cells["[node type]"], cells.get("[Name]", "")
        called = cells.get("[times called]", "")
        repeats = max(1, int(called)) if called.isdecimal() else 1
        ns = round(1e6 * float(cells["[avg ms]"]) * repeats)
        if name.startswith("Delegate/"):
            events.append(Event(kind, ns, part="kernel"))
        elif PARTITION.search(kind):
            events.append(Event(kind, ns, part="partition"))
        elif outputs := re.fullmatch(r"\[(.*)\](?::(\d{1,9}))?", name):
            node = int(outputs[2]) if outputs[2] else None
            events.append(Event(kind, ns, "builtin", node, outputs[1].split(", ")))
    return events


def read_mace_profile(text: str) -> list[Event]:
    table = text.partition("Sort by Run Order")[2].partition("Sort by")[0]
    heading, *rows = [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
        if "|" in line
    ] or [[]]
    events = []
    for cells in (dict(zip(heading, row, strict=False)) for row in rows):
        if not re.fullmatch(NUMBER, cells.get("Avg(ms)", "")) or "name" not in cells:
            continue
        weights, output = (
            [int(size) for size in re.findall(r"\d{1,9}", cells.get(key, ""))]
            for key in ("Filter Shape", "Output Shape")
        )
        ms, rate = float(cells["Avg(ms)"]), cells.get("GMACPS", "")
        events.append(
            Event(
                cells.get("Op Type", ""),
                round(1e6 * ms),
                names=(cells["name"],),
                inputs=[weights] if weights else [],
                outputs=[output] if output else [],
                multiply_accumulates=_operations(weights, output) if rate.strip("0.") else None,
            )
        )
    return events


def _operations(weights: list[int], output: list[int]) -> int | None:
    """Each weight is used once for each position of an NCHW output."""
    if len(weights) == len(output) == 4 and output[1] in (weights[0], weights[0] * weights[1]):
        return math.prod(weights) * output[0] * output[2] * output[3]
    return None
