"""One of the user's models with its shapes fixed and its input files read. Nothing has run yet."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from edgegauge import limits
from edgegauge.contract.inputs import as_contract_says, with_input_evidence
from edgegauge.contract.outputs.observed import DataHint
from edgegauge.contract.outputs.task import with_task
from edgegauge.convert.artifact import CallStyle, inherit_scales
from edgegauge.convert.binding import pair_by_name
from edgegauge.data.encoding import Encoder
from edgegauge.data.generate import is_continuous
from edgegauge.data.image_shapes import shapes_for_images, warn_of_stretching, with_line_sides
from edgegauge.data.preprocessing import LineSides, Preprocessing
from edgegauge.data.streams import Stream, from_zero_state
from edgegauge.data.supplied import Given, Supplied, holds_data_sets
from edgegauge.engine.options import ModelOptions, PathText
from edgegauge.engine.tensors import encoders
from edgegauge.engine.tensors.captured import CapturedInputs
from edgegauge.engine.tensors.contract import find_contract, first_image, with_image_flags
from edgegauge.engine.tensors.example import Example, find_example
from edgegauge.engine.tensors.inheriting import completed_from
from edgegauge.engine.tensors.naming import describe_source, warnings_on
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.formats.shapes import (
    BATCH,
    FixedInputs,
    Shape,
    at_shapes,
    find_tensor,
    fix_shapes,
)
from edgegauge.record.schema import ModelRun, SweepPoint, UsedInput
from edgegauge.sources.model import Model
from edgegauge.sources.resolve import Source, resolve
from edgegauge.worker.tensors import Sample


class ModelUnderTest:
    def __init__(
        self,
        source: Source,
        name: str,
        options: ModelOptions,
        sweep: SweepPoint | None = None,
        captured: CapturedInputs | None = None,
    ) -> None:
        """With `captured`, a capture's calls are its inputs."""
        self.captured = captured
        self.source, self.name, self.options, self.sweep = source, name, options, sweep
        self.facts = source.model.facts
        self._has_image_flags = options.preprocessing != Preprocessing()
        self.reference = None if options.reference is None else resolve(options.reference)
        # The reference and the user's own conversions.
        self._other_sources = [self.reference] if self.reference else []
        if self.reference:
            inherit_scales(self.facts, self.reference_facts)
            inherit_scales(self.reference_facts, self.facts)
        self.supplied: Supplied | None = None
        self.expected: Supplied | None = None
        self.data_hint: DataHint | None = None
        self.user_samples: list[Sample] = []
        # Set if `user_samples` are consecutive frames, whose states are still zero.
        self.stream: Stream | None = None
        self._encoders: list[Encoder[Any]] = []
        # The inputs that have been given the user's images.
        self.given_images: set[str] = set()
        with self.blamed():
            inputs = self._declared_inputs()
            self.contract = self._find_contract(inputs)
            self._read_inputs(inputs)
            self.example = Example()
            if not (self.supplied or captured or options.has_data):
                self.example = find_example(source.model, self.fixed.tensors)
                self.user_samples = list(self.example.samples)
            self._read_expected()
            self.counted_outputs = self._counted_outputs()
            self._own_files = {key: self._read_own(path) for key, path in options.files.items()}

    def contract_for(self, outputs: Sequence[Sample], known: Contract | None = None) -> Contract:
        """Return the contract with the task that these real outputs show."""
        facts, title = self.reference_facts, (self.reference or self.source).short_text
        return with_task(
            known or self.contract,
            facts,
            self.fixed.tensors,
            outputs,
            title=title,
            data=self.data_hint,
        )

    def encoder_for(self, kind: Literal["text", "audio"], name: str = "") -> Encoder[Any]:
        """Return what turns sentences or recordings into its inputs. Raises InputError."""
        known = name, self._inputs, self._without_media, self.contract
        encoder: Encoder[Any]
        if kind == "text":
            encoder, self.contract = encoders.text_encoder(*known, self.facts)
        else:
            encoder, self.contract = encoders.audio_encoder(*known)
        self._encoders.append(encoder)
        return encoder

    def known_encoder(self) -> Encoder[Any] | None:
        """Return the encoder that was used, or the one that the contract describes.

        Raises InputError if the contract says too little for one.
        """
        known = self._inputs, self._without_media, self.contract
        if self._encoders:
            return self._encoders[0]
        if self.contract.of_kind("text"):
            return encoders.text_encoder("", *known, self.facts)[0]
        names = [*self.contract.of_kind("audio")]
        return encoders.audio_encoder(names[0], *known)[0] if names else None

    def lengthen(self, shapes: Mapping[str, Shape]) -> None:
        """Grow the open lengths to those that some sentences or recordings need."""
        longer = {name: max(shape, self._lengths.get(name, ())) for name, shape in shapes.items()}
        if self._lengths | longer != self._lengths:
            self._lengths |= longer
            self._fix_shapes()
            self._take_supplied()

    def fit_lines(self, paths: Sequence[Path]) -> None:
        """Grow an open width to that of the longest of these images, if they are lines of text."""
        if isinstance(self.options.preprocessing.sides, LineSides):
            images = dict.fromkeys(self.contract.of_kind("image"), paths)
            self.lengthen(shapes_for_images(images, self._inputs, self.options.preprocessing))

    def read_samples(
        self,
        given: Given,
        flag: str,
        most: int,
        preprocessing: Preprocessing,
        *,
        sets_lengths: bool,
    ) -> tuple[Supplied, list[Sample], Stream | None]:
        """Read more samples as --input is read, with the shapes that the model already has."""
        supplied = self._supply(given, self.fixed.tensors, flag, most)
        lengths = self._add_encoders(supplied)
        if sets_lengths:
            self.lengthen(lengths)
            self.fit_lines([path for paths in supplied.images.values() for path in paths])
        return supplied, *self._samples_of(supplied, preprocessing)

    @property
    def audio_seconds(self) -> float | None:
        """How much sound one call takes, where that is known."""
        if self.call_style != "prepared":
            return None
        found = list(self._encoders)
        if not found and (names := [*self.contract.of_kind("audio")]):
            with suppress(InputError):
                known = self._inputs, self._without_media, self.contract
                found.append(encoders.audio_encoder(names[0], *known)[0])
        return next(filter(None, (each.seconds_in(self.fixed.shapes) for each in found)), None)

    @property
    def call_style(self) -> CallStyle:
        return self.captured.call_style if self.captured else "prepared"

    @property
    def shape_count(self) -> int:
        """The number of different shapes that it is called with."""
        return len(self.captured.entry.shapes) if self.captured and self.captured.script else 1

    def own_file(self, runtime: str, backend: str) -> Model | None:
        return self._own_files.get(f"{runtime}:{backend}") or self._own_files.get(runtime)

    def _read_own(self, path: PathText) -> Model:
        self._other_sources.append(source := resolve(path))
        model = source.model
        inherit_scales(model.facts, self.facts)
        model.facts.inputs = completed_from(model.facts.inputs, self.fixed.tensors)
        return model

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Puts the model's name in front of an InputError."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    @property
    def reference_facts(self) -> Facts:
        """The model whose outputs are the expected ones."""
        return self.reference.model.facts if self.reference else self.facts

    @property
    def gets_generated_weights(self) -> bool:
        return not self.facts.has_weights and bool(self.source.model.format.generate_weights)

    @property
    def generated_inputs(self) -> list[Tensor]:
        given = self._given_names
        return [tensor for tensor in self.fixed.tensors if tensor.name not in given]

    @property
    def _given_names(self) -> list[str]:
        if self.captured:
            return [tensor.name for tensor in self.fixed.tensors]
        states = self.stream.fed_by if self.stream else ()
        example = self.example.samples[0] if self.example.samples else ()
        return [*(self.supplied.names if self.supplied else example), *states]

    def describe(self) -> ModelRun:
        entry = describe_source(self.source, self.name)
        entry.sweep, entry.contract = self.sweep, self.contract
        entry.audio_seconds = self.audio_seconds
        others = (text for each in self._other_sources for text in warnings_on(each))
        entry.warnings = list(dict.fromkeys([*entry.warnings, *others]))
        images = self.supplied.images if self.supplied else {}
        entry.warnings += warn_of_stretching(images, self.fixed.tensors, self.options.preprocessing)
        entry.inputs = [
            UsedInput(
                name=t.name,
                dtype=t.dtype,
                shape=[*self.fixed.shapes[t.name]],
                quantization=t.quantization,
                from_images=bool(images.get(t.name)),
                generated=not any(t.name in sample for sample in self.user_samples[:1])
                or bool(self.stream and t in self.generated_inputs),
            )
            for t in self.fixed.tensors
        ]
        if self.supplied and self.supplied.is_cut and not self.stream:
            entry.notes.append(
                f"--input holds more samples than the first {len(self.user_samples)} that are used."
            )
        if self.captured and not self.captured.script and len(self.captured.entry.shapes) > 1:
            entry.notes.append("Of the captured calls, only those of one common shape are used.")
        entry.notes += (
            note for files in (self.supplied, self.expected) if files for note in files.notes
        )
        return entry

    def _declared_inputs(self) -> list[Tensor]:
        inputs = self.facts.inputs
        if not inputs:
            raise InputError(
                "the model has no inputs, so it is a constant. Export it with its inputs."
            )
        return completed_from(inputs, self.reference_facts.inputs) if self.reference else inputs

    def _find_contract(self, inputs: Sequence[Tensor]) -> Contract:
        options = self.options
        contract = find_contract(inputs, self.facts, self.reference_facts, options)
        preprocessing = options.preprocessing.completed_by(first_image(contract))
        preprocessing = with_line_sides(preprocessing, inputs)
        if options.shapes or options.dims.keys() - {BATCH}:
            # The user has chosen the one shape for all images.
            preprocessing = dataclasses.replace(preprocessing, sides=None)
        self.options = dataclasses.replace(options, preprocessing=preprocessing)
        # The flags have their own rules for integer inputs, so the tensors do not carry them.
        self._without_flags = contract
        return with_image_flags(contract, self.options)

    def _read_inputs(self, declared: Sequence[Tensor]) -> None:
        options, given = self.options, self.options.inputs
        inputs = [as_contract_says(t, self._without_flags.input(t.name)) for t in declared]
        if given is None and options.expect is not None and holds_data_sets(options.expect):
            given = options.expect
        shapes: dict[str, Sequence[int]] = {}
        if self.captured:
            self.user_samples = self.captured.checked_samples()
            shapes |= {name: values.shape for name, values in self.user_samples[0].items()}
        elif given is not None:
            self.supplied = self._supply(given, inputs, "--input", limits.USER_SAMPLES)
            # Flags win. A file may hold a stack of samples, or a bare count of values.
            implied = self.supplied.implied_shapes()
            implied |= shapes_for_images(self.supplied.images, inputs, options.preprocessing)
            shapes |= _without_conflicts(implied, inputs, options.dims)
        shapes |= {find_tensor(inputs, n, "--shape").name: s for n, s in options.shapes.items()}
        self._inputs, self._shapes = inputs, shapes
        # Sentences and recordings set only the lengths that all else leaves open.
        self._lengths: dict[str, Shape] = {}
        self._without_media = self._at(shapes)
        if self.supplied:
            self._lengths = self._add_encoders(self.supplied)
        self._fix_shapes()
        self._take_supplied()
        has_images = options.has_data or (self.supplied and self.supplied.has_images)
        if self._has_image_flags and not has_images:
            raise InputError(
                "--preset, --mean, --std, --bgr and --crop apply to images. Pass one with --input."
            )

    def _at(self, shapes: Mapping[str, Sequence[int]]) -> FixedInputs:
        if self.captured:
            return at_shapes(self._inputs, {name: (*shape,) for name, shape in shapes.items()})
        return fix_shapes(self._inputs, shapes, self.options.dims)

    def _fix_shapes(self) -> None:
        fixed = self._at({**self._shapes, **self._lengths})
        # Some inputs show what they are only at their full size.
        self.contract = with_input_evidence(self.contract, fixed.tensors, self.facts)
        tensors = []
        for tensor in fixed.tensors:
            meaning = self.contract.input(tensor.name)
            unflagged = self._without_flags.input(tensor.name)
            tensors.append(
                as_contract_says(tensor, unflagged if meaning.kind == "image" else meaning)
            )
        self.fixed: FixedInputs = dataclasses.replace(fixed, tensors=tensors)

    def _supply(self, given: Given, inputs: Sequence[Tensor], flag: str, most: int) -> Supplied:
        def read(most: int) -> Supplied:
            takes_text = encoders.takes_text(self.contract, self.options)
            column = self.options.text_column
            return Supplied(
                given,
                inputs,
                "input",
                flag=flag,
                most=most,
                takes_text=takes_text,
                text_column=column,
            )

        supplied = read(most)
        return read(limits.STREAM_FRAMES) if self._fed_back(supplied) else supplied

    def _fed_back(self, supplied: Supplied) -> dict[str, str]:
        """Return the states that follow from the user's frames, each with its output."""
        given = [tensor for tensor in self.facts.inputs if tensor.name in supplied.names]
        states = self.contract.of_kind("state")
        has_frames = supplied.media or any(
            t.name not in states and (is_continuous(t) or (t.role and t.role.kind == "index"))
            for t in given
        )
        return {
            name: find_tensor(self.facts.outputs, meaning.fed_by, "fed_by in --contract").name
            for name, meaning in states.items()
            if has_frames and meaning.fed_by and name not in supplied.names
        }

    def _add_encoders(self, supplied: Supplied) -> dict[str, Shape]:
        """Return the shapes that its sentences and recordings need."""
        lengths: dict[str, Shape] = {}
        for media in supplied.media.values():
            media.encoder = self.encoder_for(media.kind, media.name)
            lengths |= media.encoder.shapes_for(media.items[: supplied.most])
        return lengths

    def _take_supplied(self) -> None:
        if self.supplied:
            self.user_samples, self.stream = self._samples_of(
                self.supplied, self.options.preprocessing
            )

    def _samples_of(
        self, supplied: Supplied, preprocessing: Preprocessing
    ) -> tuple[list[Sample], Stream | None]:
        samples = supplied.samples(self.fixed.tensors, preprocessing)
        self.given_images |= {name for name, paths in supplied.images.items() if paths}
        if not (fed_by := self._fed_back(supplied)):
            return samples, None
        stream = Stream(fed_by, supplied.starts)
        return from_zero_state(samples, self.fixed.tensors, stream, self.options.seed), stream

    def _read_expected(self) -> None:
        if self.options.expect is None:
            return
        given = self._given_names
        if missing := [tensor.name for tensor in self.facts.inputs if tensor.name not in given]:
            raise InputError(
                f'--expect needs the inputs of those outputs. Add --input for "{missing[0]}".'
            )
        most = limits.STREAM_FRAMES if self.stream else limits.USER_SAMPLES
        self.expected = Supplied(self.options.expect, self.facts.outputs, "output", most=most)

    def _counted_outputs(self) -> list[str]:
        """Return the outputs to check, under their names in `reference_facts`."""
        outputs = self.reference_facts.outputs
        theirs = {ours: t.name for ours, t in pair_by_name(self.facts.outputs, outputs).items()}
        known = {t.name for t in outputs}
        names = (name if name in known else theirs.get(name, name) for name in self.options.outputs)
        chosen = [find_tensor(outputs, name, "--outputs").name for name in names]
        available = self.expected.names if self.expected else [tensor.name for tensor in outputs]
        if lacking := [name for name in chosen if name not in available]:
            raise InputError(f'--outputs: --expect has no values for "{lacking[0]}". Add them.')
        return list(dict.fromkeys(chosen or available))


def _without_conflicts(
    implied: Mapping[str, Shape], inputs: Sequence[Tensor], dims: Mapping[str, int]
) -> Mapping[str, Shape]:
    try:
        fix_shapes(inputs, implied, dims)
    except InputError:
        if dims:
            return {}
    return implied
