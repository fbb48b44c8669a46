"""How often a default `run` calls one of two identical candidates faster than the other.

Usage: python benchmarks/false_verdicts.py MODEL [TRIALS]
"""

import sys
from collections import Counter

import edgegauge


def main(model: str, trials: str = "40") -> None:
    records = (edgegauge.run(model, ["litert", "litert"]) for _ in range(int(trials)))
    print(dict(Counter(record.rows[1].versus.verdict for record in records)))


if __name__ == "__main__":
    main(*sys.argv[1:])
