"""What a model's rows are fed and held to: token ids, and a reference's predictions for them."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgegauge.check.divergence import ROPE_FACTORS, ROPE_POSITIONS, distinct_up_to
from edgegauge.check.predictions import KL, TRUE, Summary, perplexity_of
from edgegauge.convert.artifact import Artifact
from edgegauge.engine.session import TargetSession, host_session
from edgegauge.engine.tokens.runtimes import locate
from edgegauge.engine.tokens.script import Script, context_for
from edgegauge.engine.tokens.text import MAX_SCORED, Text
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
from edgegauge.worker.tensors import Array, Sample

SUMMARY = "summary.json"
# OpenVINO would choose bf16 and an 8-bit cache.
EXACT_OPTIONS = {"openvino": {"precision": "fp32", "cache": "f32"}, "mnn": {"precision": "fp32"}}


@dataclass(frozen=True)
class Reference:
    label: str
    model: LanguageModel
    ids: Array
    # The text is scored in pieces of this many tokens.
    passage: int
    # By name: TRUE, or a name in ROPE_FACTORS.
    predictions: dict[str, Path]
    summary: Summary


def passage_for(*models: LanguageFacts) -> int:
    return min([MAX_SCORED, *(facts.context - 1 for facts in models if facts.context)])


def compute_reference(
    session: TargetSession, source: LanguageSource, text: Text, passage: int
) -> Reference:
    """Run the reference on the host. Raises InputError, since no row can be checked without it."""
    model = source.fetch()
    if source.is_checkpoint and not model.tokenizer:
        raise InputError(f"{source.text} has no tokenizer.json. Save its tokenizer beside it.")
    runtime = next(
        r for r in LANGUAGE_RUNTIMES.all.values() if model.facts.format in r.declared.formats
    )
    options = EXACT_OPTIONS.get(runtime.name, {})

    def build(folder: Path) -> None:
        session.progress(f"{source.name}: computing the reference", None)
        scorer = _Scorer(host, runtime, model, ids[: MAX_SCORED + 1], passage, folder)
        scores = scorer.score(options, save=TRUE)
        if "loss" not in scores or not np.isfinite(scores["loss"]).all():
            raise CandidateError("failed", "its logits are not finite, or do not fit its tokenizer")
        summary = Summary(perplexity_of(scores["loss"]))
        if source.is_checkpoint:
            _calibrate(scorer, summary)
        (folder / SUMMARY).write_bytes(msgspec.json.encode(summary))

    try:
        with session.host_lock, host_session(session) as host:
            runtime = locate(host, runtime)
            if model.tokenizer:
                ids = text.tokenize(model.tokenizer)
            else:
                with loaded(host, runtime, model, options, passage) as worker:
                    ids = text.require_enough(language_worker.tokenize(worker, text.content))
            versions = (
                host.version(runtime),
                tools.LLM.version(),
                code_version(
                    "worker/llm/*.py", "check/divergence.py", "engine/tokens/reference.py"
                ),
            )
            key = key_of(model.files.sha256, ids[: MAX_SCORED + 1].tobytes(), passage, versions)
            folder = cached("logits", key, build)
    except CandidateError as error:
        raise InputError(
            f"{source.text} cannot serve as the reference: {error.reason.rstrip('.')}. Name "
            "another with --reference."
        ) from None
    summary = msgspec.json.decode((folder / SUMMARY).read_bytes(), type=Summary)
    label = f"{source.name} on {runtime.name}"
    predictions = {path.stem: path for path in sorted(folder.glob("*.npy"))}
    return Reference(label, model, ids, passage, predictions, summary)


@dataclass(frozen=True)
class _Scorer:
    session: TargetSession
    runtime: KnownRuntime
    model: LanguageModel
    ids: Array
    passage: int
    folder: Path

    def score(self, options: Mapping[str, str], save: str = "") -> Sample:
        """Score the text against all the predictions that have been saved so far."""
        stored = {path.stem: str(path) for path in self.folder.glob("*.npy")}
        how: dict[str, int | str] = {"passage": self.passage}
        if save:
            start = 0 if save == TRUE else len(self.ids) - 1 - ROPE_POSITIONS
            how |= {"save": str(self.folder / f"{save}.npy"), "save_from": start}
        with loaded(self.session, self.runtime, self.model, options, self.passage) as worker:
            return language_worker.score(worker, self.ids, stored, **how)


def _calibrate(scorer: _Scorer, summary: Summary) -> None:
    """Run the checkpoint with each wrong rope base, and with honestly rounded weights."""
    distances = {}
    for name, factor in ROPE_FACTORS.items():
        try:
            distances[name] = scorer.score({"rope_factor": str(factor)}, save=name)[KL]
        except CandidateError as error:
            if error.status != "unsupported":
                raise
            break
    rounded = scorer.score({"round_weights": "on"})
    summary.rounding_kl = float(rounded[KL].mean())
    summary.rope_ranges = {
        name: distinct_up_to(distance, rounded[f"kl_{name}"], rounded[KL])
        for name, distance in distances.items()
    }


@contextlib.contextmanager
def loaded(
    session: TargetSession,
    runtime: KnownRuntime,
    model: LanguageModel,
    options: Mapping[str, str],
    tokens: int,
) -> Iterator[ResidentWorker]:
    """Load a model with all the cores, for work that is not timed."""
    options = {**options, "context": str(context_for(tokens, model.facts.context))}
    artifact, cores = Artifact(model.files, (), {}), session.device.machine.cores
    with session.pool.borrow(runtime) as worker:
        assert isinstance(worker, ResidentWorker)
        worker.set_samples(Script([], [(0, 1)]).samples(np.zeros(1)))
        worker.load(make_setup(runtime, "cpu", artifact, options, cores))
        yield worker
