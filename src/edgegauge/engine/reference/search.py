"""Settles the inputs that all candidates get, and the outputs that they are held to."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.check import input_selection as input_selection
from edgegauge.check.compare import compare_outputs
from edgegauge.check.effort import FULL, LOW, MAX_SMALL_OPERATIONS, CallCost, Effort, effort_for
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.noise import Noise
from edgegauge.check.padding import find_padding
from edgegauge.check.parts import Part, find_parts
from edgegauge.check.probe import Probe, comparable, probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.reference_runners import ReferenceRunner, ReferenceRunners
from edgegauge.check.spool import LazySamples, Spool, mapped
from edgegauge.check.tasks.inference import find_task
from edgegauge.check.tolerance import loosest
from edgegauge.convert.artifact import Artifact
from edgegauge.data.branches import Branch, other_branches
from edgegauge.data.generate import Spread, describe, distinct_spreads, is_continuous
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.engine.job import ModelJob
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.reference import store as reference_cache
from edgegauge.engine.reference.inputs import affordable_samples, shared_samples
from edgegauge.engine.reference.progress import ReferenceProgress, planned_calls
from edgegauge.engine.session import TargetSession
from edgegauge.envs.cache import key_of
from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InputError
from edgegauge.formats.shapes import Shape, default_shape
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import WorkerPool
from edgegauge.runners.sizes import OutputSizeError, declared_bytes, max_output_bytes
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.targets.connection import connect
from edgegauge.targets.local import LocalTarget
from edgegauge.worker.tensors import Sample

Result = TypeVar("Result")

# A generated sample is fed this often after a reset, so that state comes into play.
STATEFUL_STEPS = 4
NO_WEIGHTS = "the weights are generated, so there is no right answer"
RANDOM = "the model draws random numbers, so no two runs agree"
# With many samples of the user's, the full noise floor is measured only if it takes less.
MAX_NOISE_SECONDS = 3.0


class SelectionSummary(Struct):
    """All that is cached besides tensors."""

    choice: input_selection.Choice
    parts: list[Part]
    noise: dict[str, Noise]
    is_rough: bool
    # The label of the setup that measured the noise, and its outputs' shapes on the first sample.
    cross_check: str
    shapes: dict[str, Shape]
    branches: list[Branch]
    # The label of the setup that gave the expected outputs, and whether the witness agreed.
    reference: str | None = None
    confirmed: bool = False


class Selected(NamedTuple):
    summary: SelectionSummary
    # The witness's outputs for the first few samples. None are cached.
    seen: Sequence[Sample] = ()
    # The reference's outputs as it stores them, if they were cached.
    stored: Sequence[Sample] = ()


class ReferenceSearch:
    def __init__(
        self, job: ModelJob, session: TargetSession, artifact: Artifact, like: ReferenceData | None
    ) -> None:
        """`session` is the host's, and `artifact` the file whose outputs are the expected ones."""
        model, self._candidates, self._seconds = job.model, job.candidates, job.timing.seconds
        self._session, self._model, self._artifact = session, model, artifact
        self._lock = job.references.host_lock
        self._progress = ReferenceProgress(job.progress, self._seconds, len(job.candidates))
        ours = [runtime for runtime in session.installed if session.locate(runtime) is runtime]
        self._runners = ReferenceRunners(artifact, ours, self._needed_options)
        self._tensors, self._seed = model.fixed.tensors, model.options.seed
        self._like, self._shared = like, like and shared_samples(model, like)
        self._spreads = distinct_spreads(self._tensors)
        self._steps = None
        if model.facts.stateful or model.reference_facts.stateful:
            self._steps = 1 if model.user_samples else STATEFUL_STEPS
        self._failures: list[tuple[ReferenceRunner, CandidateError]] = []
        self._samples: list[Sample] = []
        self._cost: CallCost | None = None
        self._spool = Spool()
        self._max_output_bytes = max_output_bytes(session.device.available_bytes)
        # The graph's count holds for the shapes in the file alone.
        is_default = all(
            artifact.shapes.get(t.name) == default_shape(t) for t in model.reference_facts.inputs
        )
        self._operations = model.reference_facts.multiply_accumulates if is_default else None
        self._is_small = 0 < (self._operations or 0) <= MAX_SMALL_OPERATIONS

    def find(self) -> ReferenceData:
        """Raises CandidateError if the outputs are too large, or guessed shapes do not work."""
        model = self._model
        if (size := declared_bytes(model.reference_facts.outputs)) > self._max_output_bytes:
            raise OutputSizeError(size, self._max_output_bytes)
        if not model.facts.has_weights or model.reference_facts.random:
            reference = self._new_reference(self._start_from(self._spreads[0]))
            reference.unchecked_reason = RANDOM if model.facts.has_weights else NO_WEIGHTS
            return reference
        cached = self._cached()
        selected = cached or self._selected()
        if not selected and self._shared and any(e.stage == "run" for _, e in self._failures):
            # The other model's values may be invalid here (e.g. beyond a smaller vocabulary).
            self._shared, self._failures = None, []
            return self.find()
        reference = self._new_reference(
            selected.summary.choice if selected else self._start_from(self._spreads[0])
        )
        if selected and not self._shared:
            reference.branches = selected.summary.branches
        reference.facts, reference.foreign = model.reference_facts, bool(model.reference)
        reference.names = {theirs: ours for ours, theirs in self._artifact.output_names.items()}
        stored = self._add_expectation(reference, selected)
        if selected and reference.expectation:
            self._cross_check(reference, reference.expectation, selected)
            if not cached:
                self._remember(selected.summary, stored)
        self._progress.finish()
        return reference

    def _new_reference(self, choice: input_selection.Choice) -> ReferenceData:
        supplied, preprocessing = self._model.supplied, self._model.options.preprocessing
        reference = ReferenceData(self._samples, self._steps, spool=self._spool)
        reference.generated = not self._model.user_samples
        reference.call_seconds = self._cost.seconds if self._cost else None
        reference.values = [
            supplied.describe(tensor, preprocessing)
            if supplied and tensor.name in supplied.names
            else describe(tensor, choice.spread)
            for tensor in self._tensors
        ]
        if self._shared and self._like:
            reference.shares_inputs, reference.generated = True, self._like.generated
            reference.values = self._shared.values
            reference.branches = self._shared.branches
        elif note := self._user_sample_count()[1]:
            reference.notes.append(note)
        return reference

    def _add_expectation(
        self, reference: ReferenceData, selected: Selected | None
    ) -> Sequence[Sample]:
        """Returns the reference's outputs as it stores them."""
        model = self._model
        stored: Sequence[Sample] = ()
        outputs: Sequence[Sample]
        if model.expected:
            outputs = self._expected(selected.summary.shapes if selected else {})
            reference.label = "--expect"
        elif found := self._reference_outputs(selected):
            reference.runner, stored = runner, _ = found
            reference.label = runner.label
            reference.label += f" on {model.reference.name}" if model.reference else ""
            outputs = mapped(lambda sample: comparable(sample, runner.setup), stored)
        else:
            reference.unchecked_reason = self._why_no_reference()
            return ()
        facts, summary = model.reference_facts, selected and selected.summary
        declared = [
            replace(fixed, shape=stored_as.shape)
            for fixed, stored_as in zip(self._tensors, model.facts.inputs, strict=True)
        ]
        reference.expectation = ExpectedOutputs(
            outputs,
            summary.noise if summary else {},
            facts.selection,
            model.options.tolerance,
            summary.parts if summary and not model.expected else find_parts(facts, outputs),
            [
                find_padding(facts, declared, *each)
                for each in zip(self._samples, outputs, strict=True)
            ],
            quantization_steps(facts),
        )
        reference.task = find_task(facts, self._samples, outputs, model.options.task)
        return stored

    def _cross_check(
        self, reference: ReferenceData, expectation: ExpectedOutputs, selected: Selected
    ) -> None:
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
        reference.confirmed = bool(
            summary.confirmed and runner and runner.label == summary.reference
        )
        if summary.is_rough and expectation.tolerance is None:
            reference.with_full_noise = functools.cache(
                lambda: self._with_full_noise(expectation, cross_check)
            )

    # The samples

    def _start_from(self, spread: Spread) -> input_selection.Choice:
        """Takes the samples that need no search."""
        choice = input_selection.plain_choice(spread, self._model.reference_facts, self._tensors)
        choice = choice._replace(picks=choice.picks[: self._effort.samples])
        self._adopt(choice)
        return choice

    def _adopt(self, choice: input_selection.Choice) -> None:
        given = self._model.user_samples[: self._user_sample_count()[0]]
        if self._shared:
            self._samples = self._shared.samples
        elif given and len(given[0]) == len(self._tensors):
            self._samples = [{t.name: sample[t.name] for t in self._tensors} for sample in given]
        else:
            filler = self._samples = choice.samples(self._tensors, self._seed)
            if given:
                self._samples = [filler[n % len(filler)] | each for n, each in enumerate(given)]

    def _user_sample_count(self) -> tuple[int, str | None]:
        """As many as fit a worker and are affordable, with a note if some are not."""
        fitting = limits.SAMPLE_SET_BYTES // max(1, declared_bytes(self._tensors))
        count = min(len(self._model.user_samples), max(1, fitting))
        if not self._cost:
            return count, None
        return affordable_samples(count, self._cost, self._seconds, len(self._candidates))

    @property
    def _is_given(self) -> bool:
        return bool(self._shared or self._model.user_samples)

    @property
    def _effort(self) -> Effort:
        declared = CallCost(0.0, declared_bytes(self._model.reference_facts.outputs))
        return effort_for(self._cost or declared, self._operations)

    # The cache

    @functools.cached_property
    def _model_key(self) -> str:
        runners = [*self._runners.quickest_first(), *self._runners.plainest_first()]
        host = reference_cache.host_key(self._session, [runner.setup for runner in runners])
        artifact = self._artifact
        return key_of(
            host, artifact.model.sha256, artifact.model.facts, artifact.bindings, self._steps
        )

    @functools.cached_property
    def _user_digest(self) -> str:
        return reference_cache.digest(self._model.user_samples)

    def _summary_key(self) -> str:
        model = self._model
        given = (
            reference_cache.digest(self._shared.samples)
            if self._shared
            else (self._user_digest, self._user_sample_count()[0])
        )
        inputs = self._tensors, self._seed, self._effort, given
        return key_of(self._model_key, inputs, model.counted_outputs, bool(model.expected))

    def _cached(self) -> Selected | None:
        if not (cost := reference_cache.read(self._model_key, CallCost)):
            return None
        self._cost = cost[0]
        if not (entry := reference_cache.read(self._summary_key(), SelectionSummary)):
            return None
        summary, tensors = entry
        count = len(summary.choice.picks) if tensors and not self._is_given else 0
        if count:
            self._samples = tensors[:count]
        else:
            self._adopt(summary.choice)
        self._samples = [*self._samples, *(b.of(self._samples[0]) for b in summary.branches)]
        stored = self._spool.put_all(tensors[count:])
        samples = len(self._samples)
        self._progress.plan(self._call_seconds, 0 if stored else samples, samples)
        return Selected(summary, stored=stored)

    def _remember(self, summary: SelectionSummary, stored: Sequence[Sample]) -> None:
        assert self._cost
        # A worker that crashed or hung may work the next time, and give a plainer reference.
        if any(error.status == "failed" and not error.stage for _, error in self._failures):
            return
        inputs = [] if self._is_given else self._samples[: len(summary.choice.picks)]
        size = len(inputs) * declared_bytes(self._tensors) + len(stored) * self._cost.output_bytes
        tensors = [*inputs, *stored] if size <= limits.REFERENCE_ENTRY_BYTES else []
        reference_cache.write(self._summary_key(), summary, tensors)

    # The workers

    def _selected(self) -> Selected | None:
        spreads, runners = self._spreads, self._runners.quickest_first()
        attempts = [spreads] if self._shared else [spreads, *_second_tries(spreads, self._model)]
        first = [*runners[:1], *([] if self._model.expected else self._references()[:1])]
        self._session.pool.prestart([runner.setup.runtime for runner in first])
        for runner in runners:
            for attempt in attempts:
                choice = self._start_from(attempt[0])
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
        effort, facts = self._effort, self._model.reference_facts
        search = input_selection.Search(runner, self._tensors, facts, self._seed)
        if self._is_given or not effort.searches:
            rough = effort.rough_noise_samples
            noise_seconds = len(self._samples) * input_selection.DITHERS * self._call_seconds
            if (
                not rough
                and len(self._samples) > FULL.samples
                and noise_seconds > MAX_NOISE_SECONDS
            ):
                rough = FULL.samples
            if not self._is_given:
                choice = choice._replace(picks=choice.picks[: len(self._samples)])
            found = search.take(choice, self._samples, rough)
        else:
            found = search.choose(spreads, self._samples, effort)
        generated = [] if self._shared else self._model.generated_inputs
        found, branches = search.add_branches(found, other_branches(generated, found.samples[0]))
        self._samples = found.samples
        is_rough = found.is_rough and any(map(is_continuous, self._tensors))
        shapes = {name: values.shape for name, values in found.outputs[0].items()}
        summary = SelectionSummary(
            found.choice, found.parts, found.noise, is_rough, label, shapes, branches
        )
        return Selected(summary, found.outputs)

    def _measure_cost(self, probe: Probe, runner: input_selection.Runner) -> None:
        """With calls that the check needs anyway. Drops the samples that the cost rules out."""
        runner.keep(self._samples[0])
        if not self._cost:
            self._cost = CallCost(probe.call_seconds, runner.output_bytes)
            is_slow = self._cost.seconds > LOW.max_seconds
            # A first call also allocates and packs. A second is worth making unless the graph
            # agrees that calls are slow, and no sample of the user's depends on the answer.
            if not is_slow or self._is_small or len(self._samples) > FULL.samples:
                if is_slow and not self._is_small:
                    self._plan()
                for sample in self._samples[1:2]:
                    runner.keep(sample)
                self._cost = CallCost(probe.call_seconds, runner.output_bytes)
            reference_cache.write(self._model_key, self._cost)
        self._samples = self._samples[: self._plan()]

    def _plan(self) -> int:
        """Tells the user what lies ahead, and returns the number of samples."""
        count, effort = len(self._samples), self._effort
        if not self._shared:
            count = min(count, self._user_sample_count()[0] or effort.samples)
        calls = planned_calls(effort, count, searches=not self._is_given)
        self._progress.plan(self._call_seconds, calls, count)
        return count

    @property
    def _call_seconds(self) -> float:
        return self._cost.seconds if self._cost else 0.0

    def _references(self) -> list[ReferenceRunner]:
        operations = self._model.reference_facts.multiply_accumulates or 0
        is_small = self._effort is FULL and operations <= MAX_SMALL_OPERATIONS
        return self._runners.plainest_first(slow_kernels_last=not is_small)

    def _reference_outputs(
        self, selected: Selected | None
    ) -> tuple[ReferenceRunner, Sequence[Sample]] | None:
        def compute(probe: Probe) -> Sequence[Sample]:
            runner = input_selection.Runner(probe, self._model.counted_outputs)
            return self._spool.put_all(map(runner.stored, self._samples))

        if selected and selected.stored:
            return _named(self._references(), selected.summary.reference), selected.stored
        return self._first_able(self._references(), compute)

    def _with_full_noise(
        self, expectation: ExpectedOutputs, cross_check: ReferenceRunner
    ) -> ExpectedOutputs:
        """On a link of its own, since the host's may have been closed by now."""
        key, samples = key_of(self._summary_key(), "noise"), self._samples
        if entry := reference_cache.read(key, dict[str, Noise]):
            return dataclasses.replace(expectation, noise=entry[0])
        announce = self._progress.before_noise_call
        try:
            with self._lock, heavy_work(), connect(LocalTarget()) as connection:
                pool = WorkerPool(connection, 1, self._session.timeout)
                with probing(pool, cross_check.setup, samples[0], self._steps, announce) as probe:
                    runner = input_selection.Runner(probe, self._model.counted_outputs)
                    search = input_selection.Search(
                        runner, self._tensors, self._model.reference_facts, self._seed
                    )
                    outputs = Spool().put_all(map(runner, samples))
                    noise = search.full_noise(samples, outputs, expectation.parts)
        except CandidateError:
            return expectation
        reference_cache.write(key, noise)
        return dataclasses.replace(expectation, noise=noise)

    def _first_able(
        self, runners: Sequence[ReferenceRunner], work: Callable[[Probe], Result]
    ) -> tuple[ReferenceRunner, Result] | None:
        pool, announce = self._session.pool, self._progress.before_call
        for runner in runners:
            if any(runner.label == failed.label for failed, _ in self._failures):
                continue
            try:
                with probing(pool, runner.setup, self._samples[0], self._steps, announce) as probe:
                    probe.worker.max_output_bytes = self._max_output_bytes
                    return runner, work(probe)
            except OutputSizeError:
                raise
            except CandidateError as error:
                self._failures.append((runner, error))
        return None

    def _needed_options(self, runtime: KnownRuntime) -> dict[str, str]:
        needed = {option.name for option in runtime.declared.options if option.completes_model}
        given = [c.options for c in reversed(self._candidates) if c.runtime.name == runtime.name]
        return {key: value for options in given for key, value in options.items() if key in needed}

    def _expected(self, seen: dict[str, Shape]) -> list[Sample]:
        """Text and raw files have no shape, and a model may not store that of its outputs."""
        model = self._model
        assert model.expected
        implied = model.expected.implied_shapes()
        tensors = [
            replace(t, shape=seen[t.name] if seen else implied.get(t.name) or default_shape(t))
            for t in model.facts.outputs
            if t.name in model.counted_outputs
        ]
        outputs = model.expected.samples(tensors, Preprocessing())
        if len(outputs) != len(model.user_samples):
            raise InputError(
                f"--input gives {len(model.user_samples)} samples and --expect {len(outputs)}. "
                "Give one expected output for each input."
            )
        counted = model.counted_outputs
        return [{name: each[name] for name in counted} for each in outputs[: len(self._samples)]]

    def _why_no_reference(self) -> str:
        model = self._model
        if not self._failures and model.reference:
            raise InputError(
                f"--reference: no installed runtime can serve as the reference for "
                f"{model.reference.name}. Name the .tflite or .onnx source."
            )
        if not self._failures:
            return "there is no second opinion; pass --reference SOURCE_MODEL or --expect FILE"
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
    """For a model that refuses the first values."""
    # A size, a rate or a divisor that the graph does not reveal as one must be above 0.
    tries = [[spread for spread in spreads if spread.positive]]
    if any(tensor.role and tensor.role.kind == "flag" for tensor in model.generated_inputs):
        tries.append([spread._replace(other_branch=True) for spread in spreads])
    return list(filter(None, tries))
