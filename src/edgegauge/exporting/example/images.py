"""The example's `prepare` for an image."""

import math

import numpy as np

from edgegauge.data.images import MODES
from edgegauge.data.preprocessing import MAX_LINE_RATIO
from edgegauge.exporting.example.script import Script, dictionary
from edgegauge.exporting.example.tensors import is_open, source_inputs, stored
from edgegauge.record.export import ImageSteps, RowFile, SourceTensor

RESIZING = "edgegauge.worker.pytorch.resizing"


def image_size(steps: ImageSteps, tensor: SourceTensor) -> tuple[int, int, int]:
    """Return the input's width, height and channels."""
    if steps.layout == "HW":
        return tensor.shape[-1], tensor.shape[-2], 1
    width, height, channels = (tensor.shape[steps.layout.index(axis)] for axis in "WHC")
    return width, height, channels


def takes_any_size(steps: ImageSteps, file: RowFile) -> bool:
    if steps.layout != "NCHW" or not is_open(file, steps.input, 3):
        return False
    if steps.least_width:
        return True
    is_whole = steps.resize == "stretch" and not steps.crop
    return bool(steps.sides) and is_whole and is_open(file, steps.input, 2)


def write_prepare(
    script: Script, steps: ImageSteps, file: RowFile, *, any_size: bool, with_view: bool
) -> None:
    """With `with_view`, it also returns what `decode` needs to place boxes in the image."""
    tensor = source_inputs(file)[steps.input]
    width, height, channels = image_size(steps, tensor)
    if steps.is_scaling_assumed:
        script.notes.append(
            "Nothing stated how pixels are scaled, so they go from 0 to 1, as in the measurement. "
            "If that is wrong, measure again with --preset, or --mean and --std."
        )
    if (steps.sides or steps.least_width) and not any_size:
        script.notes.append(
            f"The model's own processor gives each image its own shape, and here all get "
            f"{width}x{height}."
        )
    body = [f"image = {script.copy('open_image', 'images')}(path, {MODES[channels]!r})"]
    if any_size and steps.sides:
        body.append(f"size = {script.copy('Sides', RESIZING)}{steps.sides}.size_for(image.size)")
    elif any_size:
        script.require("math")
        own = f"math.ceil({height} * image.width / image.height)"
        body.append(
            f"size = min(max({own}, {steps.least_width}), {MAX_LINE_RATIO * height}), {height}"
        )
    else:
        body.append(f"size = {width}, {height}")
    body += _fitting(script, steps, (width, height), channels, with_view)
    body += _values(steps, tensor, channels)
    quantization = tensor.quantization if steps.std else None
    values = stored(script, "pixels", tensor.dtype, quantization)
    tail = ", (size, view, image.size)" if with_view else ""
    script.define("prepare(path)", [*body, *dictionary("return ", [(steps.input, values)], tail)])


def _fitting(
    script: Script, steps: ImageSteps, size: tuple[int, int], channels: int, with_view: bool
) -> list[str]:
    """Return the lines that set `fitted`, and `view` if it is wanted."""
    resample, view = _resample(script, steps), "view" if with_view else "_"
    fill = tuple(round(each) for each in np.resize(steps.mean or 0.0, channels).clip(0, 255))
    if steps.resize == "letterbox":
        return [f"fitted, {view} = {script.copy('letterbox', 'images')}(image, size, {resample})"]
    if steps.resize == "line":
        function = script.copy("pad_line", "images")
        return [f"fitted, {view} = {function}(image, size, {resample}, {fill})"]
    if steps.resize == "stretch" and not steps.crop:
        return [f"fitted = {resample}(image, size)", *["view = 0, 0, *image.size"][:with_view]]
    if steps.resize_as:
        rounding = "round" if steps.resize_as == "timm" else "int"
        arguments = f"image, resized, size, {resample}, {rounding}"
        arguments += f", {fill}" if steps.resize == "pad" else ""
        call = f"fitted, {view} = {script.copy('resize_then_cut', 'images')}({arguments})"
        return [*_resized(steps, size), call]
    kept = [
        f"image.{side}{f' * {steps.crop!r}' if steps.crop else ''}" for side in ("width", "height")
    ]
    lines = []
    if steps.resize != "stretch":
        choose = "min" if steps.resize == "crop" else "max"
        lines.append(f"scale = {choose}({kept[0]} / size[0], {kept[1]} / size[1])")
        kept = ["scale * size[0]", "scale * size[1]"]
    lines.append(
        f"part, {view} = {script.copy('central_part', 'images')}(image, {', '.join(kept)})"
    )
    return [*lines, f"fitted = {resample}(part, size)"]


def _resized(steps: ImageSteps, size: tuple[int, int]) -> list[str]:
    """Return the lines that set the size before the cut, with the library's own rounding."""
    whole = math.floor if steps.resize_as == "timm" else round
    width, height = (whole(side / (steps.crop or 1)) for side in size)
    if steps.resize == "stretch":
        return [f"resized = {width}, {height}"]
    if steps.resize == "crop" and width == height:
        return [f"resized = tuple(int({width} * side / min(image.size)) for side in image.size)"]
    choose = "min" if steps.resize == "crop" else "max"
    return [
        f"ratio = {choose}(image.width / {width}, image.height / {height})",
        "resized = tuple(max(1, round(side / ratio)) for side in image.size)",
    ]


def _resample(script: Script, steps: ImageSteps) -> str:
    """Return the name of a function from an image and a size to the resized image."""
    as_pytorch = steps.resize_as == "transformers" and steps.resize not in ("letterbox", "line")
    if steps.resize == "letterbox" and steps.filter == "bilinear":
        return script.copy("bilinear_as_opencv", "images")
    if as_pytorch and steps.filter == "nearest":
        return script.copy("_nearest_as_pytorch", RESIZING)
    script.require("PIL", "Image")
    body = [f"method = Image.Resampling[{steps.filter.upper()!r}]"]
    if as_pytorch:
        body += ["# As PyTorch does: first the width, and then the height."]
        body += ["image = image.resize((size[0], image.height), method)"]
    script.define("resample(image, size)", [*body, "return image.resize(size, method)"])
    return "resample"


def _values(steps: ImageSteps, tensor: SourceTensor, channels: int) -> list[str]:
    """Return the lines from `fitted` to `pixels`, in the input's scale and shape."""
    has_axis = channels > 1 or steps.layout == "HW"
    lines = [f"pixels = np.asarray(fitted, np.float64){'' if has_axis else '[..., None]'}"]
    if steps.bgr and channels >= 3:
        lines.append(f"pixels = pixels[..., {[2, 1, 0, 3][:channels]}]  # RGB to BGR")
    if steps.std:
        mean, std = (repr([*each] if each[1:] else each[0]) for each in (steps.mean, steps.std))
        lines.append(f"pixels = (pixels - {mean}) / {std}")
    elif tensor.dtype == "int8":
        lines.append("pixels = pixels - 128")
    moved = ".transpose(2, 0, 1)" if steps.layout.endswith("CHW") else ""
    batch = tensor.shape[: -2 if steps.layout == "HW" else -3]
    if batch and batch != (1,):
        lines += [f"pixels = pixels{moved}"] if moved else []
        lines.append(f"pixels = np.broadcast_to(pixels, {batch} + pixels.shape)  # fills the batch")
    elif batch or moved:
        lines.append(f"pixels = pixels{moved}{'[None]' if batch else ''}")
    return lines
