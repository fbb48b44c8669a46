"""Runs a stream as an application does: each call gets the state that the last one gave."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.check.matching import Match, arranged
from edgegauge.check.probe import Probe, comparable
from edgegauge.check.reductions import largest_finite
from edgegauge.check.spool import Spool
from edgegauge.check.tolerance import TOLERANCES
from edgegauge.data.streams import Stream
from edgegauge.data.values import to_real, to_stored
from edgegauge.formats.facts import describe_tensor
from edgegauge.runners.failure import CandidateError
from edgegauge.worker.tensors import Sample


class StateError(CandidateError):
    """An output cannot be the next call's input."""


class ReferenceStream(NamedTuple):
    """The whole stream as the reference ran it."""

    stream: Stream
    # With the reference's states.
    frames: Sequence[Sample]
    outputs: Sequence[Sample]


class OwnStream(NamedTuple):
    """The whole stream as a candidate ran it, on its own states."""

    # In the reference's names and layouts. Empty if it could not be run.
    outputs: Sequence[Sample]
    note: str | None


class StateFeedback:
    def __init__(self, probe: Probe, stream: Stream, matches: Mapping[str, Match]) -> None:
        """`matches` go by the output names of the user's model, and may lack some."""
        self._probe, self._stream, self._matches = probe, stream, matches
        artifact = probe.setup.artifact
        self._inputs = {binding.source.name: binding.source for binding in artifact.bindings}
        self._scales = {t.name: t.quantization for t in artifact.model.facts.outputs}
        self._state: Sample = {}

    def call(self, index: int, frame: Sample) -> tuple[Sample, Sample]:
        """Return the inputs that were used, and the stored outputs. Raises CandidateError."""
        sample = frame if index in self._stream.starts else frame | self._state
        stored = self._probe.stored_outputs(sample)
        own_names = self._probe.setup.artifact.output_names
        for name, output in self._stream.fed_by.items():
            match = self._matches.get(output) or Match(own_names.get(output, ""), ())
            if match.name not in stored or name not in self._inputs:
                raise StateError("unsupported", f'its file has no "{output}" to feed "{name}"')
            tensor, shape = self._inputs[name], frame[name].shape
            real = match.arrange(to_real(stored[match.name], self._scales.get(match.name)), shape)
            if real.shape != shape:
                found = describe_tensor(tensor.dtype, real.shape)
                raise StateError(
                    "unsupported", f'"{output}" is {found}, and "{name}" takes {tensor.describe()}'
                )
            self._state[name] = to_stored(real, tensor.dtype, tensor.quantization)
        return sample, stored

    def run(self, frames: Iterable[Sample]) -> Iterator[tuple[Sample, Sample]]:
        return (self.call(index, frame) for index, frame in enumerate(frames))


def by_own_names(matches: Mapping[str, Match], names: Mapping[str, str]) -> dict[str, Match]:
    """`names` maps the reference's outputs to those of the user's model."""
    return {names.get(name, name): match for name, match in matches.items()}


def run_on_own_state(
    probe: Probe,
    reference: ReferenceStream,
    matches: Mapping[str, Match],
    names: Mapping[str, str],
    precision: str,
) -> OwnStream:
    """The verdict rests on single calls. Rounding may add up over many, so that is only noted."""
    feedback = StateFeedback(probe, reference.stream, by_own_names(matches, names))
    try:
        real = Spool().put_all(
            comparable(stored, probe.setup) for _, stored in feedback.run(reference.frames)
        )
    except StateError as error:
        return OwnStream((), f"its own state was not fed back, since {error.reason}")
    shapes = [{name: each.shape for name, each in frame.items()} for frame in reference.outputs]
    outputs = arranged({n: m for n, m in matches.items() if n in shapes[0]}, real, shapes)
    states = reference.stream.fed_by.values()
    answers = [name for name in outputs[0] if names.get(name, name) not in states]
    drifts = {name: _drift(name, reference.outputs, outputs) for name in answers}
    worst = max(drifts, key=drifts.__getitem__, default=None)
    if worst is None or drifts[worst] <= TOLERANCES[precision].fraction:
        return OwnStream(outputs, None)
    return OwnStream(
        outputs,
        f'on its own state over {len(outputs)} frames, "{worst}" is up to {100 * drifts[worst]:.2g}'
        "% of its scale from the reference's. Its verdict is on single calls",
    )


def _drift(name: str, expected: Sequence[Sample], actual: Sequence[Sample]) -> float:
    """Return the largest difference, as a fraction of the output's largest value."""
    error = scale = 0.0
    for theirs, ours in ((a[name], b[name]) for a, b in zip(expected, actual, strict=True)):
        if theirs.shape == ours.shape and theirs.dtype != "O":
            with np.errstate(all="ignore"):
                is_lost = np.isfinite(theirs) & ~np.isfinite(ours)
                error = max(error, np.inf if is_lost.any() else largest_finite(theirs - ours))
            scale = max(scale, largest_finite(theirs))
    return error / (scale or 1)
