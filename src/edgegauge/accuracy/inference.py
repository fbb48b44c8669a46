"""One candidate's pass over a data set."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from edgegauge.accuracy.calls import BatchCalls
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.check.matching import Match
from edgegauge.check.probe import probing, real_outputs
from edgegauge.check.streams import by_own_names
from edgegauge.data.labelled.feeding import Batch, Feeder
from edgegauge.data.preprocessing import View
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.formats.shapes import Shape
from edgegauge.runners.failure import CandidateError
from edgegauge.worker.tensors import Array, Sample

# So that progress shows, and Ctrl-C is heard.
BATCH_SECONDS = 0.25


class Predictions(NamedTuple):
    """For some samples of a data set: each output that counts, as a stack of real values
    in the reference's layout."""

    indices: Sequence[int]
    outputs: Sample
    views: Sequence[View] = ()
    times_ns: Array | None = None
    inputs: Sample | None = None

    def first(self, count: int) -> "Predictions":
        outputs = {name: stack[:count] for name, stack in self.outputs.items()}
        return Predictions(self.indices[:count], outputs, self.views[:count])


class InferencePass:
    def __init__(
        self,
        calls: BatchCalls,
        eval_data: EvalDataset,
        outputs: Mapping[str, Match],
        shapes: Mapping[str, Shape],
    ) -> None:
        """`outputs` and their `shapes` go by the reference's names."""
        self.calls, self.probe, self.eval_data = calls, calls.probe, eval_data
        self._outputs, self._shapes = outputs, shapes

    def keep_only(self, names: Sequence[str]) -> None:
        """From now on, give these outputs alone."""
        self._outputs = {name: self._outputs[name] for name in names}

    def whole(
        self, progress: Callable[[float], None], *, decode_ahead: bool
    ) -> Iterator[Predictions]:
        """Decoding ahead is quicker, and would disturb the calls' times."""
        count = self.eval_data.use.samples
        batches = self.eval_data.feeder.batches(self._batch_size(), count)
        for batch in _one_ahead(batches) if decode_ahead else batches:
            self.eval_data.note_unreadable(batch.unreadable)
            yield from self._answer(batch)
            progress(max([*batch.indices[-1:], *batch.unreadable]) / count)

    def opening(self, feeder: Feeder, count: int) -> Iterator[Predictions]:
        for batch in feeder.batches(self._batch_size(), count):
            yield from self._answer(batch)

    def _batch_size(self) -> int:
        affordable = round(1e9 * BATCH_SECONDS / max(1, self.probe.loaded.call_ns))
        return max(1, min(self.eval_data.batch_size, affordable))

    def _answer(self, batch: Batch) -> Iterator[Predictions]:
        if not batch.indices:
            return
        setup = self.probe.setup
        for start, inputs, stored, times in self.calls.answer(batch):
            if absent := [m.name for m in self._outputs.values() if m.name not in stored]:
                raise CandidateError("wrong", f'it stopped giving the output "{absent[0]}"')
            real = real_outputs({m.name: stored[m.name] for m in self._outputs.values()}, setup)
            outputs = {
                name: self._arranged(name, real[m.name]) for name, m in self._outputs.items()
            }
            end = start + len(next(iter(outputs.values())))
            yield Predictions(
                batch.indices[start:end], outputs, batch.views[start:end], times, inputs
            )

    def _arranged(self, name: str, stack: Array) -> Array:
        """A converter may have moved the channels, or dropped the batch."""
        match, shape = self._outputs[name], self._shapes.get(name, stack.shape[1:])
        stacked = Match(name, (0, *(axis + 1 for axis in match.axes)))
        found = stacked.arrange(stack, (len(stack), *shape))
        # At another length than the reference's, only the rank tells that the batch was dropped.
        return found[:, None] if found.ndim == len(shape) and shape[:1] == (1,) else found


@contextlib.contextmanager
def inference_pass(
    workload: TensorWorkload,
    checked: CheckedCandidate,
    eval_data: EvalDataset,
    cores: Sequence[int] = (),
) -> Iterator[InferencePass]:
    """Start a fresh worker for a candidate that gave outputs. Raises CandidateError."""
    setup, output_check, reference = checked.setup, checked.output_check, workload.reference
    assert setup and output_check
    matches, counted = output_check.matches, workload.model.counted_outputs
    own = [setup.artifact.output_names.get(name) for name in counted]
    outputs = {
        name: m for name, m in matches.items() if name in counted or m.name in own
    } or matches
    if not outputs:
        raise CandidateError("unsupported", f"its outputs cannot be had: {checked.check.reason}")
    if any(values.dtype == "O" for name, values in output_check.stored_outputs.items()):
        raise CandidateError("unsupported", "it has an output of text, and accuracy needs scores")
    setup = replace(setup, cores=tuple(cores) or setup.cores)
    shapes = reference.expectation.shapes[0] if reference.expectation else {}
    with probing(workload.session.pool, setup, reference.samples[0], reference.steps) as probe:
        calls = BatchCalls(
            probe,
            workload.session.pool,
            by_own_names(matches, reference.names),
            reference.steps,
            has_baked_shapes=any(step.bakes_shapes for step in checked.steps),
        )
        yield InferencePass(calls, eval_data, outputs, shapes)


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
