"""An output with a class, a probability or the classes' scores for each pixel."""

from collections.abc import Iterator

from edgegauge.contract.outputs.observed import (
    SCORE_WORDS,
    Observed,
    Output,
    Reading,
    first_reason,
    reading,
)

NEEDS = "an output with a class or scores for each pixel"
SEGMENT_WORDS = {"seg", "segment", "segmentation", "semantic"}
MASK_WORDS = {"mask", "masks", "matte", "alpha"}
DEPTH_WORDS = {"depth", "disp", "disparity", "heatmap", "heatmaps"}
MIN_SIDE, MAX_STRIDE, MAX_CLASSES = 4, 8, 256
# Padding and rounding make a map's two strides differ by up to this factor.
SAME_STRIDE = 1.15
# Nearly all of a mask is this close to 0 or to 1.
DECIDED, MOST_PIXELS = 0.1, 0.7
# One heat map for each of COCO's key points is likelier than so many classes.
KEY_POINTS = 17


def readings(observed: Observed) -> Iterator[Reading]:
    for output in observed.outputs:
        if len(output.shape) not in (3, 4) or not output.values.size:
            continue
        fitting = [axis for axis in (-3, -1) if _is_map(observed, output, axis)]
        axis = fitting[0] if len(fitting) == 1 else _narrower_end(output)
        if min(_sides(output, axis)) < MIN_SIDE:
            continue
        decoding = "best" if output.shape[axis] > 1 else "threshold"
        yield reading(
            _shows_mask(observed, output, axis) if fitting else None,
            name="segmentation",
            output=output.name,
            class_axis=axis,
            decoding="labels" if output.is_labels else decoding,
        )


def _narrower_end(output: Output) -> int:
    return -3 if output.shape[-3] <= output.shape[-1] else -1


def _sides(output: Output, axis: int) -> tuple[int, ...]:
    return output.shape[-2:] if axis == -3 else output.shape[-3:-1]


def _is_map(observed: Observed, output: Output, axis: int) -> bool:
    """Whether the other two axes have the image's proportions."""
    if not observed.image_shape:
        return False
    strides = [a / b for a, b in zip(observed.image_shape, _sides(output, axis), strict=False)]
    return (
        1 / SAME_STRIDE
        <= min(strides)
        <= max(strides)
        <= min(MAX_STRIDE, SAME_STRIDE * min(strides))
    )


def _shows_mask(observed: Observed, output: Output, axis: int) -> str | None:
    assert observed.image_shape
    classes, is_colour = output.shape[axis], observed.image_shape[2] > 1
    if output.is_named(DEPTH_WORDS) or classes > MAX_CLASSES:
        return None
    # A map of depths or of gains also lies between 0 and 1, but not at the ends.
    is_decided = (abs(output.values - 0.5) > 0.5 - DECIDED).mean() >= MOST_PIXELS
    # One, three or four channels of free values are more often a depth map or an image.
    is_logits = classes not in (1, 3, 4, KEY_POINTS) and (
        output.operator.startswith(("resize", "upsample")) or output.is_named(SCORE_WORDS)
    )
    return first_reason(
        (output.is_labels, "it gives a class for each pixel"),
        (output.is_distribution(axis), "each pixel's probabilities add up to 1"),
        (
            # A grey input may be a spectrogram, and then a mask is a gain for each frequency.
            output.is_named(SEGMENT_WORDS) or (is_colour and output.is_named(MASK_WORDS)),
            f'its output is named "{output.name}"',
        ),
        (
            classes == 1 and output.is_bounded and is_decided,
            "it gives one probability for each pixel",
        ),
        (is_logits, f"it gives {classes} scores for each pixel"),
    )
