"""The parts of a record from which a row can be exported, at once or later.

They hold paths, shapes and settings, and none of the values that a model was given.
"""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from edgegauge.formats.facts import Dimension, Quantization

EXAMPLE = "example.py"


def path_text(path: str | Path) -> str:
    """Return it as an absolute path that JSON can hold, which has no undecodable bytes."""
    return os.fsencode(os.path.abspath(path)).decode(errors="replace")


class StoredFile(Struct, frozen=True):
    path: str
    sha256: str
    # For a file of weights: where the graph looks for it.
    location: str | None = None


class SourceTensor(Struct, kw_only=True):
    """A tensor of the user's model, as it was measured."""

    dtype: str
    shape: tuple[int, ...]
    # As the file has it, with a name for each open dimension.
    declared_shape: tuple[Dimension, ...] | None = None
    layout: str | None = None
    quantization: Quantization | None = None


class Port(Struct, kw_only=True):
    """An input or an output of the file that ran."""

    name: str
    dtype: str
    # As it was measured, and as the file has it, with a name for each open dimension.
    shape: tuple[int, ...]
    declared_shape: tuple[Dimension, ...] | None = None
    layout: str | None = None
    quantization: Quantization | None = None
    # The tensor of the source model that it stands for, and that tensor's axes in this one's order.
    source: str | None = None
    source_axes: tuple[int, ...] | None = None
    source_tensor: SourceTensor | None = None


class RowFile(Struct, kw_only=True):
    """The file that a row ran, and all the settings that it was loaded with."""

    # The graph comes first.
    files: list[StoredFile]
    # The same model, as the backend compiled it for the device.
    compiled: StoredFile | None = None
    format: str
    signature: str | None = None
    # How it was quantised, e.g. "static-int8".
    variant: str | None = None
    inputs: list[Port]
    outputs: list[Port]
    backend: str
    # Null leaves the choice to the runtime.
    threads: int | None
    cores: list[int] = []
    # Defaults included.
    options: dict[str, str] = {}
    # Whether it replayed calls of several shapes.
    any_shape: bool = False


class ImageSteps(Struct, kw_only=True, tag="image", tag_field="kind"):
    """From an image to an input. The fields are those of a contract, with the defaults applied."""

    input: str
    layout: str
    # Empty where pixels span the stored range of an integer input.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    # Whether nothing stated the scaling of a float input.
    is_scaling_assumed: bool = False
    bgr: bool = False
    crop: float | None = None
    resize: str = "stretch"
    filter: str = "bilinear"
    resize_as: str | None = None
    # Where each image gets a shape of its own: the short side, the most for the long one and their
    # step; or for a line of text the least width.
    sides: tuple[int, int | None, int] | None = None
    least_width: int | None = None


class TokenSteps(Struct, kw_only=True, tag="tokens", tag_field="kind"):
    """From a sentence to tokens."""

    # What of the tokenizer's result each input takes.
    fields: dict[str, str]
    pad_token: int
    max_tokens: int
    # Whether the source model takes each text at its own length.
    any_length: bool


class StringSteps(Struct, kw_only=True, tag="strings", tag_field="kind"):
    """For a model that tokenises by itself."""

    inputs: list[str]


class AudioSteps(Struct, kw_only=True, tag="audio", tag_field="kind"):
    """From a recording to the inputs of one call or more."""

    input: str
    sample_rate: int
    # Whether that is only the rate of the user's recordings.
    is_rate_assumed: bool = False
    features: Literal["waveform", "whisper", "kaldi"]
    normalize: bool = False
    time_axis: int
    bands_axis: int | None = None
    # Of each frame, how many values repeat the end of the one before.
    context: int = 0
    # Whether the source model takes each recording at its own length.
    any_length: bool
    # The inputs that mark the sound, that count it, and that are told its rate.
    masks: list[str] = []
    counts: list[str] = []
    rate_input: str | None = None
    # For each input that takes a state, the output that gives it.
    states: dict[str, str] = {}


Steps = ImageSteps | TokenSteps | StringSteps | AudioSteps


class Usage(Struct, kw_only=True):
    """What an application needs beside any of a model's files."""

    # What the source is called, and its absolute path if it has one.
    source_name: str
    source_path: str
    # Either how its inputs are prepared, or why that is not known.
    steps: Steps | None = None
    why_no_steps: str | None = None
    tokenizer: StoredFile | None = None
    # The lines of the model's own list of labels.
    labels: list[str] = []
    # By the number that the model gives a class. For CTC, what each class spells.
    class_names: list[str] = []
    # Whether the user's own list, or their data, gave those.
    has_given_names: bool = False
    # For scores that each say yes or no: whether they are logits, and no probabilities.
    gives_logits: bool = False


class Export(Struct, kw_only=True):
    """A folder that was written for a row."""

    # The row's id, and the model's file in the folder.
    row: str
    path: str
    # What example.py takes, e.g. "IMAGE". Null if there is no example.
    example_takes: str | None = None
    # How the file's inputs differ from those of the user's model.
    input_changes: list[str] = []
    # What the example assumes or leaves out, or why there is none.
    notes: list[str] = []
    # On the folder, e.g. that earlier files in it were replaced.
    warnings: list[str] = []
