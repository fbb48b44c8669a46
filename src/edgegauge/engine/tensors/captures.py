"""Finds the captures among a command's arguments, and the model that each one's calls go to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edgegauge import limits
from edgegauge.convert.binding import BindingError
from edgegauge.data.capture.folder import Capture, CapturedModel
from edgegauge.data.capture.lines import MODELS, is_capture
from edgegauge.data.capture.script import write_scripts
from edgegauge.data.supplied import Given, named_items
from edgegauge.engine.options import PathText
from edgegauge.engine.tensors.captured import CallReader, CapturedInputs, CapturedJob
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.sources.resolve import Source, resolve


class CaptureName(NamedTuple):
    """A path that is a capture, or one of its models."""

    text: str
    folder: Path
    model: str | None = None


def capture_named(path: PathText) -> CaptureName | None:
    text = os.fsencode(path).decode(errors="replace")
    full = Path(os.path.abspath(os.path.expanduser(path)))
    if is_capture(full):
        return CaptureName(text, full)
    # A model's folder, or its file.
    for inner in (full, full.parent):
        if inner.parent.name == MODELS and is_capture(inner.parent.parent) and full.exists():
            return CaptureName(text, inner.parent.parent, inner.name)
    return None


def capture_among(inputs: Given | None) -> CaptureName | None:
    """Return the capture that --input names, if it names one."""
    items = [item for _, item in named_items(inputs)] if inputs is not None else []
    paths = (item for item in items if isinstance(item, str | os.PathLike))
    found = next(filter(None, map(capture_named, paths)), None)
    if found and items[1:]:
        raise InputError(
            f"--input: {found.text} is a capture, which has every input. Give it alone."
        )
    return found


class OpenedCapture:
    def __init__(self, name: CaptureName) -> None:
        """Raises InputError unless some of its calls can be replayed."""
        self.name, self.capture = name, Capture(name.folder)
        self._models: dict[CapturedModel, tuple[Source, CallReader]] = {}
        self.left_out: dict[CapturedModel, str] = {}
        for entry in self.capture.models:
            try:
                if name.model in (None, entry.name):
                    self._models[entry] = self._read(entry)
            except InputError as error:
                self.left_out[entry] = str(error)
        if not self._models:
            raise InputError(self._why_empty())

    def as_job(self, seconds: float) -> list[tuple[Source, CapturedInputs]]:
        """Return its models, with one replay for all of them."""
        scripts = write_scripts(self.capture, [*self._models], seconds)
        job = CapturedJob(self.capture, self.name.text, self.name.folder.name, self.left_out)
        return [
            (source, CapturedInputs(reader, source.model, scripts[entry], job))
            for entry, (source, reader) in self._models.items()
        ]

    def one_by_one(self, seconds: float) -> list[tuple[Source, CapturedInputs]]:
        """Return its models, each with a replay of its own, the costliest first."""
        entries = sorted(self._models, key=lambda entry: -entry.ns)
        return [self.own_model(entry, seconds) for entry in entries]

    def own_model(self, entry: CapturedModel, seconds: float) -> tuple[Source, CapturedInputs]:
        source, reader = self._models[entry]
        script = write_scripts(self.capture, [entry], seconds)[entry]
        return source, CapturedInputs(reader, source.model, script)

    def inputs_for(self, source: Source, seconds: float | None) -> CapturedInputs:
        """Return the calls that fit another model. Without `seconds` they are only samples."""
        reader = self._models[entry := self.entry_for(source)][1]
        script = write_scripts(self.capture, [entry], seconds)[entry] if seconds else None
        is_own = source.model.sha256 == reader.model.sha256
        if is_own:
            source.model.facts.inputs = reader.model.facts.inputs
        try:
            return CapturedInputs(reader, source.model, script)
        except BindingError as error:
            raise InputError(
                f"{source.name} cannot take the calls of {entry.name}: {error}. Export it with "
                "the same inputs."
            ) from None

    def entry_for(self, source: Source) -> CapturedModel:
        """Return the captured model whose place this one takes. Raises InputError if in doubt."""
        ours, found = source.model, list(self._models)
        theirs = {entry: reader.model for entry, (_, reader) in self._models.items()}
        same = [entry for entry in found if theirs[entry].sha256 == ours.sha256]
        signed = [e for e in same if theirs[e].facts.signature == ours.facts.signature]
        alike = [
            entry
            for entry in found
            if _are_alike(ours.facts.inputs, theirs[entry].facts.inputs)
            and _are_alike(ours.facts.outputs, theirs[entry].facts.outputs)
        ]
        for chosen in (found, signed, alike):
            if len(chosen) == 1:
                return chosen[0]
        paths = [f"{self.name.folder.name}/{MODELS}/{entry.name}" for entry in alike or found]
        raise InputError(
            f"{source.name} has the inputs and outputs of {'several' if alike else 'none'} of the "
            f"models in {self.name.text}. Name the one whose calls it gets, in place of the "
            f"capture: {' or '.join(dict.fromkeys(paths))}."
        )

    def _read(self, entry: CapturedModel) -> tuple[Source, CallReader]:
        source = resolve(entry.path, entry.session.signature)
        reader = CallReader(self.capture, entry, source.model)
        reader.read(reader.first)
        return replace(source, short_text=entry.name), reader

    def _why_empty(self) -> str:
        for entry, reason in self.left_out.items():
            return f"{entry.name} in {self.name.text} cannot be replayed: {reason}"
        for reason, _ in self.capture.skipped.most_common(1):
            return f"{self.name.text} holds no call, since none could be recorded: {reason}."
        return (
            f"{self.name.text} holds no call. The program must call ONNX Runtime, LiteRT or "
            "OpenVINO from Python: see what `edgegauge capture` printed."
        )


def replay_seconds(time: float | None) -> float:
    """Return how much of the program's time a pass may cover. A budget holds many passes."""
    return max(1.0, time / 8) if time else limits.REPLAY_SECONDS


def _are_alike(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """Whether the tensors have the same ranks, and the same sizes where both files fix them."""

    def sizes(first: Tensor, second: Tensor) -> Iterator[bool]:
        if first.shape is not None and second.shape is not None:
            yield len(first.shape) == len(second.shape)
            for a, b in zip(first.shape, second.shape, strict=False):
                yield isinstance(a, str) or isinstance(b, str) or a == b

    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(all(sizes(*pair)) for pair in pairs)
