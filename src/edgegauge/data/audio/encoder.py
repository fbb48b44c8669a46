"""Turns recordings into a model's inputs: resampled, as features, and cut or padded to fit."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from edgegauge.data.audio import features
from edgegauge.data.audio.files import Header, read_header, read_waveform
from edgegauge.data.audio.ports import rate_input, value_axes
from edgegauge.data.encoding import Encoded, Encoder
from edgegauge.data.values import to_stored
from edgegauge.errors import InputError
from edgegauge.formats.contract import InputMeaning
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import FixedInputs, Shape
from edgegauge.record.export import AudioSteps
from edgegauge.worker.tensors import Array, Sample

FEATURE_NAMES = {"whisper": "Whisper's log-mel", "kaldi": "Kaldi's fbank"}
# As in wav2vec2's feature extractor. It keeps silence finite.
MIN_VARIANCE = 1e-7


class AudioEncoder(Encoder[Path]):
    """A row is one step along the time axis: a sample of a waveform, or one set of features."""

    def __init__(
        self,
        tensor: Tensor,
        declared: Sequence[Tensor],
        fixed: FixedInputs,
        meaning: InputMeaning,
        *,
        is_stream: bool,
    ) -> None:
        """`tensor` is one of `declared`, the inputs as the file has them."""
        self._tensor, self._meaning, self._base = tensor, meaning, fixed.shapes
        self._time, self._bands = _axes(tensor, meaning)
        is_guessed = any(each.name == tensor.name for each in fixed.guessed)
        self._open = {
            axis for axis, size in enumerate(tensor.shape or ()) if is_guessed and _is_open(size)
        }
        self._is_stream, self._context = is_stream, meaning.context or 0
        self._rate = meaning.sample_rate
        if meaning.features == "whisper" and self._rate not in (None, features.WHISPER_RATE):
            raise InputError("Whisper's features are of sound at 16000 Hz. Drop --sample-rate.")
        if meaning.features == "whisper":
            self._rate = features.WHISPER_RATE
        self._is_rate_known = self._rate is not None
        self._rate_input = rate_input(declared)
        kinds = [(each, each.role.kind) for each in declared if each.role]
        self._masks = [t for t, kind in kinds if kind == "mask" and t.shape == tensor.shape]
        counts = [each for each, kind in kinds if kind == "length"]
        # Of several, nothing says which counts the sound.
        self._counts = [] if counts[1:] or is_stream else counts
        others = (*self._masks, *self._counts, *filter(None, [self._rate_input]))
        self.names = [tensor.name, *(each.name for each in others)]
        self._headers: dict[Path, Header] = {}
        self._cut: set[Path] = set()
        self._padded: set[Path] = set()
        self._is_framed, self._size = False, 0

    def shapes_for(self, items: Sequence[Path]) -> dict[str, Shape]:
        shape, name = list(self._base[self._tensor.name]), self._tensor.name
        lengths = self._lengths(items)
        if self._bands in self._open and self._bands is not None:
            if not self._meaning.bands:
                raise InputError(
                    f'input "{name}" leaves the number of mel bands open. Give it with --shape.'
                )
            shape[self._bands] = self._meaning.bands
        if self._time not in self._open:
            return {name: tuple(shape)} if self._bands in self._open else {}
        if self._meaning.features == "whisper":
            shape[self._time] = features.WHISPER_ROWS
        elif self._meaning.frame:
            shape[self._time] = self._meaning.frame + self._context
        elif self._is_stream:
            raise InputError(
                f'input "{name}" takes a stream in frames, and the file does not say how long one '
                "is. Give it with --shape, or as `frame` in --contract, with `context` if frames "
                "overlap."
            )
        else:
            shape[self._time] = max(lengths, default=1)
        return dict.fromkeys([name, *(mask.name for mask in self._masks)], tuple(shape))

    def encode(self, item: Path, shapes: Mapping[str, Shape]) -> Encoded:
        size = self._size = shapes[self._tensor.name][self._time]
        rows = self._rows(item, shapes)
        span = self._span(size)
        if len(rows) > span:
            self._cut.add(item)
        sample = self._sample(item, rows[:span], shapes)
        if not self._takes_any_length or len(rows) >= size:
            return Encoded(sample)
        own = {name: values.shape for name, values in sample.items()}
        for tensor in (self._tensor, *self._masks):
            shape = own[tensor.name]
            own[tensor.name] = (*shape[: self._time], len(rows), *shape[self._time + 1 :])
        return Encoded(sample, own)

    def pieces(self, item: Path, shapes: Mapping[str, Shape]) -> Iterator[Sample]:
        size = self._size = shapes[self._tensor.name][self._time]
        if size <= self._context:
            raise InputError(
                f"cannot be cut into frames of {size}, since {self._context} of each are context. "
                "Give a longer --shape."
            )
        rows, span = self._rows(item, shapes), self._span(size)
        step = self._span(size - self._context)
        starts = range(0, len(rows), step)
        self._is_framed |= len(starts) > 1 or self._is_stream
        rows = np.concatenate([np.zeros((span - step, *rows.shape[1:]), rows.dtype), rows])
        for start in starts:
            yield self._sample(item, rows[start : start + span], shapes)

    def describe(self, *, own_lengths: bool = False) -> str:
        headers, meaning = self._headers.values(), self._meaning
        steps = ["mixed down"] if any(header.channels > 1 for header in headers) else []
        if not self._is_rate_known:
            steps.append(
                f"at its own {self._rate} Hz (the model's rate is unknown: set it with "
                "--sample-rate)"
            )
        else:
            is_resampled = any(header.rate != self._rate for header in headers)
            steps.append(f"{'resampled to' if is_resampled else 'at'} {self._rate} Hz")
        steps.append(f"as {FEATURE_NAMES.get(meaning.features or '', 'a waveform')}")
        steps += ["normalised"] if meaning.normalize else []
        seconds = f"{self._seconds(self._size - self._context) or 0:.3g} s"
        if self._is_framed:
            context = f", each after {self._context} values of context" if self._context else ""
            steps.append(f"in frames of {seconds}{context}")
        elif own_lengths and self._takes_any_length:
            steps.append("each at its own length, and timed at the longest")
        elif self._padded:
            steps.append(f"{len(self._padded)} padded with zeros to {seconds}")
        steps += [f"{len(self._cut)} cut to {seconds}"] if self._cut else []
        return ", ".join(steps)

    def steps(self) -> AudioSteps:
        if not (self._rate and self._meaning.features):
            raise InputError("its sample rate is unknown. Give it with --sample-rate.")
        return AudioSteps(
            input=self._tensor.name,
            sample_rate=self._rate,
            is_rate_assumed=not self._is_rate_known,
            features=self._meaning.features,
            normalize=bool(self._meaning.normalize),
            time_axis=self._time,
            bands_axis=self._bands,
            context=self._context,
            any_length=self._takes_any_length,
            masks=[mask.name for mask in self._masks],
            counts=[count.name for count in self._counts],
            rate_input=self._rate_input.name if self._rate_input else None,
        )

    @property
    def warning(self) -> str | None:
        if not self._cut:
            return None
        return (
            f"Only the first {self._seconds(self._size) or 0:.3g} s of a recording fit the model, "
            f"and {len(self._cut)} are longer, e.g. {min(self._cut).name}. Cut them, or give a "
            "longer --shape if the model allows it."
        )

    def seconds_in(self, shapes: Mapping[str, Shape]) -> float | None:
        shape = shapes[self._tensor.name]
        seconds = self._seconds(shape[self._time] - self._context)
        is_batched = self._time and self._bands != 0
        return seconds * (shape[0] if is_batched else 1) if seconds and seconds > 0 else None

    @property
    def _takes_any_length(self) -> bool:
        is_set = self._meaning.features == "whisper" or self._meaning.frame or self._is_stream
        return self._time in self._open and not is_set

    def _seconds(self, rows: int) -> float | None:
        rate = self._rate if self._bands is None else features.ROWS_A_SECOND
        return rate and rows / rate

    def _span(self, rows: int) -> int:
        """Whisper pads the sound and not its features, so its recordings are cut as samples."""
        return rows * features.WHISPER_STEP if self._meaning.features == "whisper" else rows

    def _lengths(self, paths: Sequence[Path]) -> list[int]:
        """Return the rows of each. A file that cannot be read is named when its turn comes."""
        headers = {}
        for path in paths:
            with contextlib.suppress(InputError):
                headers[path] = read_header(path, self._rate)
        rates = {header.rate: path for path, header in headers.items()}
        if not self._is_rate_known and len(rates) > 1:
            found = " and ".join(f"{p.name} has {rate} Hz" for rate, p in [*rates.items()][:2])
            raise InputError(f"{found}. Say which rate the model takes with --sample-rate.")
        rate = self._rate = self._rate or next(iter(rates), None)
        counts = [header.samples_at(rate or header.rate) for header in headers.values()]
        if self._meaning.features == "kaldi" and rate:
            counts = [features.kaldi_rows(count, rate) for count in counts]
        return list(filter(None, counts))

    def _rows(self, path: Path, shapes: Mapping[str, Shape]) -> Array:
        header = self._headers[path] = read_header(path, self._rate)
        rate = self._rate = self._rate or header.rate
        rows = read_waveform(path, header, rate)
        if self._meaning.features == "kaldi" and self._bands is not None:
            if not features.kaldi_rows(len(rows), rate):
                raise InputError("is shorter than one window of 25 ms. Give a longer recording.")
            rows = features.kaldi_fbank(rows, rate, shapes[self._tensor.name][self._bands])
        if self._meaning.normalize:
            rows = (rows - rows.mean(0)) / np.sqrt(rows.var(0) + MIN_VARIANCE)
        return rows

    def _sample(self, path: Path, rows: Array, shapes: Mapping[str, Shape]) -> Sample:
        tensor, shape = self._tensor, shapes[self._tensor.name]
        size, used = shape[self._time], math.ceil(len(rows) / self._span(1))
        if missing := self._span(size) - len(rows):
            self._padded.add(path)
            rows = np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
        if self._meaning.features == "whisper" and self._bands is not None:
            rows = features.whisper_log_mel(rows, shape[self._bands])
        if tensor.dtype == "int16" and not tensor.quantization and self._bands is None:
            rows = rows * 2**15
        if self._bands is not None and self._bands < self._time:
            rows = rows.T
        lean = [n if axis in (self._time, self._bands) else 1 for axis, n in enumerate(shape)]
        stored = to_stored(rows, tensor.dtype, tensor.quantization).reshape(lean)
        sample = {tensor.name: np.broadcast_to(stored, shape).copy()}
        for mask in self._masks:
            along = [size if axis == self._time else 1 for axis in range(len(shape))]
            kept = (np.arange(size) < used).reshape(along)
            sample[mask.name] = np.broadcast_to(kept, shape).astype(mask.dtype, order="C")
        for count in self._counts:
            sample[count.name] = np.full(shapes[count.name], used, count.dtype)
        if told := self._rate_input:
            sample[told.name] = np.full(shapes[told.name], self._rate, told.dtype)
        return sample


def _is_open(size: int | str) -> bool:
    return isinstance(size, str)


def _axes(tensor: Tensor, meaning: InputMeaning) -> tuple[int, int | None]:
    """Return the axis of time and, for features, that of the mel bands."""
    shape, axes = tensor.shape or (), value_axes(tensor)
    opened = [axis for axis in axes if _is_open(shape[axis])]
    if meaning.features == "waveform" and axes:
        return opened[-1] if opened else max(axes, key=lambda axis: shape[axis]), None
    if len(shape) == 2:
        axes = [0, 1] if 1 not in shape else axes
        opened = [axis for axis in axes if _is_open(shape[axis])]
    if len(axes) != 2:
        raise InputError(
            f'input "{tensor.name}" takes {tensor.describe()}, which has no place for '
            f"{FEATURE_NAMES.get(meaning.features or '', 'sound')}. Correct --contract."
        )
    # Where the sizes do not tell, each has its maker's order.
    time = opened[0] if len(opened) == 1 else axes[meaning.features == "whisper"]
    if meaning.features == "whisper" and not opened:
        time = max(axes, key=lambda axis: shape[axis])
    return time, next(axis for axis in axes if axis != time)
