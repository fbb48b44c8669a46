"""Converts, loads and checks one row's model, and makes it ready to be timed."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edgegauge.check.divergence import STEPS_ALLOWANCE, is_closer, kl_limit, repeats
from edgegauge.commands.llm.reference import KL, TRUE, Reference, loaded, passage_for, perplexity_of
from edgegauge.commands.llm.selection import Entry, locate
from edgegauge.commands.llm.text import MAX_SCORED, Text
from edgegauge.commands.llm.workload import Workload, context_for
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.checkpoint import convert_checkpoint, converter_label
from edgegauge.convert.step import ConversionError
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.envs.hashing import sha256_of
from edgegauge.record.check import Check
from edgegauge.runners import language_worker
from edgegauge.runners.failure import MISSING_OPERATOR, CandidateError
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup, make_setup
from edgegauge.timing.measurement import Measurement
from edgegauge.worker.tensors import Array, Sample

PROBE_TOKENS, STEPS_PROMPT, STEPS = 8, 64, 24
# The processor's name for one that decides a build's speed, and llama.cpp's.
DECISIVE_INSTRUCTIONS = {"avx2": "AVX2", "asimddp": "DOTPROD"}
NO_REFERENCE = "there is nothing to compare it with; name its checkpoint with --reference"
NOT_RESET = "the same tokens give other logits after a reset, so its cache is not emptied"


@dataclass
class Checker:
    session: TargetSession
    workload: Workload
    text: Text
    tolerance: float | None
    progress: Progress
    # Of a model with no reference, by its hash.
    _ids: dict[str, Array] = field(default_factory=dict)

    def convert(self, entry: Entry) -> None:
        """Raises CandidateError, as `check` does."""
        runtime = entry.candidate.runtime
        locate(self.session, runtime)
        entry.model = source = entry.source.fetch()
        if entry.weights:
            (own,), entry.model = runtime.declared.formats, None
            entry.checked.route = (converter_label(own),)
            try:
                entry.model = convert_checkpoint(source, own, entry.weights, self._say(entry))
            except ConversionError as error:
                is_refusal = MISSING_OPERATOR.search(str(error))
                raise CandidateError(
                    "unsupported" if is_refusal else "failed", str(error), error.log
                ) from None

    def check(self, entry: Entry, reference: Reference | None) -> None:
        candidate, model, result = entry.candidate, entry.model, entry.result
        assert model
        self._say(entry)(f"checking {candidate.runtime.name}")
        runtime = locate(self.session, candidate.runtime)
        original = entry.source.fetch() if entry.weights else reference and reference.model
        # A tied embedding may be stored twice, so the source's count is the true one.
        if parameters := (original or model).facts.parameters:
            result.bits_per_weight = 8 * model.facts.bytes / parameters
        setup = entry.checked.setup = self._setup(entry, runtime)
        script = self.workload.script(in_parts=runtime.is_resident)
        result.phases = script.phases
        ids = self._token_ids(entry, runtime, reference)
        samples = script.samples(ids)
        if runtime.is_resident:
            earlier, step_seconds = self._check_logits(entry, setup, samples, ids, reference)
        else:
            earlier, step_seconds = None, 0.0
            with self.session.pool.borrow(runtime) as worker:
                self._load(entry, worker, setup, samples)
            entry.check = Check(reason="llama-bench gives no logits")

        def recheck(worker: Worker, sample: int) -> None:
            assert isinstance(worker, ResidentWorker) and earlier is not None
            if np.isnan(worker.last_outputs()["logits"]).any():
                raise _wrong(
                    entry, f"its logits are NaN after {len(samples[sample]['ids'])} tokens"
                )
            logits, peak = language_worker.probe(worker, ids[:PROBE_TOKENS])
            if not repeats(logits, earlier):
                raise _wrong(entry, "after being timed, it gives other logits for the same tokens")
            if peak and worker.memory_bytes is not None:
                used = worker.memory_bytes + peak - worker.resident_bytes
                entry.checked.memory_bytes = max(used, entry.checked.memory_bytes or 0)

        assert entry.checked.loaded
        prefill_seconds = entry.checked.loaded.call_ns / 1e9 / self.workload.prompts[0]
        a_pass = sum(
            (end - n) * (step_seconds if n else prefill_seconds) for n, end in script.spans
        )
        entry.measurement = Measurement(
            setup, samples, recheck, a_pass / len(samples), phases=script.names
        )

    def _say(self, entry: Entry) -> Callable[[str], None]:
        return lambda text: self.progress(f"{entry.source.name}: {text}", None)

    def _setup(self, entry: Entry, runtime: KnownRuntime) -> Setup:
        candidate, model, needed = entry.candidate, entry.model, self.workload.tokens
        assert model
        options = dict(candidate.options)
        if int(options.get("context", needed)) < needed:
            reason = f"context={options['context']} is less than the {needed} tokens to be timed"
            raise CandidateError("unsupported", reason)
        if runtime.is_resident and any(each.name == "context" for each in runtime.declared.options):
            options.setdefault("context", str(context_for(needed, model.facts.context)))
        artifact, cores = Artifact(model.files, (), {}), self.session.select_cores(candidate.cpus)
        backend = candidate.backends[0].name
        return make_setup(runtime, backend, artifact, options, candidate.threads, cores)

    def _token_ids(self, entry: Entry, runtime: KnownRuntime, reference: Reference | None) -> Array:
        model = entry.model
        assert model
        if reference or not runtime.is_resident:
            # A program makes up its own.
            return reference.ids if reference else np.zeros(1)
        if (key := model.files.sha256) not in self._ids and model.tokenizer:
            self._ids[key] = self.text.tokenize(model.tokenizer)
        elif key not in self._ids:
            with loaded(self.session, runtime, model, {}, 1) as worker:
                ids = language_worker.tokenize(worker, self.text.content)
            self._ids[key] = self.text.require_enough(ids)
        return self._ids[key]

    def _load(self, entry: Entry, worker: Worker, setup: Setup, samples: Sequence[Sample]) -> None:
        checked, result = entry.checked, entry.result
        assert entry.model
        worker.set_samples(samples)
        checked.loaded, checked.version = worker.load(setup, setup.cores), worker.version
        options = checked.loaded.applied.options
        result.cache_type = options.get("cache", entry.model.facts.cache_type)
        result.context = int(options["context"]) if "context" in options else None
        if (built := options.pop("instruction_sets", None)) is not None:
            result.instruction_sets = built.split()
            result.missing_instruction_sets = [
                theirs
                for ours, theirs in DECISIVE_INSTRUCTIONS.items()
                if ours in self.session.device.machine.features
                and theirs not in result.instruction_sets
                and setup.backend.device == "cpu"
            ]

    def _check_logits(
        self,
        entry: Entry,
        setup: Setup,
        samples: Sequence[Sample],
        ids: Array,
        reference: Reference | None,
    ) -> tuple[Array, float]:
        """Returns the logits that it must repeat, and about how long a step takes."""
        assert entry.model
        facts, timed_context = entry.model.facts, setup.options.get("context")
        passage = reference.passage if reference else passage_for(facts)
        is_enlarged = timed_context is not None and int(timed_context) <= passage
        if is_enlarged:
            context = str(context_for(passage, facts.context))
            setup = replace(setup, options=setup.options | {"context": context})
        files = reference.predictions if reference else {}
        stored = {name: self.session.connection.store.push(path) for name, path in files.items()}
        true_only = {name: path for name, path in stored.items() if name == TRUE}
        prompt = min(STEPS_PROMPT, passage // 2)
        stepped = ids[: min(prompt + STEPS, passage) + 1]
        with self.session.pool.borrow(setup.runtime) as worker:
            assert isinstance(worker, ResidentWorker)
            self._load(entry, worker, setup, samples)
            first, second = (language_worker.probe(worker, ids[:PROBE_TOKENS])[0] for _ in range(2))
            if np.isnan(first).any():
                raise _wrong(entry, "its logits are NaN")
            if not repeats(second, first):
                raise _wrong(entry, NOT_RESET)
            started = time.monotonic()
            steps = language_worker.score(worker, stepped, true_only, prompt=prompt)
            step_seconds = (time.monotonic() - started) / STEPS
            scored, seen = ids[: MAX_SCORED + 1], [first, *steps.values()]
            options = {name: value for name, value in setup.options.items() if name != "context"}
            adapter = setup.runtime.adapter_path and sha256_of(setup.runtime.adapter_path)
            who = adapter, worker.version, setup.backend.name, options, entry.model.files.sha256
            whole = _remembered(
                key_of(
                    who,
                    files,
                    [each.tobytes() for each in (scored, *seen)],
                ),
                lambda: language_worker.score(worker, scored, stored, passage=passage),
            )
            cache_bytes = 4 * (facts.cached_values_per_token or 0) * self.workload.tokens
            entry.checked.resident_bytes = worker.resident_bytes + cache_bytes
        if is_enlarged and timed_context and entry.checked.loaded:
            entry.checked.loaded.applied.options["context"] = timed_context
            entry.result.context = int(timed_context)
        self._judge(entry, whole, steps, reference)
        return first, step_seconds

    def _judge(
        self, entry: Entry, whole: Sample, steps: Sample, reference: Reference | None
    ) -> None:
        model, result = entry.model, entry.result
        assert model
        if "vocabulary" in whole:
            whose = "the reference's" if reference else "its tokenizer's"
            raise _wrong(entry, f"its vocabulary of {whole['vocabulary']} tokens is not {whose}")
        if not all(np.isfinite(each).all() for each in (*whole.values(), *steps.values())):
            raise _wrong(entry, "its logits are not finite")
        result.perplexity, result.scored_tokens = perplexity_of(whole["loss"]), len(whole["loss"])
        if not reference:
            entry.check = Check(reason=NO_REFERENCE)
            return
        kl = result.kl = float(whole[KL].mean())
        result.top1_agreement = float(whole[f"same_top_{TRUE}"].mean())
        result.reference_perplexity, source = reference.summary.perplexity, reference.model.facts
        # A 4-bit cache costs about what 4-bit weights do.
        cache_bits = int(found[0]) if (found := re.search(r"\d+", result.cache_type or "")) else 8
        bits = min(entry.weights or model.facts.bits or 4, source.bits or 4, cache_bits)
        limit = (
            kl_limit(bits, reference.summary.rounding_kl)
            if self.tolerance is None
            else self.tolerance
        )
        entry.check = Check(verdict="ok", error=kl, tolerance=limit, reference=reference.label)
        ours, theirs = model.facts.rope_base, source.rope_base
        if ours and theirs and abs(ours / theirs - 1) > 1e-3 and self.tolerance is None:
            raise _wrong(entry, f"its rope base is {ours:g}, and the reference's is {theirs:g}")
        allowed = "--tolerance allows" if self.tolerance is not None else f"{bits} bits explain"
        beyond = f"from {reference.label}, where {allowed} {limit:.2g}"
        if kl > limit:
            raise _wrong(entry, f"it has a KL divergence of {kl:.2g} {beyond}")
        for name, most in reference.summary.rope_ranges.items() if self.tolerance is None else ():
            if kl <= most and is_closer(whole[f"kl_{name}"], whole[KL]):
                raise _wrong(entry, f"it predicts as the reference would with a {name} rope base")
        if (stepwise := float(steps[KL].mean())) > STEPS_ALLOWANCE * limit:
            raise _wrong(entry, f"token by token it has a KL divergence of {stepwise:.2g} {beyond}")
        if model.files.sha256 == reference.model.files.sha256 and source.format != "checkpoint":
            entry.check = Check(reference=reference.label, reason="it is its own reference")


def _remembered(key: str, score: Callable[[], Sample]) -> Sample:
    """Scoring the whole text takes most of the check. Its key holds the exact results of the
    shorter trials, which have just run, so any change in the arithmetic scores it again."""

    def build(folder: Path) -> None:
        np.savez(folder / "scores.npz", allow_pickle=False, **score())

    with np.load(
        cached("logits", key_of(key, code_version("worker/llm/*.py")), build) / "scores.npz"
    ) as file:
        return dict(file)


def _wrong(entry: Entry, reason: str) -> CandidateError:
    entry.check.verdict, entry.check.reason = "wrong", reason
    return CandidateError("wrong", reason)
