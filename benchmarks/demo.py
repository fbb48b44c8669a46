"""Whether `make demo` is quick, tight, and says the same each time.

Usage: python benchmarks/demo.py [RUNS]

Two runs contradict each other if each calls the other's fastest slower, or if their intervals for
one pair of candidates do not overlap.
"""

import itertools
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import edgegauge

ROOT = Path(__file__).parent.parent


def demo() -> tuple[float, edgegauge.Record]:
    started = time.monotonic()
    finished = subprocess.run(
        ["make", "demo"], cwd=ROOT, capture_output=True, text=True, check=True
    )
    seconds = time.monotonic() - started
    return seconds, edgegauge.load_record(re.findall("record saved as (.+)", finished.stderr)[0])


def main(runs: str = "10") -> None:
    demo()  # Warms the caches.
    walls, widest, tables = [], [], []
    for _ in range(int(runs)):
        seconds, record = demo()
        table = {(row.versus.baseline, row.id): row.versus for row in record.rows if row.versus}
        close = {pair: versus for pair, versus in table.items() if versus.ratio <= 2}
        walls.append(seconds)
        widest.append(max((each.high / each.ratio - 1 for each in close.values()), default=0))
        tables.append(table)
        shown = (
            f"{row.rpartition('/')[2]} {each.ratio:.2f} ±{each.high / each.ratio - 1:.1%}"
            for (_, row), each in close.items()
        )
        (model,) = record.models
        print(f"{seconds:.1f} s, {model.generations} generations, {model.baseline}:", *shown)
    opposed = apart = 0
    for ours, theirs in itertools.combinations(tables, 2):
        opposed += any(
            each.verdict == theirs[pair[::-1]].verdict == "slower"
            for pair, each in ours.items()
            if pair[::-1] in theirs
        )
        apart += any(
            each.low > theirs[pair].high or each.high < theirs[pair].low
            for pair, each in ours.items()
            if pair in theirs
        )
    print(f"wall time: median {statistics.median(walls):.1f} s, longest {max(walls):.1f} s")
    print(f"widest interval within twice the best: median ±{statistics.median(widest):.1%}")
    print(f"runs with all of those within ±5%: {sum(each <= 0.05 for each in widest)} of {runs}")
    print(f"pairs of runs with opposite verdicts: {opposed}; with intervals apart: {apart}")


if __name__ == "__main__":
    main(*sys.argv[1:])
