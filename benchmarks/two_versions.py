"""The precision of this checkout beside that of another, in runs that alternate.

Usage: python benchmarks/two_versions.py OTHER_CHECKOUT MODEL [TRIALS [SECONDS]]

Each run times two identical candidates, so the true ratio is 1. Both versions use this Python.
"""

import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

THIS = Path(__file__).parent.parent


def trial(checkout: Path, model: str, seconds: str) -> dict:
    command = [sys.executable, "-m", "edgegauge", "run", model, "-r", "litert", "-r", "litert"]
    command += [f"--time={seconds}", "--json=-", "--quiet"]
    variables = os.environ | {"PYTHONPATH": str(checkout / "src")}
    record = json.loads(subprocess.check_output(command, env=variables))
    row = record["rows"][1]
    return row["versus"] | {"generations": len(row["generations"])}


def summary(found: list[dict]) -> str:
    error = math.sqrt(statistics.fmean(math.log(each["ratio"]) ** 2 for each in found))
    margin = statistics.median(each["high"] / each["ratio"] - 1 for each in found)
    generations = statistics.median(each["generations"] for each in found)
    alarms = sum(each["verdict"] in ("faster", "slower") for each in found)
    return (
        f"rms error {error:.2%}, median interval ±{margin:.2%}, {generations:g} generations, "
        f"{alarms} false alarms in {len(found)}"
    )


def main(other: str, model: str, trials: str = "16", seconds: str = "3") -> None:
    found: dict[Path, list[dict]] = {THIS: [], Path(other): []}
    for checkout in found:
        # Fills the caches.
        trial(checkout, model, "0.1")
    for number in range(int(trials)):
        for checkout in [*found][:: 1 if number % 2 else -1]:
            found[checkout].append(trial(checkout, model, seconds))
    for checkout, results in found.items():
        print(f"{checkout}: {summary(results)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
