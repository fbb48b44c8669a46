"""What a plug-in needs to declare a format, a converter, a program, a snippet or a target.

A runtime's adapter imports from `edgegauge.worker.adapter` instead, since it runs on the target.
"""

from edgegauge.convert.step import ConversionError, Converter, Task
from edgegauge.errors import InputError, TargetError
from edgegauge.formats.facts import DamagedModelError, Facts, Quantization, Role, Tensor
from edgegauge.formats.format import Format
from edgegauge.formats.graph import Operator
from edgegauge.plugins import PluginWarning
from edgegauge.programs.program import Call, Invocation, Program, Result, UnfitError
from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import NoSnippetError
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here
from edgegauge.targets.remote import RemoteTarget
from edgegauge.targets.target import Site, Target, TargetKind

__all__ = [
    "Call",
    "ConversionError",
    "Converter",
    "DamagedModelError",
    "Facts",
    "Finished",
    "Format",
    "InputError",
    "Invocation",
    "NoSnippetError",
    "Operator",
    "PluginWarning",
    "Program",
    "Quantization",
    "RemoteTarget",
    "Result",
    "Role",
    "Setup",
    "Site",
    "Target",
    "TargetError",
    "TargetKind",
    "Task",
    "Tensor",
    "UnfitError",
    "execute_here",
]
