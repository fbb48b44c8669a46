"""Teacher forcing: a model's predictions for a text, against a reference's for the same text.

The logits of one text take hundreds of megabytes, so they are reduced where they are computed.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.tensors import Array, Sample

BLOCK_TOKENS = 128
# A reference stores -log p in 16 bits. The step adds 1e-8 to a divergence.
STEPS_PER_NAT = 2048


def log_softmax(logits: Array) -> Array:
    shifted = np.subtract(logits, logits.max(-1, keepdims=True), dtype=np.float32)
    total = np.exp(shifted).sum(-1, keepdims=True, dtype=np.float64)
    result: Array = shifted - np.log(total).astype(np.float32)
    return result


def divergence(expected: Array, found: Array) -> Array:
    """KL(expected || found) for each row of log-probabilities.

    The term `q - p` sums to 0 and makes each entry positive, so rounding cannot give a negative.
    """
    # A runtime may rule a token out with -inf.
    p, gap = np.exp(expected), np.maximum(expected, -1e4) - np.maximum(found, -1e4)
    result: Array = (p * gap + (np.exp(found) - p)).sum(-1, dtype=np.float64)
    return np.maximum(result, 0)


def in_blocks(decoder: Decoder, ids: list[int], passage: int) -> Iterator[tuple[int, Array]]:
    """Every position's logits, each block with its first position. Passages start afresh."""
    decoder.reset()
    size = BLOCK_TOKENS if len(decoder.feed_for_all(ids[:2])) == 2 else 1
    for start in range(0, len(ids), passage):
        decoder.reset()
        end = min(start + passage, len(ids))
        for first in range(start, end, size):
            yield first, decoder.feed_for_all(ids[first : min(first + size, end)])


def as_timed(decoder: Decoder, ids: list[int], prompt: int) -> Iterator[tuple[int, Array]]:
    """A prefill and then single steps, which use other kernels than a block does."""
    decoder.reset()
    yield prompt - 1, decoder.feed(ids[:prompt])[None]
    for position in range(prompt, len(ids)):
        yield position, decoder.feed([ids[position]])[None]


def score(
    blocks: Iterator[tuple[int, Array]], ids: Array, reference: str | None, save: str | None
) -> Sample:
    """For each position: the next token's loss, and the divergence and top-1 from the reference."""
    stored = np.load(reference, mmap_mode="r") if reference else None
    columns: dict[str, list[Array]] = {"loss": [], "kl": [], "same_top": []}
    saved = None
    for first, logits in blocks:
        end, width = first + len(logits), logits.shape[-1]
        if width <= ids.max() or (stored is not None and stored.shape[1] != width):
            return {"vocabulary": np.array(width)}
        ours = log_softmax(logits)
        columns["loss"].append(-ours[np.arange(len(ours)), ids[first + 1 : end + 1]])
        if stored is not None:
            theirs = log_softmax(stored[first:end] * np.float32(-1 / STEPS_PER_NAT))
            columns["kl"].append(divergence(theirs, ours))
            # By value, since the stored steps can tie.
            columns["same_top"].append(
                theirs[np.arange(len(ours)), ours.argmax(-1)] == theirs.max(-1)
            )
        if save:
            if saved is None:
                saved = np.lib.format.open_memmap(save, "w+", "<u2", (len(ids) - 1, width))
            saved[first:end] = np.rint(ours * -STEPS_PER_NAT).clip(0, 2**16 - 1)
    if saved is not None:
        saved.flush()
    return {name: np.concatenate(parts) for name, parts in columns.items() if parts}
