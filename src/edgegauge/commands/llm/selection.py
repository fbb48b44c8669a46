"""Which rows `llm` has, and which of them cannot fit on the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from edgegauge import limits
from edgegauge.commands.llm.workload import Workload
from edgegauge.convert.checkpoint import CONVERTERS
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import TargetSession
from edgegauge.envs import tools
from edgegauge.errors import InputError
from edgegauge.record.check import Check
from edgegauge.record.llm import LanguageResult
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.sources.language_model import LanguageModel, LanguageSource
from edgegauge.timing.measurement import Measurement

# Where a runtime is when edgegauge's own Python lacks it.
TOOL_OF = {"llama.cpp": tools.LLAMA_CPP, "pytorch": tools.LLM}
# The narrowest cache that is usual.
CACHE_BYTES = 2


@dataclass(eq=False)
class Entry:
    """One row, and what has been found of it so far."""

    source: LanguageSource
    checked: CheckedCandidate
    # The bits to convert to. None for a file that runs as it is.
    weights: int | None
    model: LanguageModel | None = None
    check: Check = field(default_factory=Check)
    result: LanguageResult = field(default_factory=LanguageResult)
    measurement: Measurement | None = None

    @property
    def candidate(self) -> Candidate:
        return self.checked.candidate


def takes(runtime: KnownRuntime, source: LanguageSource) -> bool:
    (own,) = runtime.declared.formats
    return own == source.outline.format or (source.is_checkpoint and own in CONVERTERS)


def require_matches(sources: Sequence[LanguageSource], named: Sequence[Candidate]) -> None:
    for source in sources if named else ():
        if not any(takes(each.runtime, source) for each in named):
            own = next(r.name for r in LANGUAGE_RUNTIMES.all.values() if takes(r, source))
            raise InputError(f"none of the runtimes after -r reads {source.text}. Add -r {own}.")
    for candidate in named:
        if not any(takes(candidate.runtime, source) for source in sources):
            raise InputError(
                f"-r {candidate.text} reads none of the models. Name a checkpoint, which is "
                "converted for it."
            )


def default_candidates(threads: Sequence[int | None], cpus: str | None) -> list[Candidate]:
    runtimes = (r for r in LANGUAGE_RUNTIMES.all.values() if not r.declared.own_family_only)
    return [Candidate(runtime, threads=n, cpus=cpus) for runtime in runtimes for n in threads]


def entries_for(
    source: LanguageSource, candidates: Sequence[Candidate], weights: Sequence[int]
) -> Iterator[Entry]:
    for candidate in (each for each in candidates if takes(each.runtime, source)):
        is_ready = source.outline.format in candidate.runtime.declared.formats
        for bits in [None] if is_ready else weights:
            yield Entry(source, CheckedCandidate(candidate, source.name), bits)


def locate(session: TargetSession, runtime: KnownRuntime) -> KnownRuntime:
    """Raises CandidateError. The user's own build comes first, being made for this processor."""
    tool, target = TOOL_OF.get(runtime.name), session.connection.target
    has_it: object = runtime.declared.module in session.device.installed
    has_tool = tool and not target.is_remote and tool.version()
    # The reference is tested only with the tool's transformers.
    has_it = runtime.python or (has_it and not (has_tool and tool is tools.LLM))
    if runtime.executable or (has_it and session.connection.site.python):
        return runtime
    if tool and has_tool:
        return replace(runtime, python=str(tool.python))
    remedy = f"Run `{runtime.declared.install}`"
    if not session.connection.site.python:
        remedy = "Without Python, only `-r llama.cpp,program=PATH` runs there, with llama-bench"
    elif target.is_remote:
        command = f"edgegauge install {runtime.name} --target {target.name}"
        remedy = f"{remedy} there" if tool else f"Run `{command}`"
    elif tool is tools.LLAMA_CPP:
        remedy += f", which builds it for this processor, or `{tool.install_command}`"
    raise CandidateError("unsupported", f"{runtime.name} is not installed. {remedy}")


def refuse_oversized(session: TargetSession, entries: Sequence[Entry], workload: Workload) -> None:
    """Raises InputError for a model with no row that fits."""
    available, target = session.device.available_bytes, session.connection.target.name
    needs = {entry: _least_bytes(entry, workload) for entry in entries}
    for entry, needed in sorted(needs.items(), key=lambda pair: pair[1]):
        if available and needed > available:
            bits = f" at {entry.weights} bits" if entry.weights else ""
            reason = (
                f"{entry.source.name}{bits} needs at least {limits.describe_bytes(needed)} of "
                f"memory with {workload.tokens} tokens of context, and {target} has "
                f"{limits.describe_bytes(available)} free"
            )
            if all(needs[each] > available for each in entries if each.source is entry.source):
                raise InputError(
                    f"{reason}. Use a smaller model, fewer bits or a shorter --prompt."
                )
            entry.checked.error = CandidateError("unsupported", reason)


def _least_bytes(entry: Entry, workload: Workload) -> int:
    facts = entry.source.outline
    weights = facts.bytes
    if entry.source.is_checkpoint:
        weights = (facts.parameters or 0) * (entry.weights or 32) // 8
    return weights + (facts.cached_values_per_token or 0) * workload.tokens * CACHE_BYTES
