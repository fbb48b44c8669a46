"""The requests that only a language model's worker answers."""

from __future__ import annotations

import numpy as np

from edgegauge.worker import memory
from edgegauge.worker.adapter import Adapter
from edgegauge.worker.llm import forcing
from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.protocol import Frame
from edgegauge.worker.tensors import pack_samples


def answer(decoder: Adapter, request: Frame) -> Frame:
    assert isinstance(decoder, Decoder)
    if request["op"] == "tokenize":
        return Frame(np.array(decoder.tokenize(bytes(request.body).decode()), "<i4").tobytes())
    ids = np.frombuffer(request.body, "<i4")
    if request["op"] == "probe":
        peak = memory.peak_bytes()
        logits = [row.copy() for _, row in forcing.as_timed(decoder, ids.tolist(), len(ids) - 1)]
        decoder.reset()
        return pack_samples(Frame(peak_bytes=peak), [{"logits": np.concatenate(logits)}])
    # The last token is only predicted.
    fed, prompt = ids[:-1].tolist(), request.integer("prompt")
    if prompt:
        blocks = forcing.as_timed(decoder, fed, prompt)
    else:
        blocks = forcing.in_blocks(decoder, fed, int(request["passage"]))
    if path := request.get("save"):
        blocks = forcing.saving(blocks, path, request.integer("save_from") or 0, len(fed))
    with np.errstate(all="ignore"):
        scores = forcing.score(blocks, ids, request.get_group("reference"))
    decoder.reset()
    return pack_samples(Frame(), [scores])
