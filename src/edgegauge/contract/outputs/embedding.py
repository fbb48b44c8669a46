"""An output that is a vector of features, or one for each position."""

from collections.abc import Iterator

import numpy as np

from edgegauge.contract.outputs.classification import IMAGENET_CLASSES
from edgegauge.contract.outputs.observed import (
    Observed,
    Output,
    Reading,
    first_reason,
    has_word,
    reading,
)

NEEDS = "an output of [batch, features] or [batch, positions, features]"
WORDS = {"embedding", "embeddings", "embeds", "embed", "embs", "hidden", "pooler", "pooled"}
NORMALIZING = ("layernormalization", "l2normalization", "lpnormalization")
# No classifier's scores come out of these, unless it has ImageNet's count, as SqueezeNet has.
BACKBONE_ENDS = ("batchnormalization", "globalaveragepool")
# A direction or a rotation is normalised too.
MAX_ROTATION_VALUES = 9
MIN_FEATURES, MIN_BACKBONE_FEATURES = 32, 128


def readings(observed: Observed) -> Iterator[Reading]:
    for output in observed.outputs:
        is_shaped = len(output.wide_axes) == 1 or (len(output.shape) == 3 and output.wide_axes)
        if is_shaped and not output.is_labels and output.values.size:
            yield reading(_shows_features(observed, output), name="embedding", output=output.name)


def _shows_features(observed: Observed, output: Output) -> str | None:
    is_vector, features = not output.wide_axes[1:], output.shape[output.wide_axes[-1]]
    if features < MIN_FEATURES and not is_vector:
        return None
    is_signed = features >= MIN_FEATURES and output.values.min() < 0
    lengths = [np.linalg.norm(each, axis=output.wide_axes[-1]) for each in output.arrays]
    is_unit = is_signed and all(np.allclose(each, 1, atol=1e-3) for each in lengths)
    is_backbone = features >= MIN_BACKBONE_FEATURES and features not in IMAGENET_CLASSES
    return first_reason(
        (output.is_named(WORDS), f'its output is named "{output.name}"'),
        (is_unit, "its vectors have a length of 1"),
        (
            output.operator in NORMALIZING and features > MAX_ROTATION_VALUES,
            "it ends in a normalisation",
        ),
        (
            is_vector and is_backbone and output.operator in BACKBONE_ENDS,
            f"it ends in {output.operator}, with no classifier after it",
        ),
        (is_signed and has_word(observed.title, WORDS), f'it is named "{observed.title}"'),
    )
