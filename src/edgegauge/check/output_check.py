"""Puts one candidate through the output check, before it is timed and again afterwards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from edgegauge.check.change import output_change
from edgegauge.check.compare import OutputDiff, compare_outputs
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.matching import Match, MismatchError, arrange, arranged, match_outputs
from edgegauge.check.noise import Noise
from edgegauge.check.parts import find_parts
from edgegauge.check.probe import Probe, comparable
from edgegauge.check.reductions import are_equal
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.rules import CandidateOutputs, as_check
from edgegauge.check.spool import LazySamples, mapped
from edgegauge.check.tolerance import loosest
from edgegauge.check.verdict import Evidence, NotRepeatedError
from edgegauge.convert.artifact import Artifact
from edgegauge.formats.facts import Facts
from edgegauge.formats.graph import plain_name
from edgegauge.formats.weight_precision import coarsest, weight_precision
from edgegauge.record.check import Check, OutputChange
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.setup import Setup
from edgegauge.worker.tensors import Sample

# At fp32 the noise counts for little. A failure that this many times the noise would not excuse
# needs no better measurement of it.
MAX_NOISE_GROWTH = 10


@dataclass(frozen=True)
class Outputs:
    """What a candidate gave for the reference's samples, as its runtime stores it."""

    setup: Setup
    stored: Sequence[Sample]
    # For each sample, the number of values in each output.
    sizes: Sequence[Mapping[str, int]]
    # Of the float operators, whatever the file's weights are.
    precision: str
    # Why the worker gives no outputs, if it does not.
    why_none: str | None
    # For a model with state: its first call when it was loaded, and again after a reset.
    around_reset: tuple[Sample, Sample] | None


def collect_outputs(reference: ReferenceData, probe: Probe) -> Outputs:
    worker, setup, sizes = probe.worker, probe.setup, []
    blind = worker.why_no_outputs

    def run(sample: Sample) -> Sample:
        outputs = {} if blind else probe.stored_outputs(sample)
        sizes.append({name: values.size for name, values in outputs.items()})
        return outputs

    # Loading made one call from the initial state.
    fresh = worker.last_outputs() if reference.steps and not blind else None
    stored = reference.spool.put_all(map(run, reference.samples))
    around_reset = None
    if fresh:
        # After several steps on one sample, a state that was never cleared has faded.
        worker.set_samples([setup.artifact.translate(reference.samples[0])])
        around_reset = fresh, worker.infer(0, 1, reset=True)
    precision = probe.loaded.applied.precision or _assumed_precision(setup)
    # The two have one mantissa.
    precision = "fp16" if precision == "tf32" else precision
    return Outputs(setup, stored, sizes, precision, blind, around_reset)


class OutputCheck:
    """A candidate's outputs, compared with the reference's. It never changes once it is made."""

    def __init__(self, reference: ReferenceData, given: Outputs) -> None:
        self._reference, self._setup, self._stored = reference, given.setup, given.stored
        self.sizes, self._precision, blind = given.sizes, given.precision, given.why_none
        real = mapped(lambda stored: comparable(stored, self._setup), self._stored)
        artifact = self._setup.artifact
        facts = self._facts = artifact.model.facts
        source = reference.facts or facts
        is_foreign = reference.foreign or artifact.foreign
        is_requantized = is_foreign and _is_quantized(source) != _is_quantized(facts)
        self.arithmetic = loosest(
            source.arithmetic,
            facts.arithmetic,
            "requantized" if is_requantized else None,
            _rounding_of_weights(artifact, source) if is_foreign else None,
            artifact.rounding,
            self._precision,
        )
        self._is_repeatable = not blind and not facts.random and facts.has_weights
        self._is_comparable = self._is_repeatable or (not blind and bool(reference.with_noise))
        self._expectation = None if blind else reference.expectation
        self._steps = quantization_steps(facts)
        self.matches: dict[str, Match] = {}
        self.outputs = real
        # Whether it failed against a rough noise floor, and might pass against the full one.
        self.needs_full_noise = False
        if self._expectation:
            comparison = self._compare(self._expectation, real)
        else:
            self.matches = {name: Match(name, ()) for name in self._stored[0]}
            comparison = Check(reason=blind or reference.unchecked_reason)
        self.evidence = Evidence(
            comparison,
            self._mismatch_after_reset(given),
            excusing_weights=self._excusing_weights(comparison),
        )

    @property
    def notes(self) -> list[str]:
        """How it was checked, where that was not the usual way."""
        reference, artifact = self._reference, self._setup.artifact
        notes = [*filter(None, [reference.how_checked])] if self._expectation else []
        is_foreign = reference.foreign or artifact.foreign
        rounding = _rounding_of_weights(artifact, reference.facts or self._facts)
        if is_foreign and rounding and self._expectation and self._facts.arithmetic == "fp32":
            notes.append(f"judged at the precision of its weights, {artifact.given_weights}")
        return notes

    @property
    def stored_outputs(self) -> Sample:
        return self._stored[0]

    @property
    def worst_sample(self) -> int:
        def error(index: int) -> float:
            assert self._expectation
            found = compare_outputs(
                self._expectation, self.outputs, self.arithmetic, self._steps, only=[index]
            )
            return math.inf if found.error is None else found.used_fraction

        return max(range(len(self.outputs)), key=error) if self.matches and self._expectation else 0

    @property
    def repeats_reference(self) -> bool:
        runner = self._reference.runner
        return runner is not None and runner.is_repeated_by(self._setup)

    def recheck(self, worker: Worker, sample: int) -> None:
        """Raise NotRepeatedError unless the worker's last call repeats the checked outputs."""
        if not self._is_repeatable:
            return
        steps = self._reference.steps
        # After many calls a model's state is its own business, so it starts afresh.
        stored = worker.infer(sample, steps, reset=True) if steps else worker.last_outputs()
        if stored is None or are_equal(self._stored[sample], stored):
            return
        own = self._own_outputs
        latest = arrange(self.matches, comparable(stored, self._setup), own.shapes[sample])
        repeated = LazySamples(len(own.outputs), lambda _: latest)
        diff = compare_outputs(own, repeated, self._repeat_precision, self._steps, only=[sample])
        if diff.problem:
            raise NotRepeatedError(_mismatch(diff, "after the timed calls, "))

    def change_from(self, baseline: "OutputCheck") -> OutputChange:
        """Compare the outputs with those of another candidate that had the same inputs."""
        if not (self._is_comparable and baseline._is_comparable):
            blind = self if not self._is_comparable else baseline
            return OutputChange(changed=None, reason=blind.evidence.comparison.reason)
        ours, theirs = (each._reference.facts for each in (self, baseline))
        return output_change(
            baseline._own_outputs,
            self.outputs,
            loosest("fp32", self._precision, baseline._precision),
            self._steps,
            baseline._reference.task,
            generated=self._reference.generated,
            converted=bool(ours and theirs and ours.format != theirs.format),
        )

    @property
    def _repeat_precision(self) -> str:
        """One thread adds in one order. Several, or a GPU, may round otherwise in each call."""
        if self._setup.uses_one_core:
            return "fp32"
        return loosest(self._facts.arithmetic, self._precision)

    def _mismatch_after_reset(self, given: Outputs) -> Check | None:
        if not (given.around_reset and self._is_repeatable):
            return None
        first, second = (comparable(each, self._setup) for each in given.around_reset)
        expected = ExpectedOutputs([first], steps=quantization_steps(self._facts))
        diff = compare_outputs(expected, [second], self._repeat_precision)
        return _mismatch(diff, "after its state is reset, ") if diff.problem else None

    @cached_property
    def _own_outputs(self) -> ExpectedOutputs:
        """What it gave when it was checked, as the reference for what it gives later."""
        if self._expectation and self.matches:
            return replace(self._expectation, outputs=self.outputs, steps=self._steps)
        parts, selection = find_parts(self._facts, self.outputs), self._facts.selection
        return ExpectedOutputs(self.outputs, {}, selection, None, parts, steps=self._steps)

    def _compare(self, expectation: ExpectedOutputs, real: Sequence[Sample]) -> Check:
        reference, artifact = self._reference, self._setup.artifact
        known = {
            name: artifact.output_names[ours]
            for name, ours in reference.names.items()
            if ours in artifact.output_names
        }
        converted = artifact.converted or reference.foreign
        try:
            self.matches = match_outputs(expectation.outputs, real, known, converted=converted)
        except MismatchError as error:
            reason = f"{error}; choose the outputs that count with --outputs"
            return Check(verdict="wrong", reference=reference.label, reason=reason)
        self._steps = {n: self._steps.get(match.name, 0.0) for n, match in self.matches.items()}
        self.outputs = arranged(self.matches, real, expectation.shapes)
        diff = compare_outputs(expectation, self.outputs, self.arithmetic, self._steps)
        if reference.rough_noise:
            self.needs_full_noise = self._may_be_noise(expectation, diff)
        check = CandidateOutputs(
            expectation,
            self.outputs,
            self.arithmetic,
            self._steps,
            reference.task,
            _approximated(self._setup, reference.facts or self._facts),
            generated=reference.generated,
            supplied=reference.runner is None,
            foreign=reference.foreign,
        ).verdict(diff)
        return structs.replace(check, reference=reference.label)

    def _excusing_weights(self, comparison: Check) -> str | None:
        """Return the weights' precision, if it explains the distance from the user's own outputs.

        Those may have come from this file, or from one with finer weights.
        """
        expectation, weights = self._expectation, self._setup.artifact.given_weights
        is_open = comparison.verdict == "wrong" and comparison.error is not None
        if not (expectation and is_open) or self._reference.runner:
            return None
        if loosest(self.arithmetic, weights) == self.arithmetic:
            return None
        diff = compare_outputs(expectation, self.outputs, weights, self._steps)
        return None if diff.problem else weights

    def _may_be_noise(self, expectation: ExpectedOutputs, diff: OutputDiff) -> bool:
        # The noise also decides which entries of a list may be missing.
        if not diff.problem or (diff.error is None and expectation.selection != "ranking"):
            return False
        if self.arithmetic != "fp32":
            return True
        generous = replace(expectation, noise=_grown(expectation.noise))
        return not compare_outputs(generous, self.outputs, self.arithmetic, self._steps).problem


def _mismatch(diff: OutputDiff, when: str) -> Check:
    return structs.replace(as_check(diff, when), reference="its own earlier outputs")


def _approximated(setup: Setup, facts: Facts) -> list[str]:
    operators = {plain_name(name) for name in facts.operators}
    declared = setup.runtime.declared.approximates
    return [each.function for each in declared if operators.intersection(each.operators)]


def _grown(noise: Mapping[str, Noise]) -> dict[str, Noise]:
    return {
        name: Noise((MAX_NOISE_GROWTH * max(largest),) * len(largest), MAX_NOISE_GROWTH * rms)
        for name, (largest, rms) in noise.items()
    }


def _assumed_precision(setup: Setup) -> str:
    """Assume a low precision on an accelerator that reports none, unless one was asked for."""
    asked = setup.options.get("precision", "fp32" if setup.backend.device == "cpu" else "auto")
    return "fp16" if asked == "auto" else asked


def _rounding_of_weights(artifact: Artifact, source: Facts) -> str | None:
    """Return the tolerance for weights that are coarser than those of the reference's file."""
    ours, theirs = artifact.given_weights, weight_precision(source)
    if coarsest(ours, theirs) == theirs:
        return None
    return "requantized" if ours == "int8" else ours


def _is_quantized(facts: Facts) -> bool:
    return facts.arithmetic in ("int8", "int16", "hybrid")
