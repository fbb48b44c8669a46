"""`llm`: how many tokens a second does each runtime give, and what quality does that cost?"""

import os
from collections.abc import Sequence
from dataclasses import replace

from edgegauge import limits
from edgegauge.commands.llm import selection
from edgegauge.commands.llm.checking import Checker
from edgegauge.commands.llm.measuring import Measuring
from edgegauge.commands.llm.reference import is_alike, reference_for
from edgegauge.commands.llm.rows import labels_of
from edgegauge.commands.llm.text import read_text
from edgegauge.commands.llm.workload import Workload
from edgegauge.engine.guarded import guarded
from edgegauge.engine.model import numbered
from edgegauge.engine.options import PathText, Timing, as_list
from edgegauge.engine.records import add_results, conclude, new_record
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.runner import prepare_device, work_on
from edgegauge.engine.session import Progress, TargetSession, silent
from edgegauge.envs import tools
from edgegauge.envs.extras import TOKENIZERS
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.flags import llm as flags
from edgegauge.flags.parsing import parse_counts, parse_percentage
from edgegauge.record.schema import Settings, TokenRates
from edgegauge.runtimes.candidates import Candidate, Threads, parse_candidates, parse_threads
from edgegauge.runtimes.language import choose_language_runtime
from edgegauge.sources.language_model import LanguageSource, find_language_model
from edgegauge.targets.choice import choose_target
from edgegauge.timing.thermal import Cooling

Counts = int | str | Sequence[int]
WEIGHTS = (4, 8, 16, 32)
# Decoding waits on memory, so more threads seldom help.
USUAL_THREADS = 4


@guarded
def llm(
    models: PathText | Sequence[PathText],
    runtimes: str | Sequence[str] = (),
    *,
    weights: Counts | None = None,
    prompt: Counts = (128, 512),
    generate: int = 32,
    text: PathText | None = None,
    reference: PathText | None = None,
    tolerance: float | None = None,
    target: str = "local",
    threads: Threads | None = None,
    cpus: str | None = None,
    time: float | None = None,
    runs: int | None = None,
    one_at_a_time: bool = False,
    sustain: float | None = None,
    cool_to: float | None = None,
    cool_wait: float = limits.COOLING_SECONDS,
    lock_clocks: float | None = None,
    fail_if_slower: float | str | None = None,
    timeout: float = limits.PREFILL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
) -> TokenRates:
    """Checks and times language models on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge llm`, and it raises what `run` does. Each row's `llm`
    has its rates and its quality.
    """
    given = given_to(llm, locals())
    for flag in (
        flags.TOLERANCE,
        declared.TIMEOUT,
        declared.COOL_TO,
        declared.COOL_WAIT,
        declared.LOCK_CLOCKS,
    ):
        flag.check(given.get(flag.keyword))
    limit, report = parse_percentage("--fail-if-slower", fail_if_slower), progress or silent
    timing = Timing(time, runs, one_at_a_time=one_at_a_time, sustain=sustain)
    workload, passage = Workload(_counts("--prompt", prompt), generate), read_text(text)
    place, counts = choose_target(target), None if threads is None else parse_threads(threads)

    def named(counts: Sequence[int | None]) -> list[Candidate]:
        return parse_candidates(
            as_list(runtimes), counts, cpus, remote=place.is_remote, choose=choose_language_runtime
        )

    asked = named([1])
    sources = _find_sources(models, reference, workload)
    bits = _weights(weights, [*sources])
    selection.require_matches([*sources], asked)
    settings = Settings(seed=0, time=time, runs=runs, sustain=sustain, timeout=timeout)
    settings.cool_to, settings.cool_wait, settings.lock_clocks = cool_to, cool_wait, lock_clocks
    settings.tolerance, settings.fail_if_slower = tolerance, limit
    record = new_record(TokenRates, command, settings, repeat_command("llm", flags.LLM, given))
    record.text = passage.name

    def work(session: TargetSession) -> None:
        cores = len(session.select_cores(cpus)) or session.device.machine.cores
        chosen = counts or [min(USUAL_THREADS, cores)]
        candidates = named(chosen) or selection.default_candidates(chosen, cpus)
        entries = [e for source in sources for e in selection.entries_for(source, candidates, bits)]
        if limit is not None and len({(e.source, id(e.candidate)) for e in entries}) < 2:
            raise InputError("--fail-if-slower compares rows. Give two models, or two of -r.")
        selection.refuse_oversized(session, entries, workload)
        _require_converters(sources)
        labels = labels_of(entries, 0 if chosen[1:] else chosen[0])
        checker = Checker(session, workload, passage, tolerance, report)
        measuring = Measuring(checker, entries, labels, sources, timing, limit)
        session.attempt(lambda: prepare_device(session, lock_clocks, report))
        measuring.measure()
        record.models, record.rows = measuring.results()

    result = work_on(place, work, timeout, Cooling(cool_to, cool_wait), report)
    add_results(record, [result])
    return conclude(record, [result])


def _counts(flag: str, given: Counts) -> list[int]:
    if isinstance(given, str):
        given = parse_counts(flag, given)
    return list(dict.fromkeys([given] if isinstance(given, int) else given))


def _weights(given: Counts | None, sources: Sequence[LanguageSource]) -> list[int]:
    if given is not None and not any(source.is_checkpoint for source in sources):
        raise InputError("--weights is for a checkpoint, and these files run as they are.")
    bits = _counts("--weights", (8, 4) if given is None else given)
    if not bits or not {*bits} <= {*WEIGHTS}:
        raise InputError(f"--weights takes {', '.join(map(str, WEIGHTS))}, e.g. 8,4.")
    return bits


def _find_sources(
    models: PathText | Sequence[PathText], reference: PathText | None, workload: Workload
) -> dict[LanguageSource, LanguageSource | None]:
    """Each with its reference."""
    texts = [models] if isinstance(models, str | os.PathLike) else list(models)
    if not texts:
        raise InputError("no model was given. Name one.")
    found = [find_language_model(text) for text in texts]
    names = numbered([source.name for source in found])
    found = [replace(source, name=name) for source, name in zip(found, names, strict=True)]
    named = None if reference is None else find_language_model(reference)
    sources = {source: reference_for(source, found, named) for source in found}
    for source, other in sources.items():
        context = source.outline.context or (other.outline.context if other else None)
        workload.require_room(source.text, context)
        if other and not is_alike(source.outline, other.outline):
            raise InputError(
                f"{source.text} and {other.text} differ in their layers or their vocabulary. Give "
                "--reference the model that it was made from."
            )
    return sources


def _require_converters(sources: dict[LanguageSource, LanguageSource | None]) -> None:
    for source in (*sources, *sources.values()):
        if source and source.is_checkpoint and not tools.LLM.version():
            raise InputError(
                f"{source.text} is a checkpoint. Run `{tools.LLM.install_command}` "
                f"({tools.LLM.size})."
            )
        # Before the download and the conversions, which take minutes.
        if source and source.is_checkpoint:
            TOKENIZERS.require(f"the tokenizer of {source.text}")
