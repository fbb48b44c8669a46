"""An output with one score for each class, or one probability for yes or no."""

from collections.abc import Iterator

from edgegauge.contract.outputs.observed import (
    SCORE_WORDS,
    SIGMOIDS,
    Observed,
    Output,
    Reading,
    first_reason,
    reading,
)
from edgegauge.formats.graph import plain_name

NEEDS = "an output with one score for each class"
IMAGENET_CLASSES = (1000, 1001, 21841, 21843)
# MNIST and CIFAR. On a larger image, ten values are as likely to be five landmarks.
SMALL_IMAGE_CLASSES, MAX_SMALL_SIDE = (10, 100), 32


def readings(observed: Observed) -> Iterator[Reading]:
    for output in observed.outputs:
        is_fixed = all(each.shape == output.shape for each in output.arrays)
        if output.wide_axes[1:] or not output.values.size or not is_fixed:
            continue
        axis = (output.wide_axes or [-1])[0]
        if output.is_labels:
            evidence = None if output.wide_axes else "it gives the number of one class"
            decoding = "labels"
        elif output.wide_axes:
            evidence, decoding = _shows_classes(observed, output, axis), "best"
            # Each of several sigmoids says yes or no by itself.
            decoding = "threshold" if output.operator in SIGMOIDS else decoding
        else:
            evidence, decoding = _shows_probability(observed, output), "threshold"
        yield reading(
            evidence, name="classification", output=output.name, class_axis=axis, decoding=decoding
        )


def _shows_classes(observed: Observed, output: Output, axis: int) -> str | None:
    count, image = output.shape[axis], observed.image_shape
    # These are a score for each position, or a language model's scores for its one position.
    if count in observed.token_counts or (observed.token_counts and len(output.shape) == 3):
        is_certain = len(output.shape) == 2 and output.is_distribution(axis)
        return "its probabilities add up to 1" if is_certain and not observed.outputs[1:] else None
    is_alone = not observed.outputs[1:]
    is_small = image and max(image[:2]) <= MAX_SMALL_SIDE and count in SMALL_IMAGE_CLASSES
    # A sigmoid alone shows nothing: it also ends the mask of a noise suppressor.
    return first_reason(
        (output.is_distribution(axis), "its probabilities add up to 1"),
        (count == len(observed.facts.labels), f"it has {count} class names and as many scores"),
        (output.is_named(SCORE_WORDS), f'its output is named "{output.name}"'),
        (
            is_alone and image and (is_small or count in IMAGENET_CLASSES),
            f"it gives {count} values for an image, as a well-known set has classes",
        ),
    )


def _shows_probability(observed: Observed, output: Output) -> str | None:
    has_sigmoid = any(plain_name(name) in SIGMOIDS for name in observed.facts.operators)
    is_probability = output.is_bounded and (has_sigmoid or output.is_named(SCORE_WORDS))
    return "it gives one probability" if is_probability else None
