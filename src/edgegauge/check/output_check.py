"""Puts one candidate through the output check, before it is timed and again afterwards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from edgegauge.check.change import output_change
from edgegauge.check.compare import OutputDiff, compare_outputs
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.matching import Match, MismatchError, arrange, arranged, match_outputs
from edgegauge.check.noise import Noise
from edgegauge.check.parts import find_parts
from edgegauge.check.probe import Probe, comparable
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.rules import CandidateOutputs, as_check
from edgegauge.check.spool import LazySamples, mapped
from edgegauge.check.tolerance import loosest
from edgegauge.formats.facts import Facts
from edgegauge.formats.graph import plain_name
from edgegauge.record.check import Check, OutputChange
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.setup import Setup
from edgegauge.worker.tensors import Sample

# At fp32 the noise counts for little. A failure that this many times the noise would not excuse
# needs no better measurement of it.
MAX_NOISE_GROWTH = 10


class OutputCheck:
    def __init__(self, reference: ReferenceData, probe: Probe) -> None:
        self._reference, self._setup = reference, probe.setup
        blind = probe.worker.why_no_outputs
        # For each sample, the number of values in each output.
        self.sizes: list[dict[str, int]] = []

        def run(sample: Sample) -> Sample:
            outputs = {} if blind else probe.stored_outputs(sample)
            self.sizes.append({name: values.size for name, values in outputs.items()})
            return outputs

        # Loading made one call from the initial state.
        fresh = probe.worker.last_outputs() if reference.steps and not blind else None
        self._stored = reference.spool.put_all(map(run, reference.samples))
        real = mapped(lambda stored: comparable(stored, self._setup), self._stored)
        facts = self._setup.artifact.model.facts
        source = reference.facts or facts
        # Of the float operators, whatever the file's weights are.
        self._precision = probe.loaded.applied.precision or _assumed_precision(self._setup)
        self.arithmetic = loosest(
            source.arithmetic,
            facts.arithmetic,
            "requantized"
            if (reference.foreign or self._setup.artifact.foreign)
            and _is_quantized(source) != _is_quantized(facts)
            else None,
            self._setup.artifact.rounding,
            self._precision,
        )
        self._is_repeatable = not blind and not facts.random and facts.has_weights
        self._expectation = None if blind else reference.expectation
        self._steps = quantization_steps(facts)
        self.matches: dict[str, Match] = {}
        self.outputs = real
        if self._expectation:
            self.check = self._first_check(self._expectation, real)
        else:
            self.matches = {name: Match(name, ()) for name in self._stored[0]}
            self.check = Check(reason=blind or reference.unchecked_reason)
        if fresh and self._is_repeatable and self.check.verdict != "wrong":
            self._check_reset(fresh, probe)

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
        """Raises CandidateError unless the worker's last call repeats the checked outputs."""
        if not self._is_repeatable:
            return
        steps = self._reference.steps
        # After many calls a model's state is its own business, so it starts afresh.
        stored = worker.infer(sample, steps, reset=True) if steps else worker.last_outputs()
        if stored is None or _is_repeated(self._stored[sample], stored):
            return
        own = self._own_outputs
        latest = arrange(self.matches, comparable(stored, self._setup), own.shapes[sample])
        repeated = LazySamples(len(own.outputs), lambda _: latest)
        diff = compare_outputs(own, repeated, self._repeat_precision, self._steps, only=[sample])
        if diff.problem:
            self.check = as_check(diff, "after the timed calls, ")
            self.check.reference = "its own earlier outputs"
            raise CandidateError("wrong", self.check.reason or "")

    def change_from(self, baseline: "OutputCheck") -> OutputChange:
        """The two must have had the same inputs."""
        if not (self._is_repeatable and baseline._is_repeatable):
            blind = self if not self._is_repeatable else baseline
            return OutputChange(changed=None, reason=blind.check.reason)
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
        facts = self._setup.artifact.model.facts
        return "fp32" if self._setup.uses_one_core else loosest(facts.arithmetic, self._precision)

    def _check_reset(self, fresh: Sample, probe: Probe) -> None:
        """After several steps on one sample, a state that was never cleared has faded."""
        probe.worker.set_samples([self._setup.artifact.translate(self._reference.samples[0])])
        again = probe.worker.infer(0, 1, reset=True)
        first, second = (comparable(each, self._setup) for each in (fresh, again))
        steps = quantization_steps(self._setup.artifact.model.facts)
        diff = compare_outputs(
            ExpectedOutputs([first], steps=steps), [second], self._repeat_precision
        )
        if diff.problem:
            self.check = as_check(diff, "after its state is reset, ")
            self.check.reference = "its own earlier outputs"

    @cached_property
    def _own_outputs(self) -> ExpectedOutputs:
        """What it gave when it was checked, as the reference for what it gives later."""
        if self._expectation and self.matches:
            return replace(self._expectation, outputs=self.outputs, steps=self._steps)
        facts = self._setup.artifact.model.facts
        parts = find_parts(facts, self.outputs)
        return ExpectedOutputs(self.outputs, {}, facts.selection, None, parts, steps=self._steps)

    def _first_check(self, expectation: ExpectedOutputs, real: Sequence[Sample]) -> Check:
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
        self._expectation, diff = self._compare(expectation)
        check = CandidateOutputs(
            self._expectation,
            self.outputs,
            self.arithmetic,
            self._steps,
            reference.task,
            _approximated(self._setup, reference.facts or artifact.model.facts),
            generated=reference.generated,
            supplied=reference.runner is None,
            foreign=reference.foreign,
        ).verdict(diff)
        check.reference = reference.label
        return check

    def _compare(self, expectation: ExpectedOutputs) -> tuple[ExpectedOutputs, OutputDiff]:
        """A rough noise floor is too low, so nothing fails on it that the full one might pass."""

        def against(expected: ExpectedOutputs) -> OutputDiff:
            return compare_outputs(expected, self.outputs, self.arithmetic, self._steps)

        diff, with_full_noise = against(expectation), self._reference.with_full_noise
        # The noise also decides which entries of a list may be missing.
        is_misfit = diff.error is None and expectation.selection != "ranking"
        if not with_full_noise or not diff.problem or is_misfit:
            return expectation, diff
        generous = replace(expectation, noise=_grown(expectation.noise))
        if self.arithmetic == "fp32" and against(generous).problem:
            return expectation, diff
        full = with_full_noise()
        return full, against(full)


def _approximated(setup: Setup, facts: Facts) -> list[str]:
    operators = {plain_name(name) for name in facts.operators}
    declared = setup.runtime.declared.approximates
    return [each.function for each in declared if operators.intersection(each.operators)]


def _is_repeated(earlier: Sample, latest: Sample) -> bool:
    return all(np.array_equal(latest[name], values) for name, values in earlier.items())


def _grown(noise: Mapping[str, Noise]) -> dict[str, Noise]:
    return {
        name: Noise((MAX_NOISE_GROWTH * max(largest),) * len(largest), MAX_NOISE_GROWTH * rms)
        for name, (largest, rms) in noise.items()
    }


def _assumed_precision(setup: Setup) -> str:
    """Where it is not reported. An accelerator that was not told otherwise may use a low one."""
    asked = setup.options.get("precision", "fp32" if setup.backend.device == "cpu" else "auto")
    return "fp16" if asked == "auto" else asked


def _is_quantized(facts: Facts) -> bool:
    return facts.arithmetic in ("int8", "int16", "hybrid")
