"""What the controller asks only of a language model's worker. Each raises CandidateError."""

from collections.abc import Mapping

import numpy as np

from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.worker.protocol import Frame
from edgegauge.worker.tensors import Array, Sample, unpack_samples

# In timeouts. A runtime that gives only the last logits scores a text token by token.
SCORING_CALLS = 10


def tokenize(worker: ResidentWorker, text: str) -> Array:
    return np.frombuffer(
        worker.ask(Frame(text.encode(), op="tokenize"), 1, "tokenising").body, "<i4"
    )


def probe(worker: ResidentWorker, ids: Array) -> tuple[Array, int | None]:
    """The logits of a prefill and of one step after a reset, and the peak memory before them."""
    reply = worker.ask(Frame(ids.astype("<i4").tobytes(), op="probe"), 1, "computing logits")
    return unpack_samples(reply)[0]["logits"], reply.integer("peak_bytes")


def score(
    worker: ResidentWorker, ids: Array, references: Mapping[str, str], **how: int | str
) -> Sample:
    """`how` has `passage` or `prompt`, and maybe `save` and `save_from`. Paths are the target's."""
    frame = Frame(ids.astype("<i4").tobytes(), op="score", **how).put_group(
        "reference", {**references}
    )
    return unpack_samples(worker.ask(frame, SCORING_CALLS, "scoring the text"))[0]
