"""Time and memory of `edgegauge report` in all formats at once, for 1,000 rows and for 10,000.

Usage: python benchmarks/reports.py MODEL.tflite

The rows are copies of those of a real run with five candidates and the default budget.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

import edgegauge

CANDIDATES = ["litert", "litert:builtin", "onnxruntime", "mnn", "openvino"]
FORMATS = ("html", "markdown", "csv", "matrix", "junit")
# It starts the report, so that the peak is not inherited from this process.
LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(status)
"""


def main(model: str) -> None:
    real = edgegauge.run(model, CANDIDATES)
    samples = sum(row.latency_ms.count for row in real.rows) // len(real.rows)
    for count in (1_000, 10_000):
        record = replace(real, models=[], rows=[])
        for name in (f"model {number}" for number in range(count // len(real.rows))):
            rows = [replace(row, model=name, id=f"{name}/{row.candidate}") for row in real.rows]
            record.models.append(replace(real.models[0], name=name, baseline=rows[0].id))
            record.rows += rows
        with tempfile.TemporaryDirectory() as folder:
            size = Path(folder, "record.json").write_bytes(edgegauge.to_json(record))
            flags = [word for name in FORMATS for word in (f"--{name}", f"out.{name}")]
            command = [sys.executable, "-m", "edgegauge", "report", "record.json", *flags]
            started = time.monotonic()
            peak = int(
                subprocess.check_output([sys.executable, "-c", LAUNCHER, *command], cwd=folder)
            )
            print(
                f"{count} rows of {samples} samples, {size / 1e6:.0f} MB: "
                f"{time.monotonic() - started:.1f} s, {peak * 1024 / 1e6:.0f} MB, "
                f"a page of {os.path.getsize(f'{folder}/out.html') / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
