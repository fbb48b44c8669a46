"""Which runtime, backend and settings run a model fastest, and is the output still right?"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgegauge.errors import EdgegaugeError, InputError, TargetError
    from edgegauge.jobs.compare import compare
    from edgegauge.jobs.conduct import Interrupted
    from edgegauge.jobs.doctor import doctor
    from edgegauge.jobs.evaluate import evaluate
    from edgegauge.jobs.import_logs import import_logs
    from edgegauge.jobs.inspect import inspect
    from edgegauge.jobs.install import clean, install
    from edgegauge.jobs.micro import micro
    from edgegauge.jobs.profile import profile
    from edgegauge.jobs.run import run
    from edgegauge.jobs.score import score
    from edgegauge.jobs.suite import run_suite
    from edgegauge.jobs.tune import tune
    from edgegauge.jobs.validate import validate
    from edgegauge.lab.client import Lab
    from edgegauge.record.files import load_record, to_json
    from edgegauge.record.schema import Record, Row
    from edgegauge.report.formats import render

__version__ = "0.1.0"
__all__ = [
    "EdgegaugeError",
    "InputError",
    "Interrupted",
    "Lab",
    "Record",
    "Row",
    "TargetError",
    "clean",
    "compare",
    "doctor",
    "evaluate",
    "import_logs",
    "inspect",
    "install",
    "load_record",
    "micro",
    "profile",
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
    "jobs.conduct": ("Interrupted",),
    "jobs.doctor": ("doctor",),
    "jobs.import_logs": ("import_logs",),
    "jobs.inspect": ("inspect",),
    "jobs.install": ("clean", "install"),
    "jobs.micro": ("micro",),
    "jobs.profile": ("profile",),
    "jobs.evaluate": ("evaluate",),
    "jobs.validate": ("validate",),
    "jobs.score": ("score",),
    "jobs.compare": ("compare",),
    "report.formats": ("render",),
    "jobs.suite": ("run_suite",),
    "lab.client": ("Lab",),
    "jobs.run": ("run",),
    "jobs.tune": ("tune",),
    "record.files": ("load_record", "to_json"),
    "record.schema": ("Record", "Row"),
}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `--help` and the child processes start quickly."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
