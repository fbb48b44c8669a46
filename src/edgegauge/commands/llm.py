"""`llm`: how many tokens a second does each runtime give, and what quality does that cost?"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from edgegauge import limits
from edgegauge.engine.exports import export_recommended
from edgegauge.engine.gate import Gating
from edgegauge.engine.guarded import guarded
from edgegauge.engine.limits import hold_to_limits, read_limits
from edgegauge.engine.options import PathText, as_list, make_folder
from edgegauge.engine.ranking import rank_together
from edgegauge.engine.records import Invocation
from edgegauge.engine.runner import Measure, all_models
from edgegauge.engine.session import Progress
from edgegauge.engine.tokens.reading import LanguageFlags, language_options, read_language_models
from edgegauge.engine.tokens.workload import LanguageRequest, TokenWorkload
from edgegauge.flags.parsing import parse_percentage
from edgegauge.flags.timing import CommonTimingFlags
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
    max_latency: float | str | None = None,
    max_size: int | str | None = None,
    max_memory: int | str | None = None,
    export: PathText | None = None,
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LlmFlags],
) -> TokenRates:
    """Checks and times language models on each runtime, saves the record, and returns it.

    The arguments are the flags of `edgegauge llm`, and it raises what `run` does. Each row's `llm`
    has its rates and its quality.
    """
    call = Invocation(TokenRates, llm, locals(), timeout=limits.PREFILL_SECONDS)
    limit = parse_percentage("--fail-if-slower", fail_if_slower)
    most = read_limits(max_latency, max_size, max_memory)
    options, targets = language_options(**call.without_timing(flags)), choose_targets(target)
    counts = None if threads is None else parse_threads(threads)
    request = LanguageRequest(as_list(runtimes), counts, cpus, any(t.is_remote for t in targets))
    read = read_language_models(models, options, request.named())
    folder = make_folder("--export", export)
    call.record.text = options.text.name
    measure: Measure[TokenWorkload] = all_models(rank_together)
    if limit is not None:
        measure = Gating(limit, fail_if_changed=False).measure
    workloads = partial(request.workloads, read)
    settings: dict[str, Any] = {"tolerance": options.tolerance, "fail_if_slower": limit}
    call.measure(targets, workloads, measure, limits=most, **settings)
    # In a gate, the old model is only what the new one is compared with.
    gated = [row for row in call.record.rows if row.gate]
    hold_to_limits(gated or call.record.rows, most)
    if folder:
        export_recommended(call.record, folder)
    return call.conclude()
