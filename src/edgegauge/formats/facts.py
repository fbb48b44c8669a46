"""What is known of a model without running it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from edgegauge.formats.contract import Contract

# A size, or the name of a dynamic dimension ("?" where the file gives it none).
Dimension = int | str
UNNAMED = "?"

Layout = Literal["NHWC", "NCHW", "HWC", "CHW"]
# "hybrid" is float activations with integer weights.
Arithmetic = Literal["fp32", "fp16", "hybrid", "int16", "int8"]
WeightPrecision = Literal["fp32", "fp16", "bf16", "int8"]


class Quantization(Struct, frozen=True):
    """real = (stored - zero_point) * scale"""

    scale: float
    zero_point: int


class Role(Struct, frozen=True):
    """What the graph does with an input, which decides the values that are valid for it."""

    kind: Literal[
        "values",
        "picture",
        "index",
        "mask",
        "shape",
        "fixed",
        "length",
        "state",
        "flag",
        "setting",
        "image_size",
    ]
    # index: 0 <= value < limit.
    limit: int | None = None
    # fixed: the values. shape: the trailing sizes of a shape that the consumer accepts.
    # flag, setting: the value that is timed, and then those that are only checked.
    values: tuple[int | float, ...] = ()
    # index: the most tokens that fit the position table, where the length is open and there is one.
    max_length: int | None = None


class Piece(Struct, frozen=True):
    size: int
    operator: str


class Origin(Struct, frozen=True):
    """The operator that computed an output's values, in lower case and without underscores."""

    operator: str
    # Where it concatenates the results of different operators: those, and their axis from the end.
    pieces: tuple[Piece, ...] = ()
    axis: int | None = None
    # Where the graph then dequantises the values: the step that they had.
    step: float | None = None
    is_cast: bool = False


class Tensor(Struct, frozen=True):
    name: str
    dtype: str
    # None where the file does not even give the rank.
    shape: tuple[Dimension, ...] | None
    # The sizes that a .tflite file stores for its dynamic dimensions.
    stored_shape: tuple[int, ...] | None = None
    # Its name in the signature.
    alias: str | None = None
    # Whether `name` is its key in a dict. `alias` is then the name that the graph has for it.
    has_key: bool = False
    quantization: Quantization | None = None
    layout: Layout | None = None
    role: Role | None = None
    # Whether the size of some result depends on this input's values.
    sets_size: bool = False
    origin: Origin | None = None
    # For a runtime that keeps the batch apart from the shape, where it is above 1.
    batch_axis: int | None = None
    # How the file says its axes are ordered, for a program that has to be told.
    data_format: str | None = None
    # From metadata: real = (pixel - mean) / std, for pixels from 0 to 255.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    def describe(self) -> str:
        return describe_tensor(self.dtype, self.shape)


class SpecialOperator(Struct, frozen=True):
    """An operator that a stock runtime may not have."""

    name: str
    kind: Literal["custom", "flex", "edgetpu", "ethos-u"]


class Defect(Struct, frozen=True):
    """A flaw of the export that edgegauge can repair in a copy."""

    kind: Literal["weights-as-inputs", "quantized-dimension"]
    description: str
    # Whether runtimes refuse the file, as opposed to running it slowly.
    blocks_loading: bool = False


class Companion(Struct, frozen=True):
    """Another file that belongs to the model, relative to the model's folder."""

    # A reader leaves it empty for the file that `Format.weights_beside` names.
    location: str
    least_bytes: int = 0


class Cropping(Struct, frozen=True):
    """How its publisher brings an image to the input's size, as --crop, --resize and --filter."""

    crop: float | None = None
    resize: str = "stretch"
    filter: str = "bilinear"


class Facts(Struct, kw_only=True):
    format: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: dict[str, int]
    arithmetic: Arithmetic = "fp32"
    # Where weights are stored in a narrow type, and widened before they are used.
    stored_weights: WeightPrecision = "fp32"
    parameters: int | None = None
    # For one call with the default shapes. None where the file does not hold the shapes.
    multiply_accumulates: int | None = None
    signatures: list[str] = []
    # The one that `inputs` and `outputs` describe.
    signature: str | None = None
    # What runs, where that is not the whole model, e.g. "encoder" or "signature decode".
    part: str | None = None
    # What the graph does because it was exported in training mode.
    training_effects: list[str] = []
    # A TorchScript module whose layers are in training mode, which `eval()` still switches off.
    needs_eval: bool = False
    stateful: bool = False
    random: bool = False
    # "ranking": it ends in a sorted list, as a detector does. "argmax": it picks maxima.
    selection: Literal["ranking", "argmax"] | None = None
    has_weights: bool = True
    special_operators: list[SpecialOperator] = []
    defects: list[Defect] = []
    companions: list[Companion] = []
    metadata: dict[str, str] = {}
    packed_files: list[str] = []
    labels: list[str] = []
    cropping: Cropping | None = None
    # What its metadata and side files say that it takes and gives.
    declared: Contract = Contract()
    # The paths of the files beside it from which some of these facts came. No runtime needs them.
    side_files: list[str] = []
    # The one backend that the converter chose the kernels for, where the format has such a thing.
    made_for: str | None = None

    @property
    def open_axes(self) -> dict[str, list[int]]:
        """For each input, the axes whose size the file leaves open."""
        return {
            each.name: [n for n, size in enumerate(each.shape or ()) if isinstance(size, str)]
            for each in self.inputs
        }

    def is_among(self, formats: Sequence[str]) -> bool:
        """`formats` are a runtime's, such as "onnx", or "nb:arm" for files made for one backend."""
        return any(
            name == self.format and (not target or self.made_for in (None, target))
            for name, _, target in (text.partition(":") for text in formats)
        )


class DamagedModelError(Exception):
    """The text says what is wrong with the file, without naming it."""


def describe_tensor(dtype: str, shape: tuple[Dimension, ...] | None) -> str:
    return f"{dtype}[{'...' if shape is None else ','.join(map(str, shape))}]"
