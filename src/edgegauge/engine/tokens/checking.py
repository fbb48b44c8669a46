"""The second step for a language model: converts, loads and checks one row."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs

from edgegauge.check.divergence import repeats
from edgegauge.check.predictions import (
    KL,
    TRUE,
    Expected,
    Scores,
    compare_predictions,
    perplexity_of,
    untested_in,
)
from edgegauge.check.verdict import Evidence
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.checkpoint import route_of
from edgegauge.engine.series import series_for
from edgegauge.engine.tokens.candidate import LanguageCandidate
from edgegauge.engine.tokens.conversions import Conversions
from edgegauge.engine.tokens.reading import LanguageModelUnderTest
from edgegauge.engine.tokens.reference import Reference, loaded, passage_for
from edgegauge.engine.tokens.runtimes import locate
from edgegauge.engine.tokens.script import Script, context_for
from edgegauge.engine.tokens.text import MAX_SCORED
from edgegauge.engine.workload import Workload
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import DeviceFullError
from edgegauge.record.check import Check
from edgegauge.runners import language_worker
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup, make_setup
from edgegauge.sources.language_model import LanguageModel
from edgegauge.timing.measurement import Calls
from edgegauge.worker.tensors import Array, Sample

PROBE_TOKENS, STEPS_PROMPT, STEPS = 8, 64, 24
SPLIT_CHARACTERS, MAX_START_TOKENS = 4000, 2
# The processor's name for one that decides a build's speed, and llama.cpp's.
DECISIVE_INSTRUCTIONS = {"avx2": "AVX2", "asimddp": "DOTPROD"}
NOT_RESET = "the same tokens give other logits after a reset, so its cache is not emptied"


class LanguageChecker:
    def __init__(
        self, workload: Workload, model: LanguageModelUnderTest, reference: Reference | None
    ) -> None:
        self._workload, self._session, self._reference = workload, workload.session, reference
        self._source, self.conversions = model.source, Conversions(workload, model.source)
        self._options = model.options
        self._prompts = model.options.prompts
        # Of a model with no reference, by its hash.
        self._ids: dict[str, Array] = {}

    def check(self, blank: LanguageCandidate) -> LanguageCandidate:
        """Return what was found, also before a failure."""
        found = [blank]
        try:
            found.extend(self._stages(blank))
        except CandidateError as error:
            return found[-1].failed(error)
        except DeviceFullError as error:
            return found[-1].failed(CandidateError("failed", str(error)))
        return found[-1]

    def _stages(self, checked: LanguageCandidate) -> Iterator[LanguageCandidate]:
        """Yield the result so far after each stage."""
        runtime, weights = locate(self._session, checked.candidate.runtime), checked.weights
        (own,) = runtime.declared.formats
        yield (checked := replace(checked, route=route_of(own, weights) if weights else ()))
        with self._workload.outside_budget():
            model = self.conversions.result((own, weights)) if weights else self._source.fetch()
        self._workload.progress(f"checking {runtime.name}")
        original = self._source.fetch() if weights else self._reference and self._reference.model
        # A tied embedding may be stored twice, so the source's count is the true one.
        parameters = (original or model).facts.parameters
        script = self._prompts.script(in_parts=runtime.is_resident)
        bits = 8 * model.facts.bytes / parameters if parameters else None
        result = structs.replace(checked.result, bits_per_weight=bits, phases=script.phases)
        result.scheme = weights.gguf_scheme if weights and own == "gguf" else None
        yield (checked := replace(checked, model=model, result=result))
        setup = self._setup(checked, model, runtime)
        yield (checked := replace(checked, setup=setup))
        ids = self._token_ids(model, runtime)
        passage = self._reference.passage if self._reference else passage_for(model.facts)
        # The check may need a longer context than the timing does.
        if runtime.is_resident and int(setup.options.get("context", passage + 1)) <= passage:
            context = str(context_for(passage, model.facts.context))
            setup = replace(setup, options=setup.options | {"context": context})
        with self._session.pool.borrow(runtime) as worker:
            worker.set_samples(script.samples(ids))
            yield (checked := self._load(checked, worker, setup))
            if isinstance(worker, ResidentWorker):
                yield (checked := self._check_logits(checked, worker, script, ids, passage))
                if checked.passed and self._reference:
                    is_alike = self._splits_text_alike(worker, ids)
                    result = structs.replace(checked.result, splits_text_alike=is_alike)
                    yield replace(checked, result=result)
            else:
                evidence = Evidence(Check(reason="llama-bench gives no logits"))
                calls = self._calls(checked, script, ids, 0)
                yield replace(checked, evidence=evidence, calls=calls)

    def _setup(
        self, checked: LanguageCandidate, model: LanguageModel, runtime: KnownRuntime
    ) -> Setup:
        candidate, needed = checked.candidate, self._prompts.tokens
        options = dict(candidate.options)
        if int(options.get("context", needed)) < needed:
            reason = f"context={options['context']} is less than the {needed} tokens to be timed"
            raise CandidateError("unsupported", reason)
        if runtime.is_resident and any(each.name == "context" for each in runtime.declared.options):
            options.setdefault("context", str(context_for(needed, model.facts.context)))
        artifact, cores = Artifact(model.files, (), {}), self._session.select_cores(candidate.cpus)
        backend = candidate.backends[0].name
        return make_setup(runtime, backend, artifact, options, candidate.threads, cores)

    def _token_ids(self, model: LanguageModel, runtime: KnownRuntime) -> Array:
        if self._reference:
            return self._reference.ids
        if not runtime.is_resident:
            # A program makes up its own.
            return np.zeros(1)
        text = self._options.text
        if (key := model.files.sha256) not in self._ids and model.tokenizer:
            self._ids[key] = text.tokenize(model.tokenizer)
        elif key not in self._ids:
            with loaded(self._session, runtime, model, {}, 1) as worker:
                ids = language_worker.tokenize(worker, text.content)
            self._ids[key] = text.require_enough(ids)
        return self._ids[key]

    def _splits_text_alike(self, worker: ResidentWorker, ids: Array) -> bool | None:
        """The rows are given token ids, but an application relies on the files' own tokenizer."""
        try:
            own = language_worker.tokenize(worker, self._options.text.content[:SPLIT_CHARACTERS])
        except CandidateError:
            return None
        # Start tokens may be added or left out, and the text ends in the middle of a word.
        inner = own[MAX_START_TOKENS:-8]
        starts = range(2 * MAX_START_TOKENS + 1)
        return any(np.array_equal(inner, ids[n : n + len(inner)]) for n in starts)

    def _load(self, checked: LanguageCandidate, worker: Worker, setup: Setup) -> LanguageCandidate:
        """Load the model with `setup`, and describe it as it will be timed."""
        timed, model = checked.setup, checked.model
        assert timed and model
        found = worker.load(setup, setup.cores)
        options = found.applied.options
        if setup is not timed:
            options["context"] = timed.options["context"]
        built = options.pop("instruction_sets", None)
        features = self._session.device.machine.features if timed.backend.device == "cpu" else []
        result = structs.replace(
            checked.result,
            cache_type=options.get("cache", model.facts.cache_type),
            context=int(options["context"]) if "context" in options else None,
            instruction_sets=None if built is None else built.split(),
            missing_instruction_sets=[
                theirs
                for ours, theirs in DECISIVE_INSTRUCTIONS.items()
                if ours in features and built is not None and theirs not in built.split()
            ],
        )
        return replace(checked, loaded=found, version=worker.version, result=result)

    def _check_logits(
        self,
        checked: LanguageCandidate,
        worker: ResidentWorker,
        script: Script,
        ids: Array,
        passage: int,
    ) -> LanguageCandidate:
        model, setup, reference = checked.model, checked.setup, self._reference
        assert model and setup
        first, second = (language_worker.probe(worker, ids[:PROBE_TOKENS])[0] for _ in range(2))
        if np.isnan(first).any() or not repeats(second, first):
            reason = "its logits are NaN" if np.isnan(first).any() else NOT_RESET
            return replace(checked, evidence=Evidence(Check(verdict="wrong", reason=reason)))
        files = reference.predictions if reference else {}
        stored = {name: self._session.connection.store.push(path) for name, path in files.items()}
        true_only = {name: path for name, path in stored.items() if name == TRUE}
        prompt, started = min(STEPS_PROMPT, passage // 2), time.monotonic()
        stepped, scored = ids[: min(prompt + STEPS, passage) + 1], ids[: MAX_SCORED + 1]
        steps = language_worker.score(worker, stepped, true_only, prompt=prompt)
        step_seconds = (time.monotonic() - started) / STEPS
        options = {name: value for name, value in setup.options.items() if name != "context"}
        adapter = setup.runtime.adapter_path and sha256_of(setup.runtime.adapter_path)
        who = adapter, worker.version, setup.backend.name, options, model.files.sha256
        # With the exact results of the short trials, any change in the arithmetic scores it again.
        key = key_of(who, files, [each.tobytes() for each in (scored, first, *steps.values())])
        whole = _cached_scores(
            key, lambda: language_worker.score(worker, scored, stored, passage=passage)
        )
        calls = self._calls(checked, script, ids, step_seconds)
        cache_bytes = 4 * (model.facts.cached_values_per_token or 0) * self._prompts.tokens
        return replace(
            self._with_scores(checked, Scores(whole, steps)),
            resident_bytes=worker.resident_bytes + cache_bytes,
            calls=replace(calls, recheck=partial(_recheck, script, ids[:PROBE_TOKENS], first)),
        )

    def _with_scores(self, checked: LanguageCandidate, scores: Scores) -> LanguageCandidate:
        reference, model, result = self._reference, checked.model, checked.result
        assert model
        if scores.are_usable:
            losses = scores.whole["loss"]
            result = structs.replace(
                result, perplexity=perplexity_of(losses), scored_tokens=len(losses)
            )
            if reference:
                result.kl = float(scores.whole[KL].mean())
                result.top1_agreement = float(scores.whole[f"same_top_{TRUE}"].mean())
                result.reference_perplexity = reference.summary.perplexity
        expected = None
        if reference:
            source = reference.model
            # A 4-bit cache costs about what 4-bit weights do.
            digits = re.search(r"\d+", result.cache_type or "")
            cache_bits = int(digits[0]) if digits else 8
            expected = Expected(
                reference.label,
                reference.summary,
                min(result.weights or model.facts.bits or 4, source.facts.bits or 4, cache_bits),
                (model.facts.rope_base, source.facts.rope_base),
                self._options.tolerance,
                model.files.sha256 == source.files.sha256 and source.facts.format != "checkpoint",
            )
        evidence = Evidence(compare_predictions(scores, expected))
        is_sound = evidence.comparison.verdict == "ok"
        untested = untested_in(scores, expected) if expected and is_sound else []
        return replace(checked, result=result, evidence=evidence, untested=tuple(untested))

    def _calls(
        self, checked: LanguageCandidate, script: Script, ids: Array, step_seconds: float
    ) -> Calls:
        assert checked.loaded
        prompt, generate = self._prompts.lengths[0], self._prompts.generate
        prefill_seconds = checked.loaded.call_ns / 1e9 / prompt
        a_pass = sum(
            (end - n) * (step_seconds if n else prefill_seconds) for n, end in script.spans
        )
        return Calls(
            script.samples(ids),
            a_pass / len(script.spans),
            series=[series_for(phase) for phase in script.phases],
            warm_up_samples=script.phases[1].inputs[:1],
            sustained=Script([], [(prompt, prompt + generate)]).samples(ids),
            sustained_units=generate,
        )


def _recheck(script: Script, ids: Array, earlier: Array, worker: Worker, sample: int) -> int | None:
    """Raise CandidateError if a timed worker has gone wrong, or return its peak memory."""
    assert isinstance(worker, ResidentWorker)
    if np.isnan(worker.last_outputs()["logits"]).any():
        raise CandidateError("wrong", f"its logits are NaN after {script.spans[sample][1]} tokens")
    logits, peak = language_worker.probe(worker, ids)
    if not repeats(logits, earlier):
        raise CandidateError(
            "wrong", "after being timed, it gives other logits for the same tokens"
        )
    if not peak or worker.memory_bytes is None:
        return None
    return worker.memory_bytes + peak - worker.resident_bytes


def _cached_scores(key: str, score: Callable[[], Sample]) -> Sample:
    """Score the whole text only once, since that takes most of the check."""

    def build(folder: Path) -> None:
        np.savez(folder / "scores.npz", allow_pickle=False, **score())

    folder = cached("logits", key_of(key, code_version("worker/llm/*.py")), build)
    with np.load(folder / "scores.npz") as file:
        return dict(file)
