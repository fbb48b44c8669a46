"""Settles the inputs that all candidates get, and the outputs that they are held to."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.convert.artifact import Artifact
from edgegauge.data.generate import Spread, describe, distinct_spreads
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.errors import InputError
from edgegauge.jobs.bench import Bench, Progress
from edgegauge.jobs.candidates import Candidate
from edgegauge.jobs.subject import Subject
from edgegauge.measure import scout
from edgegauge.measure.check import Expectation, Noise, judge, loosest
from edgegauge.measure.examination import Standard, quantization_steps
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.opinions import Opinion, Panel
from edgegauge.measure.probe import Probe, probing
from edgegauge.measure.runtimes import KnownRuntime
from edgegauge.model.shapes import default_shape
from edgegauge.worker.tensors import Sample

Result = TypeVar("Result")

# A generated sample is fed this often after a reset, so that state comes into play.
STATEFUL_STEPS = 4
FINDINGS = "findings.json"
NO_WEIGHTS = "the weights are generated, so there is no right answer"
RANDOM = "the model draws random numbers, so no two runs agree"


class StandardSetter:
    def __init__(
        self,
        bench: Bench,
        subject: Subject,
        truth: Artifact,
        candidates: Sequence[Candidate],
        seconds: float | None = None,
        progress: Progress | None = None,
        like: Standard | None = None,
    ) -> None:
        self._crew, self._subject, self._truth = bench.crew, subject, truth
        self._candidates = candidates
        ours = [runtime for runtime in bench.installed if bench.locate(runtime) is runtime]
        self._panel = Panel(truth, ours, self._needed_options)
        self._tensors, self._seed = subject.fixed.tensors, subject.options.seed
        self._start_from(distinct_spreads(self._tensors))
        self._steps = None
        if subject.facts.stateful or subject.truth.stateful:
            self._steps = 1 if subject.user_samples else STATEFUL_STEPS
        self._failures: list[tuple[Opinion, CandidateError]] = []

    def settle(self) -> Standard:
        """Raises CandidateError if the model fails on shapes that were only guessed."""
        subject = self._subject
        if not subject.facts.has_weights or subject.truth.random:
            doubt = RANDOM if subject.facts.has_weights else NO_WEIGHTS
            return Standard(self._samples, self._steps, doubt=doubt)
        scouted = self._scouted()
        witness, (seen, noise) = scouted or (None, ([], {}))
        standard = Standard(
            self._samples, self._steps, facts=subject.truth, foreign=bool(subject.reference)
        )
        standard.generated = not subject.user_samples
        standard.names = {theirs: ours for ours, theirs in self._truth.output_names.items()}
        if subject.expected:
            outputs, standard.label = self._expected(seen), "--expect"
        elif found := self._first_able(self._panel.plainest_first(), self._outputs):
            standard.opinion, outputs = found
            on = f" on {subject.reference.name}" if subject.reference else ""
            standard.label = standard.opinion.label + on
        else:
            standard.doubt = self._why_no_reference()
            return standard
        counted = [{name: sample[name] for name in subject.counted_outputs} for sample in outputs]
        standard.expectation = Expectation(
            counted,
            {name: noise[name] for name in subject.counted_outputs if name in noise},
            subject.truth.selection,
            subject.options.tolerance,
        )
        if witness and standard.opinion and not standard.opinion.is_repeated_by(witness.setup):
            arithmetic, steps = loosest(subject.truth.arithmetic), quantization_steps(subject.truth)
            standard.seconded = not judge(standard.expectation, seen, arithmetic, steps).problem
        return standard

    def describe_values(self) -> dict[str, str]:
        supplied, preprocessing = self._subject.supplied, self._subject.options.preprocessing
        return {
            tensor.name: supplied.describe(tensor, preprocessing)
            if supplied and tensor.name in supplied.names
            else describe(tensor, self._spread)
            for tensor in self._tensors
        }

    def _start_from(self, spreads: list[Spread]) -> None:
        self._spreads = spreads
        self._adopt(scout.plain_choice(spreads[0], self._subject.truth, self._tensors))

    def _adopt(self, choice: scout.Choice) -> None:
        self._spread, self._samples = choice.spread, choice.samples(self._tensors, self._seed)
        if given := self._subject.user_samples:
            self._samples = self._completed(given)

    def _scouted(self) -> tuple[Opinion, tuple[list[Sample], dict[str, Noise]]] | None:
        spreads = self._spreads
        positive = [spread for spread in spreads if spread.positive]
        for opinion in self._panel.quickest_first():
            # A size, a rate or a divisor that the graph does not reveal as one must be above 0.
            for attempt in filter(None, (spreads, positive)):
                self._start_from(attempt)
                if found := self._first_able([opinion], self._scout):
                    return found
                if attempt is positive or not positive or self._failures[-1][1].stage != "run":
                    break
                self._failures.pop()
        self._start_from(spreads)
        return None

    def _needed_options(self, runtime: KnownRuntime) -> dict[str, str]:
        needed = {option.name for option in runtime.declared.options if option.completes_model}
        given = [c.options for c in reversed(self._candidates) if c.runtime.name == runtime.name]
        return {key: value for options in given for key, value in options.items() if key in needed}

    def _completed(self, given: list[Sample]) -> list[Sample]:
        """With generated values for inputs that the user left out, and as many as fit a worker."""
        filler = self._samples
        size = sum(values.nbytes for values in filler[0].values())
        kept = given[: max(1, limits.SAMPLE_SET_BYTES // max(1, size))]
        return [filler[index % len(filler)] | sample for index, sample in enumerate(kept)]

    def _first_able(
        self, opinions: Sequence[Opinion], work: Callable[[Probe], Result]
    ) -> tuple[Opinion, Result] | None:
        for opinion in opinions:
            if any(opinion.label == failed.label for failed, _ in self._failures):
                continue
            try:
                first = self._samples[0]
                with probing(self._crew, opinion.setup, first, self._steps) as probe:
                    return opinion, work(probe)
            except CandidateError as error:
                self._failures.append((opinion, error))
        return None

    def _scout(self, probe: Probe) -> tuple[list[Sample], dict[str, Noise]]:
        def run(samples: Sequence[Sample]) -> list[Sample]:
            counted = self._subject.counted_outputs
            return [{name: outputs[name] for name in counted} for outputs in probe.outputs(samples)]

        def measure_noise() -> dict[str, Noise]:
            samples, facts = self._samples, self._subject.truth
            try:
                return scout.noise_floor(
                    run, samples, run(samples), self._tensors, facts, self._seed
                )
            except CandidateError as error:
                # The model may refuse a dithered input. The fixed allowances then serve alone.
                if error.stage != "run":
                    raise
                return {}

        def explore(folder: Path) -> None:
            facts = self._subject.truth
            choice = scout.choose_samples(run, self._tensors, facts, self._spreads, self._seed)
            self._adopt(choice)
            (folder / FINDINGS).write_bytes(msgspec.json.encode((choice, measure_noise())))

        if self._subject.user_samples:
            return run(self._samples), measure_noise()
        # The choice of inputs is kept between runs. Expected outputs are always computed afresh.
        setup, code = probe.setup, code_version("measure/*.py", "data/*.py", "jobs/standard.py")
        who = setup.runtime.name, probe.worker.version, setup.backend.name, setup.options
        what = setup.artifact.model.sha256, self._tensors, self._subject.counted_outputs
        findings = (
            cached("scouted", key_of(who, what, self._spreads, self._seed, code), explore)
            / FINDINGS
        )
        choice, noise = msgspec.json.decode(
            findings.read_bytes(), type=tuple[scout.Choice, dict[str, Noise]]
        )
        self._adopt(choice)
        return run(self._samples), noise

    def _outputs(self, probe: Probe) -> list[Sample]:
        return probe.outputs(self._samples)

    def _expected(self, seen: list[Sample]) -> list[Sample]:
        """Text and raw files have no shape, and a model may not store that of its outputs."""
        subject = self._subject
        assert subject.expected
        implied = subject.expected.implied_shapes()
        tensors = [
            replace(
                t, shape=seen[0][t.name].shape if seen else implied.get(t.name) or default_shape(t)
            )
            for t in subject.facts.outputs
            if t.name in subject.counted_outputs
        ]
        outputs = subject.expected.samples(tensors, Preprocessing())
        if len(outputs) != len(subject.user_samples):
            raise InputError(
                f"--input gives {len(subject.user_samples)} samples and --expect {len(outputs)}. "
                "Give one expected output for each input."
            )
        return outputs[: len(self._samples)]

    def _why_no_reference(self) -> str:
        subject = self._subject
        if not self._failures and subject.reference:
            raise InputError(
                f"--reference: no installed runtime can serve as the reference for "
                f"{subject.reference.name}. Name the .tflite or .onnx source."
            )
        if not self._failures:
            return "there is no second opinion; pass --reference SOURCE_MODEL or --expect FILE"
        opinion, error = self._failures[0]
        if subject.reference:
            raise InputError(
                f"--reference: {opinion.label} cannot run {subject.reference.name}: {error.reason}."
            )
        # Other runtimes may well return something for shapes that make no sense.
        if subject.fixed.guessed and error.status == "failed":
            reason = f"{subject.fixed.advice()} On {opinion.label}, {error.reason}"
            raise CandidateError("failed", reason, error.log)
        return f"no reference can run the model ({opinion.label}: {error.reason})"
