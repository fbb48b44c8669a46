"""Finds the inputs that all candidates get, and the outputs that they are held to."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from edgegauge.check import input_selection
from edgegauge.check.compare import compare_outputs
from edgegauge.check.effort import FULL, LOW, MAX_SMALL_OPERATIONS, CallCost
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.noise import can_measure_noise
from edgegauge.check.padding import find_padding
from edgegauge.check.parts import find_parts
from edgegauge.check.probe import Probe, comparable, probing
from edgegauge.check.reference_data import ReferenceData, RoughNoise
from edgegauge.check.reference_runners import ReferenceRunner
from edgegauge.check.spool import LazySamples, Spool, mapped
from edgegauge.check.streams import ReferenceStream
from edgegauge.check.tasks.choosing import task_of
from edgegauge.check.tolerance import loosest
from edgegauge.convert.artifact import Artifact
from edgegauge.data.branches import other_branches
from edgegauge.data.generate import Spread, describe, distinct_spreads
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.cached import CachedSelection, Selected, SelectionSummary
from edgegauge.engine.tensors.reference.inputs import supplied_outputs
from edgegauge.engine.tensors.reference.noise_switch import (
    find_noise_switch,
    timed_as_normal,
    without_noise,
)
from edgegauge.engine.tensors.reference.progress import ReferenceProgress, planned_calls
from edgegauge.engine.tensors.reference.runners import reference_runners
from edgegauge.engine.tensors.reference.sample_set import SampleSet
from edgegauge.engine.tensors.reference.states import (
    describe_state,
    run_reference_stream,
    spread_over,
)
from edgegauge.engine.workload import Workload
from edgegauge.errors import InputError
from edgegauge.formats.facts import Role, Tensor
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.sizes import OutputSizeError, declared_bytes, max_output_bytes
from edgegauge.worker.tensors import Sample

Result = TypeVar("Result")

NO_WEIGHTS = "the weights are generated, so there is no right answer"
RANDOM = "the model draws random numbers, so no two runs agree"
# With many samples of the user's, the full noise floor is measured only if it takes less.
MAX_NOISE_SECONDS = 3.0


class ReferenceSearch:
    def __init__(
        self,
        workload: Workload,
        model: ModelUnderTest,
        session: TargetSession,
        artifact: Artifact,
        like: ReferenceData | None,
        *,
        is_noise_off: bool = False,
    ) -> None:
        """`session` is the host's, and `artifact` the file whose outputs are the expected ones."""
        self._workload, self._is_noise_off = workload, is_noise_off
        self._candidates = workload.candidates
        self._session, self._model, self._artifact = session, model, artifact
        self._progress = ReferenceProgress(
            workload.progress, workload.timing.time, len(self._candidates)
        )
        self._runners = reference_runners(session, artifact, self._candidates)
        self._stream: ReferenceStream | None = None
        if model.stream:
            self._stream = run_reference_stream(
                model, model.user_samples, model.stream, session, artifact, self._candidates
            )
        offered = self._stream.frames if self._stream else model.user_samples
        # Of the user's samples, those that may be checked.
        self._picks = spread_over(len(offered)) if model.stream else range(len(offered))
        given = [offered[n] for n in self._picks]
        self._like, self._set = like, SampleSet(workload, model, artifact, like, given)
        self._cache = CachedSelection(model, session, artifact, self._runners, self._set)
        self._spreads = distinct_spreads(self._set.tensors)
        self._failures: list[tuple[ReferenceRunner, CandidateError]] = []
        self._spool = Spool()
        self._max_output_bytes = max_output_bytes(session.device.available_bytes)

    def find(self) -> ReferenceData:
        """Raises CandidateError if the outputs are too large, or guessed shapes do not work."""
        model = self._model
        if (size := declared_bytes(model.reference_facts.outputs)) > self._max_output_bytes:
            raise OutputSizeError(size, self._max_output_bytes)
        if not model.facts.has_weights or (model.reference_facts.random and not self._is_noise_off):
            reference = self._new_reference(self._set.start_from(self._spreads[0]))
            reason = RANDOM if model.facts.has_weights else NO_WEIGHTS
            return self._without_noise(reference) or replace(reference, unchecked_reason=reason)
        if cached := self._cache.read(self._spool):
            count = len(self._set.samples)
            self._progress.plan(self._set.call_seconds, 0 if cached.stored else count, count)
        selected = cached or self._selected()
        if not selected and self._set.shared and any(e.stage == "run" for _, e in self._failures):
            # The other model's values may be invalid here (e.g. beyond a smaller vocabulary).
            self._set.shared, self._failures = None, []
            return self.find()
        reference = self._new_reference(
            selected.summary.choice if selected else self._set.start_from(self._spreads[0])
        )
        reference = replace(
            reference,
            branches=selected.summary.branches
            if selected and not self._set.shared
            else reference.branches,
            facts=model.reference_facts,
            foreign=bool(model.reference),
            names={theirs: ours for ours, theirs in self._artifact.output_names.items()},
        )
        reference, stored = self._with_expectation(reference, selected)
        if selected and reference.expectation:
            reference = self._cross_checked(reference, reference.expectation, selected)
            # A worker that crashed or hung may work the next time, and give a plainer reference.
            crashed = any(e.status == "failed" and not e.stage for _, e in self._failures)
            if not cached and not crashed:
                self._cache.write(selected.summary, stored)
        self._progress.finish()
        return reference

    def _without_noise(self, normal: ReferenceData) -> ReferenceData | None:
        # A stream's states were computed with the noise on.
        if self._model.stream or not self._model.facts.has_weights:
            return None
        runners = self._runners.quickest_first()
        found = self._first_able(runners, functools.partial(find_noise_switch, normal.samples))
        if not (switch := found and found[1]) or (self._model.expected and not switch.is_off):
            return None
        quiet = without_noise(self._model, normal, switch)
        search = ReferenceSearch(
            self._workload, quiet, self._session, self._artifact, None, is_noise_off=True
        )
        return timed_as_normal(search.find(), normal, switch, hides_values=bool(quiet.captured))

    def _new_reference(self, choice: input_selection.Choice) -> ReferenceData:
        values = [self._describe(tensor, choice.spread) for tensor in self._set.tensors]
        reference = ReferenceData(
            self._set.samples,
            self._set.steps,
            generated=not self._model.user_samples,
            values=values,
            call_seconds=self._set.cost.seconds if self._set.cost else None,
            spool=self._spool,
        )
        if (shared := self._set.shared) and self._like:
            return replace(
                reference,
                shares_inputs=True,
                generated=self._like.generated,
                values=shared.values,
                branches=shared.branches,
            )
        notes = [*filter(None, self._set.user_sample_count()[1:])]
        return replace(reference, notes=notes, stream=self._stream)

    def _describe(self, tensor: Tensor, spread: Spread) -> str:
        model = self._model
        if model.captured:
            return model.captured.describe(tensor)
        if model.supplied and tensor.name in model.supplied.names:
            return model.supplied.describe(tensor, model.options.preprocessing)
        if model.stream and tensor.name in model.stream.fed_by:
            return describe_state(model, tensor.name, self._stream)
        if model.supplied and model.user_samples[1:] and tensor.role == Role("state"):
            return f"{describe(tensor, spread)} (if an output feeds it, set fed_by in --contract)"
        return model.example.describe(tensor) or describe(tensor, spread)

    def _with_expectation(
        self, reference: ReferenceData, selected: Selected | None
    ) -> tuple[ReferenceData, Sequence[Sample]]:
        """Add the expected outputs. Return them too, as the reference's runtime stores them."""
        model = self._model
        stored: Sequence[Sample] = ()
        outputs: Sequence[Sample]
        if model.expected:
            outputs = supplied_outputs(
                model,
                selected.summary.shapes if selected else {},
                self._picks[: len(self._set.samples)],
            )
            reference = replace(reference, label="--expect")
        elif found := self._reference_outputs(selected):
            runner, stored = found
            label = runner.label + (f" on {model.reference.name}" if model.reference else "")
            reference = replace(reference, runner=runner, label=label)
            outputs = mapped(lambda sample: comparable(sample, runner.setup), stored)
        else:
            return replace(reference, unchecked_reason=self._why_no_reference()), ()
        facts, summary = model.reference_facts, selected and selected.summary
        declared = [
            structs.replace(fixed, shape=stored_as.shape)
            for fixed, stored_as in zip(self._set.tensors, model.facts.inputs, strict=True)
        ]
        expectation = ExpectedOutputs(
            outputs,
            summary.noise if summary else {},
            facts.selection,
            model.options.tolerance,
            summary.parts if summary and not model.expected else find_parts(facts, outputs),
            [
                find_padding(facts, declared, *each)
                for each in zip(self._set.samples, outputs, strict=True)
            ],
            quantization_steps(facts),
        )
        contract = model.contract_for(outputs)
        task = task_of(contract, outputs)
        return replace(reference, expectation=expectation, contract=contract, task=task), stored

    def _cross_checked(
        self, reference: ReferenceData, expectation: ExpectedOutputs, selected: Selected
    ) -> ReferenceData:
        summary, facts, runner = selected.summary, self._model.reference_facts, reference.runner
        cross_check = _named(self._runners.quickest_first(), summary.cross_check)
        if selected.seen and runner:
            summary.reference = runner.label
            if not runner.is_repeated_by(cross_check.setup):
                seen, count = selected.seen, len(expectation.outputs)
                summary.confirmed = not compare_outputs(
                    expectation,
                    LazySamples(count, seen.__getitem__),
                    loosest(facts.arithmetic),
                    only=range(min(count, len(seen))),
                ).problem
        confirmed = bool(summary.confirmed and runner and runner.label == summary.reference)
        rough = None
        if summary.is_rough and expectation.tolerance is None:
            rough = RoughNoise(cross_check.setup, self._set.tensors, self._cache.noise_key)
        return replace(reference, confirmed=confirmed, rough_noise=rough)

    def _selected(self) -> Selected | None:
        spreads, runners = self._spreads, self._runners.quickest_first()
        second_tries = [] if self._set.shared else _second_tries(spreads, self._model)
        attempts = [spreads, *second_tries]
        first = [*runners[:1], *([] if self._model.expected else self._references()[:1])]
        self._session.pool.prestart([runner.setup.runtime for runner in first])
        for runner in runners:
            for attempt in attempts:
                choice = self._set.start_from(attempt[0])
                work = functools.partial(self._select, runner.label, choice, attempt)
                if found := self._first_able([runner], work):
                    return found[1]
                if attempt is attempts[-1] or self._failures[-1][1].stage != "run":
                    break
                self._failures.pop()
        return None

    def _select(
        self, label: str, choice: input_selection.Choice, spreads: Sequence[Spread], probe: Probe
    ) -> Selected:
        runner = input_selection.Runner(probe, self._model.counted_outputs)
        self._measure_cost(probe, runner)
        effort, facts = self._set.effort, self._model.reference_facts
        search = input_selection.Search(runner, self._set.tensors, facts, self._set.seed)
        if self._set.is_given or not effort.searches:
            rough = effort.rough_noise_samples
            count = len(self._set.samples)
            noise_seconds = count * input_selection.DITHERS * self._set.call_seconds
            if not rough and count > FULL.samples and noise_seconds > MAX_NOISE_SECONDS:
                rough = FULL.samples
            if not self._set.is_given:
                choice = choice._replace(picks=choice.picks[:count])
            found = search.take(choice, self._set.samples, rough)
        else:
            found = search.choose(spreads, self._set.samples, effort)
        generated = [] if self._set.shared else self._model.generated_inputs
        found, branches = search.add_branches(found, other_branches(generated, found.samples[0]))
        self._set.samples = found.samples
        is_rough = found.is_rough and can_measure_noise(facts, self._set.tensors)
        shapes = {name: values.shape for name, values in found.outputs[0].items()}
        summary = SelectionSummary(
            found.choice, found.parts, found.noise, is_rough, label, shapes, branches
        )
        return Selected(summary, found.outputs)

    def _measure_cost(self, probe: Probe, runner: input_selection.Runner) -> None:
        """Time calls that the check needs anyway, and drop the samples that cost too much."""
        runner.keep(self._set.samples[0])
        if not self._set.cost:
            self._set.cost = CallCost(probe.call_seconds, runner.output_bytes)
            is_slow = self._set.cost.seconds > LOW.max_seconds
            # A first call also allocates and packs. A second is worth making unless the graph
            # agrees that calls are slow, and no sample of the user's depends on the answer.
            if not is_slow or self._set.is_small or len(self._set.samples) > FULL.samples:
                if is_slow and not self._set.is_small:
                    self._plan()
                for sample in self._set.samples[1:2]:
                    runner.keep(sample)
                self._set.cost = CallCost(probe.call_seconds, runner.output_bytes)
            self._cache.write_cost(self._set.cost)
        self._set.samples = self._set.samples[: self._plan()]

    def _plan(self) -> int:
        """Tell the user what lies ahead, and return the number of samples."""
        count, effort = len(self._set.samples), self._set.effort
        if not self._set.shared:
            count = min(count, self._set.user_sample_count()[0] or effort.samples)
        calls = planned_calls(effort, count, searches=not self._set.is_given)
        self._progress.plan(self._set.call_seconds, calls, count)
        return count

    def _references(self) -> list[ReferenceRunner]:
        operations = self._model.reference_facts.multiply_accumulates or 0
        is_small = self._set.effort is FULL and operations <= MAX_SMALL_OPERATIONS
        return self._runners.plainest_first(slow_kernels_last=not is_small)

    def _reference_outputs(
        self, selected: Selected | None
    ) -> tuple[ReferenceRunner, Sequence[Sample]] | None:
        def compute(probe: Probe) -> Sequence[Sample]:
            runner = input_selection.Runner(probe, self._model.counted_outputs)
            return self._spool.put_all(map(runner.stored, self._set.samples))

        if selected and selected.stored:
            return _named(self._references(), selected.summary.reference), selected.stored
        return self._first_able(self._references(), compute)

    def _first_able(
        self, runners: Sequence[ReferenceRunner], work: Callable[[Probe], Result]
    ) -> tuple[ReferenceRunner, Result] | None:
        pool, announce = self._session.pool, self._progress.before_call
        for runner in runners:
            if any(runner.label == failed.label for failed, _ in self._failures):
                continue
            try:
                with probing(
                    pool, runner.setup, self._set.samples[0], self._set.steps, announce
                ) as probe:
                    probe.worker.max_output_bytes = self._max_output_bytes
                    return runner, work(probe)
            except OutputSizeError:
                raise
            except CandidateError as error:
                self._failures.append((runner, error))
        return None

    def _why_no_reference(self) -> str:
        model = self._model
        if not self._failures and model.reference:
            raise InputError(
                f"--reference: no installed runtime can serve as the reference for "
                f"{model.reference.name}. Name the .tflite or .onnx source."
            )
        if not self._failures:
            return (
                "there is no independent reference; pass --reference SOURCE_MODEL or --expect FILE"
            )
        runner, error = self._failures[0]
        if model.reference:
            raise InputError(
                f"--reference: {runner.label} cannot run {model.reference.name}: {error.reason}."
            )
        # Other runtimes may well return something for shapes that make no sense.
        if model.fixed.guessed and error.status == "failed":
            reason = f"{model.fixed.advice()} On {runner.label}, {error.reason}"
            raise CandidateError("failed", reason, error.log)
        return f"no reference can run the model ({runner.label}: {error.reason})"


def _named(runners: Sequence[ReferenceRunner], label: str | None) -> ReferenceRunner:
    return next(runner for runner in runners if runner.label == label)


def _second_tries(spreads: Sequence[Spread], model: ModelUnderTest) -> list[list[Spread]]:
    """Return other ranges of values, for a model that refuses the first."""
    # A size, a rate or a divisor that the graph does not reveal as one must be above 0.
    tries = [[spread for spread in spreads if spread.positive]]
    if any(tensor.role and tensor.role.kind == "flag" for tensor in model.generated_inputs):
        tries.append([spread._replace(other_branch=True) for spread in spreads])
    return list(filter(None, tries))
