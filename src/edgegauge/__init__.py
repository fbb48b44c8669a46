"""Which runtime, backend and settings run a model fastest, and is the output still right?"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgegauge.commands.capture.command import capture
    from edgegauge.commands.challenge.score import score
    from edgegauge.commands.challenge.validate import validate
    from edgegauge.commands.compare import compare
    from edgegauge.commands.doctor.command import doctor
    from edgegauge.commands.evaluate import evaluate
    from edgegauge.commands.export import export
    from edgegauge.commands.import_logs.command import import_logs
    from edgegauge.commands.inspect import inspect
    from edgegauge.commands.install import clean, install
    from edgegauge.commands.llm import llm
    from edgegauge.commands.micro.command import micro
    from edgegauge.commands.profile import profile
    from edgegauge.commands.quantize.command import quantize
    from edgegauge.commands.run import run
    from edgegauge.commands.suite.command import run_suite
    from edgegauge.commands.tune.command import tune
    from edgegauge.engine.records import Interrupted
    from edgegauge.engine.saving import load_record
    from edgegauge.errors import EdgegaugeError, InputError, TargetError
    from edgegauge.lab.client import Lab
    from edgegauge.record.files import to_json
    from edgegauge.record.schema import Record, Row
    from edgegauge.report.formats import render
    from edgegauge.sources.live_module import from_torch

__version__ = "0.2.0"
__all__ = [
    "EdgegaugeError",
    "InputError",
    "Interrupted",
    "Lab",
    "Record",
    "Row",
    "TargetError",
    "capture",
    "clean",
    "compare",
    "doctor",
    "evaluate",
    "export",
    "from_torch",
    "import_logs",
    "inspect",
    "install",
    "llm",
    "load_record",
    "micro",
    "profile",
    "quantize",
    "render",
    "run",
    "run_suite",
    "score",
    "to_json",
    "tune",
    "validate",
]

_HOMES = {
    "errors": ("EdgegaugeError", "InputError", "TargetError"),
    "engine.records": ("Interrupted",),
    "commands.capture.command": ("capture",),
    "commands.doctor.command": ("doctor",),
    "commands.import_logs.command": ("import_logs",),
    "commands.inspect": ("inspect",),
    "commands.install": ("clean", "install"),
    "commands.micro.command": ("micro",),
    "commands.profile": ("profile",),
    "commands.evaluate": ("evaluate",),
    "commands.export": ("export",),
    "commands.challenge.validate": ("validate",),
    "commands.challenge.score": ("score",),
    "commands.quantize.command": ("quantize",),
    "commands.llm": ("llm",),
    "commands.compare": ("compare",),
    "report.formats": ("render",),
    "commands.suite.command": ("run_suite",),
    "lab.client": ("Lab",),
    "commands.run": ("run",),
    "commands.tune.command": ("tune",),
    "sources.live_module": ("from_torch",),
    "engine.saving": ("load_record",),
    "record.files": ("to_json",),
    "record.schema": ("Record", "Row"),
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `--help` and the child processes start quickly."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
