"""Reads an image processor's settings, where the real processor is not at hand.

Only these classes are read. The tests compare each with the real one.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from edgegauge.contract.hub.config import named, size_along
from edgegauge.contract.hub.side_files import SideFiles, UnusableError
from edgegauge.formats.contract import InputMeaning
from edgegauge.formats.facts import Facts, Role, Tensor
from edgegauge.worker.pytorch.resizing import Sides, Size

Edge = Annotated[int, Meta(ge=1, le=2**14)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e9)]
# By Pillow's number.
FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
# ConvNeXt's processor stretches images from this size on.
CONVNEXT_STRETCHES = 384
# The default where the shape follows the image.
PHOTOGRAPH = (640, 480)


class _Size(Struct, frozen=True, forbid_unknown_fields=True):
    height: Edge | None = None
    width: Edge | None = None
    shortest_edge: Edge | None = None
    longest_edge: Edge | None = None


class _Settings(Struct, frozen=True):
    """None stands for the class's default."""

    image_processor_type: str | None = None
    feature_extractor_type: str | None = None
    do_resize: bool | None = None
    size: Edge | _Size | None = None
    max_size: Edge | None = None
    default_to_square: bool | None = None
    resample: int | None = None
    do_center_crop: bool | None = None
    crop_size: Edge | _Size | None = None
    crop_pct: Positive | None = None
    do_pad: bool | None = None
    pad_size: Any = None
    do_rescale: bool | None = None
    rescale_factor: Positive | None = None
    do_normalize: bool | None = None
    # No constraints here: on a union with a tuple, they make msgspec 0.23 crash.
    image_mean: float | tuple[float, ...] | None = None
    image_std: float | tuple[float, ...] | None = None
    do_flip_channel_order: bool | None = None


_VIT = _Settings(
    do_resize=True,
    size=224,
    default_to_square=True,
    resample=2,
    do_rescale=True,
    rescale_factor=1 / 255,
    do_normalize=True,
    image_mean=0.5,
    image_std=0.5,
)
_IMAGENET = replace(_VIT, image_mean=(0.485, 0.456, 0.406), image_std=(0.229, 0.224, 0.225))
_MOBILENET = replace(_VIT, size=256, default_to_square=False, do_center_crop=True, crop_size=224)
_CLIP = replace(
    _MOBILENET,
    size=224,
    resample=3,
    image_mean=(0.48145466, 0.4578275, 0.40821073),
    image_std=(0.26862954, 0.26130258, 0.27577711),
)
DEFAULTS = {
    "ViT": _VIT,
    "Beit": replace(_VIT, resample=3, crop_size=224),
    "Siglip": replace(_VIT, resample=3, size=_Size(224, 224), default_to_square=False),
    "DeiT": replace(_VIT, size=256, resample=3, do_center_crop=True, crop_size=224),
    "ConvNext": replace(_VIT, size=384, default_to_square=False, resample=3, crop_pct=224 / 256),
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": _MOBILENET,
    "MobileViT": replace(
        _MOBILENET,
        size=224,
        resample=3,
        crop_size=256,
        do_normalize=False,
        do_flip_channel_order=True,
    ),
    "CLIP": _CLIP,
    "Bit": _CLIP,
    "Segformer": replace(_IMAGENET, size=512),
    "Detr": replace(_IMAGENET, size=800, max_size=1333, default_to_square=False),
    "RTDetr": replace(_IMAGENET, size=_Size(640, 640), default_to_square=False, do_normalize=False),
}


def read_image_inputs(facts: Facts, files: SideFiles) -> dict[str, InputMeaning]:
    """Also give an input whose sizes are open the processor's own. Raises UnusableError."""
    tensor = named(facts.inputs, "pixel_values")
    if not tensor or not (found := files.processor("image_processor", _Settings)):
        return {}
    given, basis = found
    kind = given.image_processor_type or given.feature_extractor_type or "no class"
    family = kind.removesuffix("Fast").removesuffix("ImageProcessor")
    family = family.removesuffix("FeatureExtractor")
    if family not in DEFAULTS:
        raise UnusableError(f"{basis.detail} names {kind}, whose steps edgegauge does not know")
    settings = replace(
        DEFAULTS[family], **{k: v for k, v in asdict(given).items() if v is not None}
    )
    if not (geometry := _geometry(family, settings)):
        raise UnusableError(f"{basis.detail} resizes in a way that edgegauge cannot reproduce")
    scaling = _scaling(settings)
    if any(len(part) not in (1, 3) for part in scaling.values()) or min(scaling["std"]) <= 0:
        raise UnusableError(f"{basis.detail} has no mean and deviation for three channels")
    (width, height), resizing = geometry
    sizes = (3, None, None) if "short_side" in resizing else (3, height, width)
    fits = all(
        n is None or size_along(tensor, 1 + axis) in (None, n) for axis, n in enumerate(sizes)
    )
    if not fits or len(tensor.shape or ()) != 4 or "float" not in tensor.dtype:
        raise UnusableError(
            f'{basis.detail} makes float32[1,3,{height},{width}], and input "{tensor.name}" takes '
            f"{tensor.describe()}"
        )
    facts.inputs = [_as_image(t, (width, height)) if t is tensor else t for t in facts.inputs]
    meaning = InputMeaning(
        kind="image",
        bgr=family == "MobileViT" and bool(settings.do_flip_channel_order),
        filter=FILTERS[settings.resample or 0],
        resize_as="transformers",
        **scaling,
        **resizing,
    )
    return {tensor.name: meaning.stated_by(basis)}


def _as_image(tensor: Tensor, size: Size) -> Tensor:
    defaults = enumerate((1, 3, size[1], size[0]))
    shape = tuple(size_along(tensor, axis) or default for axis, default in defaults)
    stored = None if shape == tensor.shape else shape
    return replace(tensor, layout="NCHW", role=Role("picture"), stored_shape=stored)


def _scaling(settings: _Settings) -> dict[str, Any]:
    unit = 1 / (settings.rescale_factor or 1) if settings.do_rescale else 1
    stated = (settings.image_mean, settings.image_std) if settings.do_normalize else (0, 1)
    return {
        name: tuple(float(f"{unit * each:.7g}") for each in values)
        for name, part in zip(("mean", "std"), stated, strict=True)
        for values in [part if isinstance(part, tuple) else (part or 0,)]
    }


def _geometry(family: str, settings: _Settings) -> tuple[Size, dict[str, Any]] | None:
    """Return the size of the result and the facts of resizing, or None for any other steps."""
    is_padded = settings.pad_size or (settings.do_pad and family != "Detr")
    is_normalised = settings.do_normalize and family == "MobileViT"
    if not settings.do_resize or settings.resample not in FILTERS or is_padded or is_normalised:
        return None
    size = settings.size
    if isinstance(size, int):
        is_square = settings.default_to_square
        size = _Size(size, size) if is_square else _Size(None, None, size, settings.max_size)
    assert size
    short, stretched = size.shortest_edge, {"resize": "stretch", "crop": 1.0}
    if family == "ConvNext":
        if not short or settings.do_center_crop:
            return None
        if short >= CONVNEXT_STRETCHES:
            return (short, short), stretched
        return _cut("crop", int(short / (settings.crop_pct or 1)), short)
    if family in ("Detr", "RTDetr") and settings.do_center_crop:
        return None
    if short and size.longest_edge and family == "Detr":
        sides = {"short_side": short, "long_side": size.longest_edge}
        return Sides(short, size.longest_edge).size_for(PHOTOGRAPH), stretched | sides
    if size.longest_edge:
        return None
    if not settings.do_center_crop:
        is_whole = size.width and size.height and not short
        return ((size.width or 0, size.height or 0), stretched) if is_whole else None
    kept = _side_of_square(settings.crop_size)
    return _cut("crop", short, kept) if short else _cut("stretch", _side_of_square(size), kept)


def _side_of_square(size: int | _Size | None) -> int | None:
    if isinstance(size, _Size):
        return size.width if size.width == size.height else None
    return size


def _cut(resize: str, resized: int | None, kept: int | None) -> tuple[Size, dict[str, Any]] | None:
    if not resized or not kept or not 0.01 <= kept / resized <= 1:
        return None
    return (kept, kept), {"resize": resize, "crop": kept / resized}
