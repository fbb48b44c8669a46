"""The wall time and the lead's interval of a default `run`, beside those of another checkout.

Usage: python benchmarks/decision.py OTHER_CHECKOUT MODEL [PAIRS [cold]]

Both versions use this Python, in runs that alternate. With `cold`, nothing is converted yet.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from edgegauge.envs.folders import environments_folder

THIS = Path(__file__).parent.parent


class Outcome(NamedTuple):
    seconds: float
    ratio: float
    margin: float
    verdict: str


def trial(checkout: Path, model: str, cache: Path, *, is_cold: bool) -> Outcome:
    for kind in ("converted", "references") if is_cold else ():
        shutil.rmtree(cache / kind, ignore_errors=True)
    search = [str(checkout / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(search), "EDGEGAUGE_CACHE_DIR": str(cache)}
    variables["EDGEGAUGE_ENVS_DIR"] = str(environments_folder())
    command = [sys.executable, "-m", "edgegauge", "run", model, "--json=-", "--quiet"]
    started = time.monotonic()
    output = subprocess.check_output(command, env=os.environ | variables)
    seconds = time.monotonic() - started
    ratios = [row["versus"] for row in json.loads(output)["rows"] if row["versus"]]
    lead = min(ratios, key=lambda each: each["ratio"])
    return Outcome(seconds, lead["ratio"], lead["high"] / lead["ratio"] - 1, lead["verdict"])


def main(other: str, model: str, pairs: str = "10", cold: str = "") -> None:
    found: dict[Path, list[Outcome]] = {THIS: [], Path(other): []}
    with tempfile.TemporaryDirectory() as scratch:
        caches = {checkout: Path(scratch, str(n)) for n, checkout in enumerate(found)}
        for checkout, cache in caches.items():
            # Fetches the model, and fills the caches.
            print(f"{checkout}, first run: {trial(checkout, model, cache, is_cold=False)}")
        for number in range(int(pairs)):
            for checkout in [*found][:: 1 if number % 2 else -1]:
                found[checkout].append(trial(checkout, model, caches[checkout], is_cold=bool(cold)))
    for checkout, outcomes in found.items():
        shown = (f"{o.seconds:.1f} s {o.ratio:.3f} ±{o.margin:.1%} {o.verdict}" for o in outcomes)
        print(f"{checkout}: {'; '.join(shown)}")
    ours, theirs = found.values()
    walls = [a.seconds / b.seconds for a, b in zip(ours, theirs, strict=True)]
    met = sum(wall <= 0.6 and each.margin <= 0.025 for wall, each in zip(walls, ours, strict=True))
    margins = (statistics.median(each.margin for each in side) for side in (ours, theirs))
    print(f"wall time over the other's: median {statistics.median(walls):.2f}")
    print("the lead's median interval: ±{:.1%}, and the other's ±{:.1%}".format(*margins))
    print(f"at most 0.6 of the time with the lead within ±2.5%: {met} of {pairs}")


if __name__ == "__main__":
    main(*sys.argv[1:])
