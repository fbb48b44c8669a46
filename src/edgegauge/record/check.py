"""What the output check found, as the record holds it."""

from typing import Literal

from msgspec import Struct

from edgegauge.formats.contract import TaskName


class Agreement(Struct, kw_only=True):
    """With the reference, in the terms of the model's task."""

    task: TaskName
    # audio: the signal-to-noise ratio in dB. embedding: the cosine. Others: the fraction that
    # agrees. Null where the inputs gave nothing to compare, e.g. no detection.
    value: float | None
    # Null where the inputs cannot decide it.
    agrees: bool | None
    # For a table's cell, e.g. "cosine 0.991".
    summary: str


class Check(Struct, frozen=True, kw_only=True):
    """The worst part's error, as a fraction of that part's own scale."""

    # "inexact": past the tolerance, with the same answer in the task's terms, or with a score
    # that is somewhat lower than a baseline's. Such a row is timed.
    verdict: Literal["ok", "inexact", "wrong", "unchecked"] = "unchecked"
    error: float | None = None
    tolerance: float | None = None
    output: str | None = None
    reference: str | None = None
    reason: str | None = None
    agreement: Agreement | None = None
    # The functions that the runtime approximates, where only they explain the error.
    approximates: list[str] = []


class OutputChange(Struct, kw_only=True):
    """In a gate: a row's outputs against its baseline's, on the same inputs."""

    # Null where they cannot be compared, or the inputs would hide a change.
    changed: bool | None
    error: float | None = None
    output: str | None = None
    agreement: Agreement | None = None
    reason: str | None = None

    @property
    def summary(self) -> str:
        """Of a change, e.g. "off by 0.98, detections 0/12"."""
        size = f"off by {self.error:.2g}" if self.error else "not comparable in value"
        return f"{size}, {self.agreement.summary}" if self.agreement else size
