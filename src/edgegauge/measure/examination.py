"""Puts one candidate through the output check, before it is timed and again afterwards."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgegauge.measure.check import Expectation, Finding, Noise, depends_on_input, judge, loosest
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.matching import Match, MismatchError, match_outputs
from edgegauge.measure.opinions import Opinion
from edgegauge.measure.probe import Probe, comparable
from edgegauge.measure.setup import Setup
from edgegauge.measure.spool import LazySamples, Spool, mapped
from edgegauge.measure.worker import Worker
from edgegauge.model.facts import Facts
from edgegauge.record.schema import Check
from edgegauge.worker.tensors import Sample

INSENSITIVE = (
    "the reference's output hardly depends on these inputs, so agreement proves little; "
    "pass real ones with --input"
)
CONSTANT = "the reference's output is the same for every input, so it cannot say who is right"
UNCALIBRATED = (
    "Generated inputs may lie outside the ranges that it was quantised for; confirm with real "
    "ones, through --input"
)
# From minus the output's scale to plus.
WHOLE_RANGE = 2.0
# At fp32 the noise counts for little. A failure that this many times the noise would not excuse
# needs no better measurement of it.
MAX_NOISE_GROWTH = 10


@dataclass
class Standard:
    """What every candidate of one model is held to."""

    samples: list[Sample]
    # Calls for each sample after a reset; None for a model without state.
    steps: int | None = None
    generated: bool = True
    expectation: Expectation | None = None
    # The model that the expected outputs are named after, and their names in the user's model.
    facts: Facts | None = None
    names: dict[str, str] = field(default_factory=dict)
    # Where the expected outputs came from. No opinion: the user supplied them.
    label: str | None = None
    opinion: Opinion | None = None
    # Whether they are another file's, and so may lie in another layout.
    foreign: bool = False
    # Whether a setup with other kernels has agreed with the opinion.
    seconded: bool = False
    # Why there is no expectation.
    doubt: str | None = None
    # Whether the samples are those of the model that this one is compared with, in their order.
    shares_inputs: bool = False
    # For the record: where the check was cut down, and why.
    notes: list[str] = field(default_factory=list)
    # For each input, where its values came from.
    values: list[str] = field(default_factory=list)
    # Of one call on the host's quickest runtime, where one ran the model.
    call_seconds: float | None = None
    # Set where the noise was measured with few calls: the expectation with all of them made.
    with_full_noise: Callable[[], Expectation] | None = None
    # Holds the outputs of the reference and of every candidate.
    spool: Spool = field(default_factory=Spool)


class Examination:
    def __init__(self, standard: Standard, probe: Probe) -> None:
        self._standard, self._setup = standard, probe.setup
        blind = probe.worker.why_no_outputs
        self._stored = standard.spool.put_all(
            {} if blind else probe.stored_outputs(sample) for sample in standard.samples
        )
        real = mapped(lambda stored: comparable(stored, self._setup), self._stored)
        facts = self._setup.artifact.model.facts
        source = standard.facts or facts
        self.arithmetic = loosest(
            source.arithmetic,
            facts.arithmetic,
            "requantized"
            if (standard.foreign or self._setup.artifact.foreign)
            and _is_quantized(source) != _is_quantized(facts)
            else None,
            probe.loaded.applied.precision or _assumed_precision(self._setup),
        )
        self.matches: dict[str, Match] = {}
        self._steps: dict[str, float] = {}
        self.outputs = real
        # Those of the expected outputs, for each sample.
        self._shapes: list[dict[str, tuple[int, ...]]] = []
        if blind or standard.expectation is None:
            # With nothing else to go by, later outputs must at least repeat these.
            self._expectation = (
                None if blind or facts.random else Expectation(real, {}, facts.selection)
            )
            self._shapes = [{n: v.shape for n, v in each.items()} for each in self._stored]
            self.matches = {name: Match(name, ()) for name in self._shapes[0]}
            self._steps = quantization_steps(facts)
            self.check = Check(reason=blind or standard.doubt)
        else:
            self._expectation = standard.expectation
            self.check = self._first_check(standard.expectation, real, source)

    @property
    def stored_outputs(self) -> Sample:
        return self._stored[0]

    @property
    def worst_sample(self) -> int:
        def error(index: int) -> float:
            assert self._expectation
            alone = Expectation(self._expectation.outputs[index : index + 1])
            found = judge(alone, self.outputs[index : index + 1], self.arithmetic, self._steps)
            return math.inf if found.error is None else found.error

        return max(range(len(self.outputs)), key=error) if self.matches else 0

    @property
    def repeats_reference(self) -> bool:
        opinion = self._standard.opinion
        return opinion is not None and opinion.is_repeated_by(self._setup)

    def recheck(self, worker: Worker, sample: int) -> None:
        """Raises CandidateError if the worker's last call, on that sample, was wrong."""
        if not self._expectation or not self._setup.artifact.model.facts.has_weights:
            return
        steps = self._standard.steps
        # After many calls a model's state is its own business, so it starts afresh.
        stored = worker.infer(sample, steps, reset=True) if steps else worker.last_outputs()
        if stored is None or _is_repeated(self._stored[sample], stored):
            return
        latest, earlier = self._arrange(comparable(stored, self._setup), sample), self.outputs
        finding = self._judge(
            LazySamples(len(earlier), lambda index: latest if index == sample else earlier[index])
        )
        if finding.problem:
            self.check = self._as_check(finding, "after the timed calls, ")
            raise CandidateError("wrong", self.check.reason or "")

    def _first_check(
        self, expectation: Expectation, real: Sequence[Sample], source: Facts
    ) -> Check:
        standard, artifact = self._standard, self._setup.artifact
        known = {
            name: artifact.output_names[ours]
            for name, ours in standard.names.items()
            if ours in artifact.output_names
        }
        converted = artifact.converted or standard.foreign
        try:
            self.matches = match_outputs(expectation.outputs, real, known, converted=converted)
        except MismatchError as error:
            reason = f"{error}; choose the outputs that count with --outputs"
            return Check(verdict="wrong", reference=standard.label, reason=reason)
        expected_steps, own_steps = (
            quantization_steps(source),
            quantization_steps(artifact.model.facts),
        )
        self._steps = {
            name: max(expected_steps.get(name, 0), own_steps.get(match.name, 0))
            for name, match in self.matches.items()
        }
        self._shapes = [{n: v.shape for n, v in each.items()} for each in expectation.outputs]
        self.outputs = LazySamples(len(real), lambda index: self._arrange(real[index], index))
        check = self._as_check(self._judge(self.outputs))
        expectation = self._expectation or expectation
        # Outputs that the user vouches for are a proof whatever the inputs are.
        if standard.opinion is None:
            return check
        if check.verdict == "ok":
            if not depends_on_input(expectation, self.arithmetic, self._steps):
                check.verdict, check.reason = "unchecked", INSENSITIVE
        elif self.arithmetic == "requantized" and standard.generated:
            check.reason = f"{check.reason}. {UNCALIBRATED}"
        elif self._is_undecidable(expectation, check):
            check.verdict, check.reason = "unchecked", f"{check.reason}, but {CONSTANT}"
            self._expectation = Expectation(self.outputs, {}, expectation.selection)
        return check

    def _judge(self, outputs: Sequence[Sample]) -> Finding:
        """A rough noise floor is too low, so nothing fails on it that the full one might pass."""
        standard, expectation = self._standard, self._expectation
        assert expectation
        finding = judge(expectation, outputs, self.arithmetic, self._steps)
        is_rough = standard.with_full_noise and expectation is standard.expectation
        # The noise also decides which entries of a list may be missing.
        is_misfit = finding.error is None and expectation.selection != "ranking"
        if not is_rough or not finding.problem or is_misfit:
            return finding
        if self.arithmetic == "fp32":
            generous = replace(expectation, noise=_grown(expectation.noise))
            if judge(generous, outputs, self.arithmetic, self._steps).problem:
                return finding
        assert standard.with_full_noise
        self._expectation = standard.with_full_noise()
        return judge(self._expectation, outputs, self.arithmetic, self._steps)

    def _is_undecidable(self, expectation: Expectation, check: Check) -> bool:
        """Where ties decide a constant output, rounding can move it anywhere within its range."""
        within_range = check.error is not None and check.error <= WHOLE_RANGE
        by_default = expectation.tolerance is None and not self._standard.foreign
        return within_range and by_default and expectation.is_constant

    def _arrange(self, real: Sample, sample: int) -> Sample:
        return {
            name: match.arrange(real[match.name], self._shapes[sample][name])
            for name, match in self.matches.items()
        }

    def _as_check(self, finding: Finding, when: str = "") -> Check:
        return Check(
            verdict="wrong" if finding.problem else "ok",
            error=finding.error,
            tolerance=finding.tolerance,
            output=finding.output,
            reference=self._standard.label,
            reason=finding.problem and f'{when}output "{finding.output}" {finding.problem}',
        )


def _is_repeated(earlier: Sample, latest: Sample) -> bool:
    return all(np.array_equal(latest[name], values) for name, values in earlier.items())


def _grown(noise: dict[str, Noise]) -> dict[str, Noise]:
    return {
        name: Noise((MAX_NOISE_GROWTH * max(largest),) * len(largest), MAX_NOISE_GROWTH * rms)
        for name, (largest, rms) in noise.items()
    }


def _assumed_precision(setup: Setup) -> str:
    """Where it is not reported. An accelerator that was not told otherwise may use a low one."""
    asked = setup.options.get("precision", "fp32" if setup.backend.device == "cpu" else "auto")
    return "fp16" if asked == "auto" else asked


def _is_quantized(facts: Facts) -> bool:
    return facts.arithmetic in ("int8", "hybrid")


def quantization_steps(facts: Facts) -> dict[str, float]:
    return {t.name: t.quantization.scale for t in facts.outputs if t.quantization}
