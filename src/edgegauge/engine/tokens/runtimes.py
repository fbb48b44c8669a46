"""Which runtimes read a language model, and where a target has them."""

from dataclasses import replace

from edgegauge.convert.checkpoint import CONVERTERS
from edgegauge.engine.session import TargetSession
from edgegauge.envs import tools
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.sources.language_model import LanguageSource

# Where a runtime is when edgegauge's own Python lacks it.
TOOL_OF = {"llama.cpp": tools.LLAMA_CPP, "pytorch": tools.LLM}
NO_PYTHON = "Without Python, only `-r llama.cpp,program=PATH` runs there, with llama-bench"


def takes(runtime: KnownRuntime, source: LanguageSource) -> bool:
    (own,) = runtime.declared.formats
    return own == source.outline.format or (source.is_checkpoint and own in CONVERTERS)


def find(session: TargetSession, runtime: KnownRuntime) -> KnownRuntime | None:
    """Prefer the user's own build, which is made for this processor, to the one we install."""
    tool, target = TOOL_OF.get(runtime.name), session.connection.target
    has_tool = tool and not target.is_remote and tool.version()
    # The reference is tested only with the tool's transformers.
    needs_tool = has_tool and tool is tools.LLM
    is_installed = runtime.declared.module in session.device.installed
    has_it = runtime.python or (is_installed and not needs_tool)
    if runtime.executable or (has_it and session.connection.site.python):
        return runtime
    return replace(runtime, python=str(tool.python)) if tool and has_tool else None


def locate(session: TargetSession, runtime: KnownRuntime) -> KnownRuntime:
    """Return the runtime with the interpreter that has it. Raises CandidateError."""
    if found := find(session, runtime):
        return found
    command = remedy(session, runtime)
    advice = f"Run `{command}`" if command else NO_PYTHON
    if command and runtime.name in TOOL_OF and session.connection.target.is_remote:
        advice += " there"
    raise CandidateError("unsupported", f"{runtime.name} is not installed. {advice}")


def remedy(session: TargetSession, runtime: KnownRuntime) -> str:
    """Return the command that installs it, or nothing if the target has no Python."""
    target = session.connection.target
    if not session.connection.site.python:
        return ""
    if target.is_remote and runtime.name not in TOOL_OF:
        return f"edgegauge install {runtime.name} --target {target.name}"
    tool = None if target.is_remote else TOOL_OF.get(runtime.name)
    return tool.install_command if tool else runtime.declared.install
