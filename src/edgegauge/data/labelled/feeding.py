"""Streams a data set as stacks of a model's inputs."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from edgegauge.data.encoding import Encoder
from edgegauge.data.fitting import as_input
from edgegauge.data.generate import SPREADS, generate
from edgegauge.data.image_shapes import in_own_shape
from edgegauge.data.images import MODES, ImageInput, image_layout, pixel_table
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.preprocessing import Preprocessing, View, spell_numbers
from edgegauge.data.streams import Stream
from edgegauge.data.tensor_files import Values, kind_by_suffix, kind_of, read_named
from edgegauge.data.values import to_real, to_stored
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor, describe_tensor
from edgegauge.formats.shapes import Shape, bytes_of, shape_of
from edgegauge.worker.tensors import Array, Sample

RAW_TYPES = ("uint8", "int8", "int16", "int32", "float16", "float32")
# Pillow's warnings about a file's metadata are no reason to print.
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass
class Batch:
    # The places in the data set of the samples in the stacks.
    indices: Sequence[int] = field(default_factory=list)
    stacks: Sample = field(default_factory=dict)
    views: list[View] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)
    # For each sample whose padding may change the answer, by its place: the shapes without it.
    own_shapes: dict[int, dict[str, Shape]] = field(default_factory=dict)
    # Of those, the images: the stacks hold them stretched, so they cannot be cut from there.
    own_samples: dict[int, Sample] = field(default_factory=dict)
    # Set if the samples are consecutive frames. Those held out only carry the state forward.
    stream: Stream | None = None
    held_out: frozenset[int] = frozenset()
    # Whether the samples, each a batch of one, go to the model together as one batch.
    is_one_call: bool = False


@dataclass
class Feeder:
    dataset: Dataset
    # With their shapes fixed.
    tensors: Sequence[Tensor]
    preprocessing: Preprocessing
    raw_type: str | None = None
    # The inputs of all the models at hand: raw files may hold what another one stores.
    siblings: Sequence[Tensor] = ()
    # For sentences and recordings.
    encoder: Encoder[Any] | None = None

    def __post_init__(self) -> None:
        # What was done to the samples, in words, and whether any were pixels.
        self.methods: dict[str, None] = dict.fromkeys(filter(None, [self.dataset.method]))
        self.has_pixels = False
        if self.encoder:
            self._settings = _settings_beside(self.encoder, self.tensors)
        elif self.dataset.paths and len(self.tensors) > 1:
            raise InputError(
                f"it has {len(self.tensors)} inputs, and a file gives one. Pass an .npz with an "
                "array named after each."
            )

    @property
    def sample_bytes(self) -> int:
        return max(1, sum(map(bytes_of, self.tensors)))

    def batches(self, size: int, count: int) -> Iterator[Batch]:
        """Of the first `count` samples."""
        starts = range(0, count, size)
        if not self.dataset.read_stacks:
            read = self._encoded if self.encoder else self._from_files
            yield from (read(range(n, min(n + size, count))) for n in starts)
            return
        for start, arrays in zip(starts, self.dataset.read_stacks(size), strict=False):
            arrays = {name: values[: count - start] for name, values in arrays.items()}
            yield self._from_arrays(arrays, start)

    @cached_property
    def _image_input(self) -> ImageInput:
        return ImageInput(self.tensors[0], self.preprocessing)

    @property
    def image_size(self) -> tuple[int, int]:
        """Height and width."""
        return self._image_input.size[0], self._image_input.size[1]

    def _encoded(self, places: range) -> Batch:
        assert self.encoder
        items = self.dataset.texts or self.dataset.paths
        shapes = {tensor.name: shape_of(tensor) for tensor in self.tensors}
        batch, samples = Batch(), {}
        for index in places:
            try:
                if (item := items[index]) is None:
                    raise InputError("does not exist.")
                found = self.encoder.encode(Path(item) if isinstance(item, str) else item, shapes)
            except InputError as error:
                batch.unreadable[index] = str(error)
                continue
            samples[index] = self._settings | found.sample
            if found.own_shapes:
                batch.own_shapes[index] = found.own_shapes
        batch.indices = list(samples)
        if samples:
            batch.stacks = {n: np.stack([each[n] for each in samples.values()]) for n in shapes}
        return batch

    def _from_files(self, places: range) -> Batch:
        batch, indices, samples = Batch(), [], []
        for index in places:
            try:
                samples.append(self._from_file(self.dataset.paths[index], index, batch))
                indices.append(index)
            except InputError as error:
                batch.unreadable[index] = str(error).replace(f"{self.dataset.paths[index]} ", "")
            except OSError as error:
                batch.unreadable[index] = f"cannot be read: {error.strerror}."
        batch.indices = indices
        batch.stacks = {self.tensors[0].name: np.concatenate(samples)} if samples else {}
        return batch

    def _from_file(self, path: str | None, index: int, batch: Batch) -> Array:
        if path is None:
            raise InputError("does not exist.")
        tensor, kind = self.tensors[0], kind_by_suffix(Path(path))
        if kind == "raw":
            kind = kind_of(Path(path))
        if kind in ("audio", "npz"):
            what = "a recording" if kind == "audio" else "a zip archive"
            raise InputError(f"is {what}, which its name or the other samples do not suggest.")
        if kind == "raw":
            return self._from_raw(Path(path))
        if kind in ("npy", "pb"):
            (values,) = read_named(Path(path), kind).values()
            return self._convert(np.asarray(values.array)[None], tensor)
        pixels, view = self._image_input.read(Path(path))
        if (own := in_own_shape(Path(path), view.size, tensor, self.preprocessing)) is not None:
            batch.own_shapes[index] = {tensor.name: own.shape}
            batch.own_samples[index] = {tensor.name: own}
        if self.preprocessing.sides:
            self.methods["each image in its own proportions"] = None
        batch.views.append(view)
        self._note_pixels(tensor)
        return self._image_input.values(pixels[None])

    def _from_raw(self, path: Path) -> Array:
        tensor, size = self.tensors[0], path.stat().st_size
        count = math.prod(shape_of(tensor))
        fitting = (
            t for t in (tensor, *self.siblings) if t.dtype != "string" and bytes_of(t) == size
        )
        # MLPerf Tiny keeps colour images as pixels, though its models take int8.
        dtype = self.raw_type or ("uint8" if size == count and self.is_colour else None)
        owner = None if dtype else next(fitting, None)
        dtype = owner.dtype if owner else dtype
        if not dtype or size != count * np.dtype(dtype).itemsize:
            raise InputError(
                f"has {size} bytes, and the input takes {tensor.describe()}. If it holds another "
                "type, name that with --raw-type."
            )
        self.methods[f"raw {dtype}"] = None
        values = np.fromfile(path, dtype)[None]
        if owner and owner is not tensor:
            self.methods["dequantised as the other model would"] = None
            values = to_real(values, owner.quantization)
        return self._convert(values, tensor)

    @cached_property
    def is_colour(self) -> bool:
        return bool(image_layout(self.tensors[0])) and self._image_input.size[2] == 3

    def _from_arrays(self, arrays: Sample, start: int) -> Batch:
        named = {t.name: arrays.get(t.name, arrays.get(t.alias or "")) for t in self.tensors}
        if len(arrays) == len(named) == 1:
            named = dict.fromkeys(named, *arrays.values())
        given = {name: values for name, values in named.items() if values is not None}
        if len(given) < len(named):
            raise InputError(
                f"{self.dataset.source} holds {', '.join(arrays)}. Name its arrays after the "
                f"inputs: {', '.join(named)}."
            )
        sound = np.ones(len(next(iter(given.values()))), bool)
        for values in (values for values in given.values() if values.dtype.kind == "f"):
            sound &= np.isfinite(values).reshape(len(values), -1).all(1)
        batch = Batch((start + np.flatnonzero(sound)).tolist())
        batch.unreadable = dict.fromkeys(
            (start + np.flatnonzero(~sound)).tolist(), "holds NaN or Inf."
        )
        try:
            if batch.indices:
                batch.stacks = {
                    t.name: self._convert(given[t.name][sound], t) for t in self.tensors
                }
        except InputError as error:
            raise InputError(f"each sample of {self.dataset.source} {error}") from None
        return batch

    def _convert(self, stack: Array, tensor: Tensor) -> Array:
        shape, found = shape_of(tensor), tuple(n for n in stack.shape[1:] if n != 1)
        is_image = len(self.tensors) == 1 and image_layout(tensor)
        fits = found in (tuple(n for n in shape if n != 1), (math.prod(shape),))
        is_flat_input = shape[-1:] == (math.prod(shape),) == (math.prod(found),)
        if (
            stack.dtype == np.uint8
            and is_image
            and (pixels := self._as_pixels(stack, found)) is not None
        ):
            self._note_pixels(tensor)
            return self._image_input.values(self._image_input.resized(pixels))
        if stack.dtype == np.uint8 and is_flat_input and (found[1:] or "float" in tensor.dtype):
            self._note_pixels(tensor)
            return pixel_table(tensor, self.preprocessing, 1).take(stack).reshape(-1, *shape)
        if is_image and not fits and len(found) == 3 and found == self._image_input.size:
            stack, fits = stack.reshape(-1, *found).transpose(0, 3, 1, 2), True
        if not (fits or is_flat_input):
            raise InputError(
                f"holds {describe_tensor(stack.dtype.name, stack.shape[1:])}, and input "
                f'"{tensor.name}" takes {tensor.describe()}. Save samples of that shape.'
            )
        return self._scaled(stack.reshape(-1, *shape), tensor)

    def _as_pixels(self, stack: Array, found: tuple[int, ...]) -> Array | None:
        if found == (math.prod(self._image_input.size),):
            return stack.reshape(-1, *self._image_input.size)
        stack = stack.reshape(-1, *found)
        if len(found) == 2 or (len(found) == 3 and found[2] in MODES):
            return stack
        return stack.transpose(0, 2, 3, 1) if len(found) == 3 and found[0] in MODES else None

    def _scaled(self, stack: Array, tensor: Tensor) -> Array:
        mean, std = self.preprocessing.mean, self.preprocessing.std
        if mean or std:
            axis = (image_layout(tensor) or "").find("C") + 1 or stack.ndim - 1
            if any(len(part) not in (0, 1, stack.shape[axis]) for part in (mean, std)):
                raise InputError(
                    f"has {stack.shape[axis]} channels, which --mean and --std must match."
                )
            along = [-1 if n == axis else 1 for n in range(stack.ndim)]
            real = (stack - np.reshape(mean or 0.0, along)) / np.reshape(std or 1.0, along)
            method = f"(value - {spell_numbers(mean or (0,))}) / {spell_numbers(std or (1,))}"
            self.methods[method] = None
            return to_stored(real, tensor.dtype, tensor.quantization)
        quantised = tensor.quantization and stack.dtype.kind == "f"
        method = "quantised with the model's parameters" if quantised else "values as they are"
        self.methods[method] = None
        if stack.dtype == tensor.dtype and stack.dtype.kind in "iu":
            return stack
        return as_input(stack, Values("it", stack), tensor)

    def _note_pixels(self, tensor: Tensor) -> None:
        if not self.has_pixels:
            self.methods[replace(self.preprocessing, sides=None).describe(tensor)] = None
            self.has_pixels = True


def _settings_beside(encoder: Encoder[Any], tensors: Sequence[Tensor]) -> Sample:
    """Return the constants for the other inputs. Made-up data there would give a false score."""
    others = [tensor for tensor in tensors if tensor.name not in encoder.names]
    for tensor in others:
        if not tensor.role or tensor.role.kind not in ("fixed", "flag", "setting"):
            raise InputError(
                f'the data has no values for input "{tensor.name}". Pass an .npz with an array '
                "named after each input."
            )
    return generate(others, SPREADS[0], np.random.default_rng(0))
