"""Reads a suite's models. That comes first, so that a flaw in the last one costs no time."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from edgegauge import limits
from edgegauge.commands.suite.plan import Part, SuitePlan
from edgegauge.engine.names import numbered
from edgegauge.engine.runner import Workloads
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reading import require_distinct_sizes
from edgegauge.engine.tensors.selection import Request
from edgegauge.engine.tensors.workload import tensor_workloads
from edgegauge.engine.tokens.reading import (
    LanguageModelUnderTest,
    language_options,
    read_language_models,
)
from edgegauge.engine.tokens.runtimes import takes
from edgegauge.engine.tokens.workload import LanguageRequest
from edgegauge.engine.workload import Workload
from edgegauge.errors import InputError
from edgegauge.record.timing import Timing
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.runtimes.language import find_language_runtime
from edgegauge.sources.resolve import Source, resolve_all


class Job(NamedTuple):
    """One part of the suite, ready to be run."""

    part: Part
    name: str
    sha256: str
    timing: Timing
    # Called when its turn comes, so that its reference is kept in memory only for that long.
    workloads: Callable[[], Workloads[Workload]]
    # What it reads besides the files that the suite names.
    side_files: Sequence[str] = ()


def read_jobs(plan: SuitePlan, progress: Progress) -> list[Job]:
    """Return one for each part, and for each model of a bundle.

    The parts of a sweep share their place and their model.
    """
    found: list[tuple[Part, Source | LanguageModelUnderTest]] = []
    for place, part in {part.place: part for part in plan.parts}.items():
        progress(f"reading {part.source}", None)
        with plan.blamed(place):
            _require_files(plan, part)
            found += ((part, source) for source in _read(plan, part))
    names = [
        source.with_part(part.model_name or source.short_text)
        if isinstance(source, Source)
        else part.model_name or source.source.name
        for part, source in found
    ]
    jobs = []
    for (first, source), name in zip(found, numbered(names), strict=True):
        with plan.blamed(first.place):
            if isinstance(source, Source):
                parts = [each for each in plan.parts if each.place == first.place]
                jobs += _tensor_jobs(plan, parts, source, name)
            else:
                jobs.append(_language_job(plan, first, source, name))
    return jobs


def _read(plan: SuitePlan, part: Part) -> Sequence[Source | LanguageModelUnderTest]:
    if part.language is None:
        return resolve_all(part.source, part.options.signature)
    # The runtimes at the top of the file may be meant for other models.
    own = [line.text for line in part.lines if line.place[0] == "models"]
    named = LanguageRequest(own, None, plan.suite.cpus, plan.is_remote).named()
    return read_language_models(part.source, language_options(**part.language), named)[:1]


def _tensor_jobs(plan: SuitePlan, parts: Sequence[Part], source: Source, name: str) -> list[Job]:
    sizes = [
        ModelUnderTest(source, part.point.name_for(name), part.options, part.point.describe(name))
        for part in parts
    ]
    require_distinct_sizes(sizes)
    texts, cpus = [line.text for line in parts[0].lines], plan.suite.cpus
    named = parse_candidates(texts, plan.threads, cpus, remote=plan.is_remote)
    request = Request(named, plan.threads, cpus)
    return [
        Job(
            part,
            each.name,
            source.model.sha256,
            plan.timing,
            partial(tensor_workloads, [each], request),
            _side_files(each),
        )
        for part, each in zip(parts, sizes, strict=True)
    ]


def _side_files(model: ModelUnderTest) -> list[str]:
    stated = (*model.facts.side_files, *model.reference_facts.side_files)
    return [
        file
        for file in dict.fromkeys((*stated, *model.contract.tokenizers))
        if os.path.isfile(file)
    ]


def _language_job(plan: SuitePlan, part: Part, model: LanguageModelUnderTest, name: str) -> Job:
    model, suite = replace(model, source=replace(model.source, name=name)), plan.suite
    model.require_converters()
    runtimes = {line.text: find_language_runtime(line.text) for line in part.lines}
    texts = [text for text, runtime in runtimes.items() if runtime and takes(runtime, model.source)]
    threads = None if suite.threads is None else plan.threads
    request = LanguageRequest(texts, threads, suite.cpus, plan.is_remote)
    request.named()
    timing = structs.replace(plan.timing, timeout=suite.timeout or limits.PREFILL_SECONDS)
    sha256 = model.source.fetch().files.sha256
    return Job(part, name, sha256, timing, lambda: partial(request.workloads, [model]))


def _require_files(plan: SuitePlan, part: Part) -> None:
    buildable = {plan.resolve(each.path) for each in plan.suite.programs.values() if each.build}
    for file in (file for file in part.files if not os.path.exists(file)):
        if file in buildable:
            raise InputError(f"{file} does not exist. Pass --rebuild to build it.")
        raise InputError(f"{file} does not exist. Paths start from the suite's folder.")
