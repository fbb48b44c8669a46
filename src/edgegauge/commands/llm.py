"""`llm`: how many tokens a second does each runtime give, and what quality does that cost?"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from edgegauge import limits
from edgegauge.engine.gate import Gating
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import PathText, as_list, read_timing
from edgegauge.engine.ranking import rank_together
from edgegauge.engine.records import add_results, conclude, new_record, settings_of
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.runner import Measure, all_models, run_on_targets
from edgegauge.engine.session import Progress
from edgegauge.engine.tokens.reading import LanguageFlags, language_options, read_language_models
from edgegauge.engine.tokens.workload import LanguageRequest, TokenWorkload
from edgegauge.flags.llm import LLM
from edgegauge.flags.parsing import parse_percentage
from edgegauge.flags.timing import COMMON, CommonTimingFlags
from edgegauge.record.schema import TokenRates
from edgegauge.runtimes.candidates import Threads, parse_threads
from edgegauge.targets.choice import choose_targets


class LlmFlags(LanguageFlags, CommonTimingFlags):
    pass


@guarded
def llm(
    models: PathText | Sequence[PathText],
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads | None = None,
    cpus: str | None = None,
    fail_if_slower: float | str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LlmFlags],
) -> TokenRates:
    """Checks and times language models on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge llm`, and it raises what `run` does. Each row's `llm`
    has its rates and its quality.
    """
    repeat = repeat_command("llm", LLM, given_to(llm, locals()))
    limit = parse_percentage("--fail-if-slower", fail_if_slower)
    timing = read_timing(flags, timeout=limits.PREFILL_SECONDS)
    others: dict[str, Any] = {key: value for key, value in flags.items() if key not in COMMON}
    options, targets = language_options(**others), choose_targets(target)
    counts = None if threads is None else parse_threads(threads)
    request = LanguageRequest(as_list(runtimes), counts, cpus, any(t.is_remote for t in targets))
    read = read_language_models(models, options, request.named())
    settings = settings_of(timing, tolerance=options.tolerance, fail_if_slower=limit)
    record = new_record(TokenRates, command, settings, repeat)
    record.text = options.text.name
    measure: Measure[TokenWorkload] = all_models(rank_together)
    if limit is not None:
        measure = Gating(limit, fail_if_changed=False).measure
    results = run_on_targets(targets, timing, partial(request.workloads, read), measure, progress)
    add_results(record, results)
    return conclude(record, results)
