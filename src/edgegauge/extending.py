"""What a plug-in needs to declare a format, a converter, a maker's program or a snippet.

A runtime's adapter imports from `edgegauge.worker.adapter` instead, since it runs on the target.
"""

from edgegauge.convert.step import ConversionError, Converter, Task
from edgegauge.formats.facts import DamagedModelError, Facts, Quantization, Role, Tensor
from edgegauge.formats.format import Format
from edgegauge.formats.graph import Operator
from edgegauge.plugins import PluginWarning
from edgegauge.programs.program import Call, Invocation, Program, Result, UnfitError
from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import NoSnippetError
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here

__all__ = [
    "Call",
    "ConversionError",
    "Converter",
    "DamagedModelError",
    "Facts",
    "Finished",
    "Format",
    "Invocation",
    "NoSnippetError",
    "Operator",
    "PluginWarning",
    "Program",
    "Quantization",
    "Result",
    "Role",
    "Setup",
    "Task",
    "Tensor",
    "UnfitError",
    "execute_here",
]
