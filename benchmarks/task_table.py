"""The task that `inspect` finds for each of some real models, beside the true one.

Usage: task_table.py MODELS.csv

The columns are `model` (a path or an hf:// address), `origin`, `task` and `flags`. A model whose
task edgegauge has no name for, e.g. landmarks, has the task `other`, and should come out unknown.
"""

import csv
import json
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path


def found_task(model: str, flags: str) -> tuple[str, str]:
    """Return the task and its source, or "unknown" and the reason."""
    command = [sys.executable, "-m", "edgegauge", "inspect", model, *shlex.split(flags)]
    finished = subprocess.run([*command, "--json", "-"], capture_output=True, text=True)
    if finished.returncode:
        return "unknown", finished.stderr.strip().splitlines()[-1]
    contract = json.loads(finished.stdout)["model"]["contract"]
    task = contract.get("task", {})
    if "name" not in task:
        return "unknown", contract.get("doubt", "no reference ran")
    basis = task["basis"]["name"]
    remarks = [f"{basis['source']}: {basis['detail']}", task.get("decoding"), contract.get("doubt")]
    return task["name"], "; ".join(filter(None, remarks))


def main(path: str) -> None:
    outcomes = Counter[str]()
    print("| Model | Origin | True | Found | Why |\n|---|---|---|---|---|")
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            true, (found, why) = row["task"], found_task(row["model"], row["flags"])
            name = Path(row["model"]).name
            print(f"| {name} | {row['origin']} | {true} | {found} | {why} |", flush=True)
            if found == "unknown":
                outcomes["other, and unknown" if true == "other" else "unknown"] += 1
            else:
                outcomes["right" if found == true else "wrong"] += 1
    print(f"\n{dict(outcomes)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
