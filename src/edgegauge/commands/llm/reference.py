"""What a model's rows are fed and held to: token ids, and a reference's predictions for them."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgegauge.commands.llm.selection import locate
from edgegauge.commands.llm.text import MAX_SCORED, Text
from edgegauge.commands.llm.workload import Script, context_for
from edgegauge.convert.artifact import Artifact
from edgegauge.engine.session import Progress, TargetSession, host_session
from edgegauge.envs import tools
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.errors import InputError
from edgegauge.formats.llm.facts import LanguageFacts
from edgegauge.runners import language_worker
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import make_setup
from edgegauge.sources.language_model import LanguageModel, LanguageSource
from edgegauge.worker.tensors import Array

LOGITS, SUMMARY = "logits.npy", "summary.json"
# OpenVINO would choose bf16 and an 8-bit cache.
EXACT_OPTIONS = {"openvino": {"precision": "fp32", "cache": "f32"}, "mnn": {"precision": "fp32"}}


@dataclass(frozen=True)
class Reference:
    label: str
    model: LanguageModel
    ids: Array
    # The text is scored in pieces of this many tokens.
    passage: int
    logits: Path
    perplexity: float
    # What rounding its weights to 4 bits costs. Only a checkpoint can tell.
    rounding_kl: float | None


def reference_for(
    source: LanguageSource, sources: Sequence[LanguageSource], named: LanguageSource | None
) -> LanguageSource | None:
    """A ready file is held to the one checkpoint beside it that has its shape."""
    if named or source.is_checkpoint:
        return named or source
    alike = [s for s in sources if s.is_checkpoint and is_alike(s.outline, source.outline)]
    return alike[0] if len(alike) == 1 else None


def is_alike(ours: LanguageFacts, theirs: LanguageFacts) -> bool:
    pairs = ((ours.layers, theirs.layers), (ours.vocabulary, theirs.vocabulary))
    return all(a == b for a, b in pairs if a and b)


def passage_for(*models: LanguageFacts) -> int:
    return min([MAX_SCORED, *(facts.context - 1 for facts in models if facts.context)])


def compute_reference(
    session: TargetSession, source: LanguageSource, text: Text, passage: int, progress: Progress
) -> Reference:
    """On the host. Raises InputError: without it no row could be checked as the user expects."""
    model = source.fetch()
    if source.is_checkpoint and not model.tokenizer:
        raise InputError(f"{source.text} has no tokenizer.json. Save its tokenizer beside it.")
    runtime = next(
        r for r in LANGUAGE_RUNTIMES.all.values() if model.facts.format in r.declared.formats
    )
    options = EXACT_OPTIONS.get(runtime.name, {})

    def build(folder: Path) -> None:
        progress(f"{source.name}: computing the reference", None)
        scored, path = ids[: MAX_SCORED + 1], str(folder / LOGITS)
        with loaded(host, runtime, model, options, passage) as worker:
            scores = language_worker.score(worker, scored, passage=passage, save=path)
        if "loss" not in scores or not np.isfinite(scores["loss"]).all():
            raise CandidateError("failed", "its logits are not finite, or do not fit its tokenizer")
        rounding = None
        if source.is_checkpoint:
            with loaded(host, runtime, model, {"round_weights": "on"}, passage) as worker:
                rounded = language_worker.score(worker, scored, passage=passage, reference=path)
            rounding = float(rounded["kl"].mean())
        (folder / SUMMARY).write_text(json.dumps([perplexity_of(scores["loss"]), rounding]))

    try:
        with host_session(session) as host:
            runtime = locate(host, runtime)
            if model.tokenizer:
                ids = text.tokenize(model.tokenizer)
            else:
                with loaded(host, runtime, model, options, passage) as worker:
                    ids = text.require_enough(language_worker.tokenize(worker, text.content))
            versions = host.version(runtime), tools.LLM.version(), code_version("worker/llm/*.py")
            key = key_of(model.files.sha256, ids[: MAX_SCORED + 1].tobytes(), passage, versions)
            folder = cached("logits", key, build)
    except CandidateError as error:
        raise InputError(
            f"{source.text} cannot serve as the reference: {error.reason.rstrip('.')}. Name "
            "another with --reference."
        ) from None
    perplexity, rounding = json.loads((folder / SUMMARY).read_bytes())
    label = f"{source.name} on {runtime.name}"
    return Reference(label, model, ids, passage, folder / LOGITS, perplexity, rounding)


def perplexity_of(losses: Array) -> float:
    return math.exp(min(float(losses.mean(dtype=np.float64)), 700))


@contextlib.contextmanager
def loaded(
    session: TargetSession,
    runtime: KnownRuntime,
    model: LanguageModel,
    options: Mapping[str, str],
    tokens: int,
) -> Iterator[ResidentWorker]:
    """With all the cores, for what is not timed."""
    options = {**options, "context": str(context_for(tokens, model.facts.context))}
    artifact, cores = Artifact(model.files, (), {}), session.device.machine.cores
    with session.pool.borrow(runtime) as worker:
        assert isinstance(worker, ResidentWorker)
        worker.set_samples(Script([], [(0, 1)]).samples(np.zeros(1)))
        worker.load(make_setup(runtime, "cpu", artifact, options, cores))
        yield worker
