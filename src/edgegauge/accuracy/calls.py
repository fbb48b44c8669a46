"""Makes a candidate's calls for a batch: as one stack, at each own length, or as a stream."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from edgegauge.check.matching import Match
from edgegauge.check.probe import Probe, probing
from edgegauge.check.streams import StateFeedback
from edgegauge.convert.artifact import resized
from edgegauge.convert.binding import BindingError
from edgegauge.data.labelled.feeding import Batch
from edgegauge.formats.shapes import Shape
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import WorkerPool
from edgegauge.worker.tensors import Array, Sample


class Answers(NamedTuple):
    """For some neighbours in a batch."""

    start: int
    inputs: Sample
    # As the runtime stores them. Like the inputs, each is a stack.
    outputs: Sample
    times_ns: Array | None


class BatchCalls:
    def __init__(
        self,
        probe: Probe,
        pool: WorkerPool,
        matches: Mapping[str, Match],
        steps: int | None,
        *,
        has_baked_shapes: bool,
    ) -> None:
        """`matches` go by the output names of the user's model."""
        self.probe, self._pool, self._matches, self._steps = probe, pool, matches, steps
        # A conversion may fix the lengths, even where its file still declares them open.
        self._has_baked_shapes = has_baked_shapes
        self._feedback: StateFeedback | None = None
        # The samples that it got with padding, though that may change its answers.
        self.padded: set[int] = set()

    def answer(self, batch: Batch) -> Iterator[Answers]:
        if batch.stream:
            return self._in_a_stream(batch)
        if batch.is_one_call:
            return self._in_one_call(batch)
        if batch.own_shapes and self._allows(batch.own_shapes.values()):
            return self._one_by_one(batch)
        self.padded.update(batch.own_shapes)
        return self._stacked(self.probe, batch.stacks, 0)

    def _allows(self, shapes: Iterable[Mapping[str, Shape]]) -> bool:
        try:
            for each in shapes:
                resized(self.probe.setup.artifact, each)
        except BindingError:
            return False
        return not self._has_baked_shapes

    def _stacked(self, probe: Probe, stacks: Sample, start: int) -> Iterator[Answers]:
        shapes = {name: stack.shape[1:] for name, stack in stacks.items()}
        translated = resized(probe.setup.artifact, shapes).translate_stacks(stacks)
        seconds = len(next(iter(stacks.values()))) * probe.loaded.call_ns / 1e9
        first = 0
        reset = self._steps is not None
        for times, stored in probe.worker.infer_stacks(translated, seconds, reset=reset):
            end = first + len(next(iter(stored.values()), ()))
            inputs = {name: stack[first:end] for name, stack in stacks.items()}
            yield Answers(start + first, inputs, stored, times)
            first = end

    def _in_one_call(self, batch: Batch) -> Iterator[Answers]:
        """A dynamically quantised model takes its ranges from the whole batch."""
        together = {name: stack.swapaxes(0, 1) for name, stack in batch.stacks.items()}
        ((_, _, stored, _),) = self._stacked(self.probe, together, 0)
        for name, stack in stored.items():
            if stack.shape[1:2] != (len(batch.indices),):
                raise CandidateError("unsupported", f'output "{name}" does not follow the batch')
        yield Answers(0, batch.stacks, {n: v.swapaxes(0, 1) for n, v in stored.items()}, None)

    def _one_by_one(self, batch: Batch) -> Iterator[Answers]:
        setup = self.probe.setup
        for place, index in enumerate(batch.indices):
            shapes = batch.own_shapes.get(index, {})
            sample = batch.own_samples.get(index) or {
                name: _cropped(stack[place, ...], shapes.get(name, ()))
                for name, stack in batch.stacks.items()
            }
            stacks = {name: values[None] for name, values in sample.items()}
            if setup.runtime.kind in ("python", "script") or not shapes:
                yield from self._stacked(self.probe, stacks, place)
                continue
            # The other workers keep the shapes that they were loaded with.
            own = replace(setup, artifact=resized(setup.artifact, shapes))
            with probing(self._pool, own, sample, self._steps) as probe:
                yield from self._stacked(probe, stacks, place)

    def _in_a_stream(self, batch: Batch) -> Iterator[Answers]:
        assert batch.stream
        feedback = self._feedback = self._feedback or StateFeedback(
            self.probe, batch.stream, self._matches
        )
        for place, index in enumerate(batch.indices):
            frame = {name: stack[place, ...] for name, stack in batch.stacks.items()}
            sample, stored = feedback.call(index, frame)
            if index not in batch.held_out:
                inputs, outputs = ({n: v[None] for n, v in s.items()} for s in (sample, stored))
                yield Answers(place, inputs, outputs, None)


def _cropped(values: Array, shape: Shape) -> Array:
    return values[tuple(map(slice, shape))] if shape else values
