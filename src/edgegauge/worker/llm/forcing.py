"""Teacher forcing: a model's predictions for a text, against a reference's for the same text.

The logits of one text take hundreds of megabytes, so they are reduced where they are computed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.tensors import Array, Sample

SCORED_AT_ONCE = 128
# A reference stores -log p in 16 bits. The step adds 1e-8 to a divergence.
STEPS_PER_NAT = 2048
MAX_PADDING = 0.005


def is_same_vocabulary(size: int, other: int) -> bool:
    """Embeddings are padded to a round size, and a converter may cut those unused rows off."""
    return abs(size - other) <= MAX_PADDING * max(size, other)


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
    size = (decoder.block_tokens or passage) if len(decoder.feed_for_all(ids[:2])) == 2 else 1
    for start in range(0, len(ids), passage):
        decoder.reset()
        end = min(start + passage, len(ids))
        for first in range(start, end, size):
            logits = decoder.feed_for_all(ids[first : min(first + size, end)])
            for row in range(0, len(logits), SCORED_AT_ONCE):
                yield first + row, logits[row : row + SCORED_AT_ONCE]


def as_timed(decoder: Decoder, ids: list[int], prompt: int) -> Iterator[tuple[int, Array]]:
    """A prefill and then single steps, which use other kernels than a block does."""
    decoder.reset()
    yield prompt - 1, decoder.feed(ids[:prompt])[None]
    for position in range(prompt, len(ids)):
        yield position, decoder.feed([ids[position]])[None]


def score(blocks: Iterator[tuple[int, Array]], ids: Array, references: Mapping[str, str]) -> Sample:
    """For each position: the next token's `loss`, and for each reference `kl_` and `same_top_`.

    A reference with fewer rows than the text holds its last positions, if `ids` is the whole text.
    """
    stored = {name: np.load(path, mmap_mode="r") for name, path in references.items()}
    columns: dict[str, list[Array]] = defaultdict(list)
    for first, logits in blocks:
        end, width = first + len(logits), logits.shape[-1]
        widths = [width, *(each.shape[1] for each in stored.values())]
        if min(widths) <= ids.max() or not is_same_vocabulary(min(widths), max(widths)):
            return {"vocabulary": np.array(width)}
        ours, places = log_softmax(logits[:, : min(widths)]), np.arange(len(logits))
        columns["loss"].append(-ours[places, ids[first + 1 : end + 1]])
        for name, rows in stored.items():
            skipped = max(0, len(ids) - 1 - len(rows))
            if end > skipped:
                steps = rows[max(0, first - skipped) : end - skipped, : min(widths)]
                theirs = log_softmax(steps * np.float32(-1 / STEPS_PER_NAT))
                found = ours[-len(steps) :]
                columns[f"kl_{name}"].append(divergence(theirs, found))
                # By value, since the stored steps can tie.
                chosen = theirs[places[: len(steps)], found.argmax(-1)]
                columns[f"same_top_{name}"].append(chosen == theirs.max(-1))
    return {name: np.concatenate(parts) for name, parts in columns.items()}


def saving(
    blocks: Iterator[tuple[int, Array]], path: str, start: int, end: int
) -> Iterator[tuple[int, Array]]:
    """Passes the blocks on, and stores those positions as a reference."""
    rows = None
    for first, logits in blocks:
        if rows is None:
            rows = np.lib.format.open_memmap(path, "w+", "<u2", (end - start, logits.shape[-1]))
        if len(kept := logits[max(0, start - first) :]):
            place = max(0, first - start)
            steps = np.rint(log_softmax(kept) * -STEPS_PER_NAT)
            rows[place : place + len(kept)] = steps.clip(0, 2**16 - 1)
        yield first, logits
