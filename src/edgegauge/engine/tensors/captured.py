"""A captured model's calls, as the inputs of that model or of one that takes its place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edgegauge import limits
from edgegauge.convert.artifact import Artifact, CallStyle, as_it_is, twin
from edgegauge.convert.binding import BindingError
from edgegauge.data.capture.folder import Call, Capture, CapturedModel
from edgegauge.data.capture.script import Script, spread_calls
from edgegauge.data.capture.values import read_values
from edgegauge.errors import InputError
from edgegauge.formats.facts import UNNAMED, Tensor
from edgegauge.formats.shapes import Shape, at_shapes
from edgegauge.sources.model import Model
from edgegauge.worker.tensors import Sample

# The check runs each sample several times, so it takes as many as the program made in this time.
CHECKED_SECONDS, MIN_CHECKED, MAX_CHECKED = 0.5, 6, 32
CHECKED_BYTES = 64 * limits.MIB


class CallReader:
    """Gives recorded calls the names and the types that their model's file has."""

    def __init__(self, capture: Capture, entry: CapturedModel, model: Model) -> None:
        """Raises InputError if the calls cannot be replayed."""
        self.capture, self.entry, self.model = capture, entry, model
        if not entry.calls_with_values:
            raise InputError(
                "all its calls came after the capture had reached its limit of size. Capture "
                "again, with a larger --max-size."
            )
        (self.first,) = spread_calls(capture, entry, 1, 0)
        ranges = dict(zip(self._names_in(self.first), entry.ranges, strict=False))
        # LiteRT lets a program change sizes that the file does not leave open.
        model.facts.inputs = [_opened(each, *ranges[each.name]) for each in model.facts.inputs]
        self.ranges = ranges

    def read(self, call: Call) -> Sample:
        values = dict(zip(self._names_in(call), read_values(call), strict=True))
        return {each.name: _in_type(values[each.name], each) for each in self.model.facts.inputs}

    def _names_in(self, call: Call) -> list[str]:
        inputs, given = self.model.facts.inputs, [each.name for each in call.line.inputs]
        known = {key: each.name for each in inputs for key in (each.alias, each.name) if key}
        # A port without a name has its place in the model's order.
        by_place = [each.name for each in inputs] if len(inputs) == len(given) else given
        names = [known.get(name, name) if name else by_place[n] for n, name in enumerate(given)]
        if odd := {*names} ^ {each.name for each in inputs}:
            what = "gave" if min(odd) in names else "left out"
            raise InputError(
                f'the program {what} the optional input "{min(odd)}", which a replay cannot do. '
                "Export the model without optional inputs."
            )
        return names


@dataclass(eq=False)
class CapturedInputs:
    reader: CallReader
    # The one that is measured: the captured model, or another that takes the same inputs.
    model: Model
    # None where the calls are only samples, of which those of one shape are used.
    script: Script | None = None
    # For a model that is one part of a job.
    job: "CapturedJob | None" = None

    def __post_init__(self) -> None:
        """Raises BindingError if the model cannot take the calls."""
        self.capture, self.entry = self.reader.capture, self.reader.entry
        self._binding: Artifact | None = None
        if self.model is not self.reader.model:
            own, first = self.reader.model, self.reader.read(self.reader.first)
            tensors = at_shapes(own.facts.inputs, {n: v.shape for n, v in first.items()}).tensors
            self._binding = twin(as_it_is(own, tensors, "any shape"), self.model)

    @property
    def call_style(self) -> CallStyle:
        if not self.script:
            return "prepared"
        is_open = len(self.entry.shapes) > 1 or self.entry.session.open_shapes
        return "any shape" if is_open else "one shape"

    def read(self, call: Call) -> Sample:
        sample = self.reader.read(call)
        try:
            return self._binding.translate(sample) if self._binding else sample
        except BindingError as error:
            raise InputError(
                f"it cannot take all the calls of {self.entry.name}: {error}."
            ) from None

    def spread(self, count: int, max_bytes: int) -> list[Sample]:
        """Return the inputs of the first call, and of others from all over the capture."""
        return [*map(self.read, spread_calls(self.capture, self.entry, count, max_bytes))]

    def checked_samples(self) -> list[Sample]:
        if not self.script:
            return _of_commonest_shape(self.spread(limits.USER_SAMPLES, CHECKED_BYTES))
        affordable = round(1e9 * CHECKED_SECONDS * self.entry.calls / max(1, self.entry.ns))
        return self.spread(max(MIN_CHECKED, min(affordable, MAX_CHECKED)), CHECKED_BYTES)

    def replayed_samples(self) -> Iterator[Sample]:
        assert self.script
        return map(self.read, self.script.calls)

    def describe(self, tensor: Tensor) -> str:
        """Say where an input's values come from, and nothing about those values."""
        least, most = self.reader.ranges.get(tensor.name, ((), ()))
        if least == most or not self.script:
            return "as the program gave it"
        sizes = (f"{a}" if a == b else f"{a}..{b}" for a, b in zip(least, most, strict=True))
        return f"as the program gave it first; in all its calls [{','.join(sizes)}]"


@dataclass(eq=False)
class CapturedJob:
    """All the models of one capture, which are measured together."""

    capture: Capture
    # The folder as the user named it, and its short name.
    source: str
    name: str
    # For each model that cannot be replayed, the reason.
    left_out: dict[CapturedModel, str]


def _opened(tensor: Tensor, least: Shape, most: Shape) -> Tensor:
    if tensor.shape is None or len(least) != len(tensor.shape):
        return tensor
    sizes = zip(tensor.shape, least, most, strict=True)
    shape = tuple(
        n if isinstance(n, str) or n == low == high else UNNAMED for n, low, high in sizes
    )
    return replace(tensor, shape=shape)


def _in_type(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """OpenVINO takes an array of another type than the input's, and converts it."""
    is_numeric = values.dtype != "O" and tensor.dtype not in ("string", "unknown")
    return values.astype(tensor.dtype, copy=False) if is_numeric else values


def _of_commonest_shape(samples: Sequence[Sample]) -> list[Sample]:
    shapes = [tuple(values.shape for values in each.values()) for each in samples]
    ((commonest, _),) = Counter(shapes).most_common(1)
    return [each for each, own in zip(samples, shapes, strict=True) if own == commonest]
