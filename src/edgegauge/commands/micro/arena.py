"""A model's arena in the host's TFLite Micro."""

import json
import re
import tempfile
from pathlib import Path

from edgegauge import limits
from edgegauge.data.tensor_files import write_archive
from edgegauge.record.profile import Allocation, Arena, Fit
from edgegauge.runners.failure import CandidateError, with_cause
from edgegauge.sources.model import Model
from edgegauge.targets.local import execute_module
from edgegauge.worker.tensors import Sample

PART = re.compile(r"Arena allocation (total|head|tail) (\d+) bytes")
CATEGORY = re.compile(
    r"'(.+?)' used (\d+) bytes with alignment overhead \(requested (\d+) bytes for (\d+) "
)


def measure_arena(fit: Fit, model: Model, sample: Sample, seed: int) -> None:
    """Raises CandidateError."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_archive(folder / "inputs.npz", {str(n): v for n, v in enumerate(sample.values())})
        arguments = [str(model.path), "inputs.npz", str(len(model.facts.outputs)), str(seed)]
        finished = execute_module("edgegauge.worker.arena", arguments, limits.READ_SECONDS, folder)
    parts = {part: int(size) for part, size in PART.findall(finished.stderr)}
    if finished.status != 0 or len(parts) < 3:
        reason = with_cause(f"the search for the arena {finished.ending}", finished.log)
        raise CandidateError("failed", reason, finished.log)
    found = json.loads(finished.stdout.splitlines()[-1])
    fit.smallest_arena_bytes = found["smallest"]
    fit.calls_per_result = found["calls"] if max(found["calls"]) > 1 else []
    fit.arena = Arena(
        total_bytes=parts["total"],
        non_persistent_bytes=parts["head"],
        persistent_bytes=parts["tail"],
        allocations=[
            Allocation(
                category=name, used_bytes=int(used), requested_bytes=int(asked), count=int(count)
            )
            for name, used, asked, count in CATEGORY.findall(finished.stderr)
        ],
    )
