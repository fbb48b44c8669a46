"""How much of a profiled call the operators account for, on each runtime.

Usage: python benchmarks/profiles.py MODEL...
"""

import sys
from pathlib import Path

import edgegauge
from edgegauge.record.schema import Row

CANDIDATES = [
    *("litert", "onnxruntime", "openvino", "mnn", "ncnn"),
    *("tflite-micro", "armnn:CpuRef", "onert"),
]


def cell(row: Row) -> str:
    profile = row.profile
    if not profile or not profile.total_ms or not profile.overhead:
        return f"no profile ({profile.reason})" if profile else row.status
    share = profile.operators_ms / profile.total_ms
    return f"{share:.0%}{'*' * bool(profile.gap)}, {profile.overhead.ratio:.1f}x"


def main(*models: str) -> None:
    print("| Model |", " | ".join(CANDIDATES), "|")
    print("|---" * (1 + len(CANDIDATES)) + "|")
    for model in models:
        rows = edgegauge.profile(model, CANDIDATES, time=4).rows
        print(f"| {Path(model).stem} |", " | ".join(map(cell, rows)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
