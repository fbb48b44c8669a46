"""What a model's rows are fed and held to: token ids, and a reference's predictions for them."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgegauge.check.divergence import ROPE_FACTORS, ROPE_POSITIONS, distinct_up_to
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
from edgegauge.worker.tensors import Array, Sample

# The name of the reference's own predictions, beside those with its rope base changed.
TRUE, SUMMARY = "true", "summary.json"
KL = f"kl_{TRUE}"
# OpenVINO would choose bf16 and an 8-bit cache.
EXACT_OPTIONS = {"openvino": {"precision": "fp32", "cache": "f32"}, "mnn": {"precision": "fp32"}}


class Summary(msgspec.Struct):
    """Only a checkpoint gives more than its perplexity."""

    perplexity: float
    # What rounding its weights to 4 bits costs.
    rounding_kl: float | None = None
    # For each changed rope base: the divergence up to which it can be told from rounding.
    rope_ranges: dict[str, float] = {}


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
        scorer = _Scorer(host, runtime, model, ids[: MAX_SCORED + 1], passage, folder)
        scores = scorer.score(options, save=TRUE)
        if "loss" not in scores or not np.isfinite(scores["loss"]).all():
            raise CandidateError("failed", "its logits are not finite, or do not fit its tokenizer")
        summary = Summary(perplexity_of(scores["loss"]))
        if source.is_checkpoint:
            _calibrate(scorer, summary)
        (folder / SUMMARY).write_bytes(msgspec.json.encode(summary))

    try:
        with host_session(session) as host:
            runtime = locate(host, runtime)
            if model.tokenizer:
                ids = text.tokenize(model.tokenizer)
            else:
                with loaded(host, runtime, model, options, passage) as worker:
                    ids = text.require_enough(language_worker.tokenize(worker, text.content))
            versions = (
                host.version(runtime),
                tools.LLM.version(),
                code_version("worker/llm/*.py", "check/divergence.py", "commands/llm/reference.py"),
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
        """Against all that has been saved so far."""
        stored = {path.stem: str(path) for path in self.folder.glob("*.npy")}
        how: dict[str, int | str] = {"passage": self.passage}
        if save:
            start = 0 if save == TRUE else len(self.ids) - 1 - ROPE_POSITIONS
            how |= {"save": str(self.folder / f"{save}.npy"), "save_from": start}
        with loaded(self.session, self.runtime, self.model, options, self.passage) as worker:
            return language_worker.score(worker, self.ids, stored, **how)


def _calibrate(scorer: _Scorer, summary: Summary) -> None:
    """Runs the checkpoint with each wrong rope base, and with honestly rounded weights."""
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
