"""How often the gates are right.

Usage: python benchmarks/gates.py MODEL.tflite [TRIALS]

The planted slowdown is LiteRT kept busy for 5% longer. The unchanged model is the same file twice.
`compare` gets every two successive unchanged runs.
"""

import statistics
import sys
from itertools import pairwise
from pathlib import Path

import edgegauge

sys.path.append(str(Path(__file__).parent.parent / "tests" / "plugin"))


def main(model: str, trials: str = "40") -> None:
    planted, unchanged = [], []
    for _ in range(int(trials)):
        planted.append(edgegauge.run(model, ["faulty", "faulty,slower=0.05"], fail_if_slower="3%"))
        unchanged.append(edgegauge.run([model, model], fail_if_slower="3%"))
    print(f"planted 5%: failed {sum(not each.succeeded for each in planted)} of {trials}")
    print(f"unchanged: passed {sum(each.succeeded for each in unchanged)} of {trials}")
    comparisons = [edgegauge.compare(old, new) for old, new in pairwise(unchanged)]
    ratios = [row.versus for each in comparisons for row in each.rows]
    print(
        f"compare: {sum(not each.succeeded for each in comparisons)} false alarms in "
        f"{len(comparisons)}; it would catch "
        f"{statistics.median(r.ratio / r.low for r in ratios):.2f}x"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
