"""What Arm's Vela compiler estimates of a model on an Ethos-U."""

import csv
import importlib.metadata
import re
import tempfile
from pathlib import Path

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.record.profile import NpuEstimate
from edgegauge.runners.failure import CandidateError, with_cause
from edgegauge.sources.model import Model
from edgegauge.targets.local import execute_module

SIZES = {"u55": (32, 64, 128, 256), "u65": (256, 512), "u85": (128, 256, 512, 1024, 2048)}
ACCELERATORS = [f"ethos-{name}-{size}" for name, sizes in SIZES.items() for size in sizes]
REFUSAL = re.compile(r"operator: (.+?), ofm: '(.*)'\s+Reason: (.+)")


def require_vela(accelerator: str) -> str:
    """Returns its version."""
    if accelerator not in ACCELERATORS:
        raise InputError(f'--npu cannot be "{accelerator}". Choose from {", ".join(ACCELERATORS)}.')
    try:
        return importlib.metadata.version("ethos-u-vela")
    except importlib.metadata.PackageNotFoundError:
        raise InputError("--npu needs Vela. Run `pip install ethos-u-vela`.") from None


def estimate_npu(model: Model, accelerator: str) -> NpuEstimate:
    """Raises CandidateError."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Vela goes by the suffix.
        (folder / "model.tflite").symlink_to(model.path.absolute())
        arguments = ["--accelerator-config", accelerator, "--output-dir", "out", "model.tflite"]
        finished = execute_module("ethosu.vela", arguments, limits.CONVERT_SECONDS, folder)
        summary = next(folder.glob("out/*.csv"), None)
        compiled = next(folder.glob("out/*.tflite"), None)
        if finished.status != 0 or not summary or not compiled:
            raise CandidateError("failed", with_cause(f"Vela {finished.ending}", finished.log))
        figures = next(csv.DictReader(summary.read_text("utf-8").splitlines()))
        compiled_bytes = compiled.stat().st_size
    said = finished.stdout.decode("utf-8", "replace") + finished.stderr
    counts = {side: int(count) for side, count in re.findall(r"(CPU|NPU) operators = (\d+)", said)}

    def used(*memories: str) -> int:
        return round(1024 * sum(float(figures[f"{memory}_memory_used"]) for memory in memories))

    return NpuEstimate(
        accelerator=accelerator,
        vela=require_vela(accelerator),
        system=figures["system_config"],
        memory_mode=figures["memory_mode"],
        clock_hz=round(float(figures["core_clock"])),
        cycles=round(float(figures["cycles_total"])) if counts.get("NPU") else None,
        ms=1000 * float(figures["inference_time"]) if counts.get("NPU") else None,
        sram_bytes=used("sram"),
        dram_bytes=used("dram"),
        flash_bytes=used("on_chip_flash", "off_chip_flash"),
        compiled_bytes=compiled_bytes,
        multiply_accumulates=round(float(figures["nn_macs"])),
        npu_operators=counts.get("NPU", 0),
        cpu_operators=counts.get("CPU", 0),
        fallbacks=[
            f'{kind} "{tensor}": {reason.strip()}'
            for kind, tensor, reason in dict.fromkeys(REFUSAL.findall(said))
        ],
    )
