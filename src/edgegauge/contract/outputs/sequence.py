"""An output with the classes' scores for each token or frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from edgegauge.contract.outputs.observed import (
    SCORE_WORDS,
    SIGMOIDS,
    Observed,
    Output,
    Reading,
    first_reason,
    reading,
)

NEEDS = "an output of [batch, positions, tokens]"
# The digits and a blank.
MIN_ALPHABET = 11
# A CTC model gives its blank for at least this fraction of the frames.
MIN_BLANK_FRACTION = 0.3
MAX_RIVAL = 0.25
# An image of a line of text is at least this many times as wide as it is high.
MIN_LINE_RATIO = 2


def readings(observed: Observed) -> Iterator[Reading]:
    for output in observed.outputs:
        facts: dict[str, Any] = {"name": "sequence", "output": output.name, "class_axis": -1}
        if output.is_labels:
            if len(output.wide_axes) == 1:
                yield reading(None, **facts, decoding="labels")
        elif _has_positions(observed, output):
            blank, separates = _blank(output)
            # One feature of an encoder may outweigh the others too, but seldom the first or last.
            is_at_end = blank in (0, output.shape[-1] - 1)
            is_ctc = _is_ctc(observed, output, is_at_end, separates)
            evidence = first_reason(
                (output.is_distribution(-1), "each position's probabilities add up to 1"),
                (
                    output.is_named(SCORE_WORDS) and output.operator not in SIGMOIDS,
                    f'its output is named "{output.name}"',
                ),
                (is_ctc and is_at_end, "a blank wins most frames"),
            )
            yield reading(
                evidence if len(output.shape) == 3 else None,
                **facts,
                decoding="ctc" if is_ctc else "best",
                blank=blank if is_ctc and separates else None,
            )


def _has_positions(observed: Observed, output: Output) -> bool:
    if len(output.shape) not in (2, 3) or output.shape[-1] < 2 or not output.values.size:
        return False
    is_one_token = len(output.shape) == 3 and bool(observed.token_counts)
    return is_one_token or output.arrays[0].size > output.shape[-1]


def _is_ctc(observed: Observed, output: Output, has_blank: bool, separates: bool) -> bool:
    if observed.token_counts:
        return False
    if output.shape[-1] < MIN_ALPHABET:
        # Few classes, of which one is frequent, may as well be speakers and silence.
        return separates and bool(observed.known.name or observed.data)
    image = observed.image_shape
    return separates or (image[1] >= MIN_LINE_RATIO * image[0] if image else has_blank)


def _blank(output: Output) -> tuple[int | None, bool]:
    """Return the class that wins many frames, and whether symbols follow it.

    The end mark of an attention decoder is as frequent, and nothing follows it.
    """
    classes = output.shape[-1]
    lines = [each.reshape(-1, classes).argmax(-1) for each in output.arrays]
    counts = np.bincount(np.concatenate(lines), minlength=classes)
    blank = int(counts.argmax())
    if counts[blank] < MIN_BLANK_FRACTION * counts.sum():
        return None, False
    # In a crowded line the space, which is the last class, may win more frames than the blank.
    if any(counts[end] > MAX_RIVAL * counts[blank] for end in {0, classes - 1} - {blank}):
        return blank, False
    resumes = sum(int(((ids[:-1] == blank) & (ids[1:] != blank)).sum()) for ids in lines)
    written = sum(bool((ids != blank).any()) for ids in lines)
    return blank, resumes > written
