"""Turns what a runtime raised and printed into one sentence that names the cause."""

import re

from edgegauge.convert.step import ConversionError
from edgegauge.formats.facts import Facts, SpecialOperator
from edgegauge.record.schema import Status
from edgegauge.worker.protocol import Frame

MAX_CAUSE = 300
KEPT_LOG = 4000
ERROR_LINE = re.compile(
    r"error|fail|exception|not support|unsupported|n't |cannot|can not|unable|invalid|not exists"
    r"|not implemented|no adapters|missing|too small|abort|assert|not found|no weight",
    re.IGNORECASE,
)
# Lines that look like errors and are not.
NOISE = re.compile(
    r"^(INFO|WARNING|Warning|[IW]\d{4}|Traceback|File \"|raise |assert |The device)"
    r"|^Don't has bizCode"
)
# Time stamps, source positions and status codes that come before the words.
CLUTTER = re.compile(
    r"\x1b\[[\d;]*m|^ERROR: |\[ONNXRuntimeError\] : \d+ : \w+ : |^[EF]\d{4} .*?\] "
    r"|^\[[\d:]+\] :?\d*:? ?|Exception from \S+\s*|Check '.*?' failed at \S+\s*"
    r"|\[\w+\.(cc|h):\d+\] |(?<!\S)/\S+\.(cc|h):\d+ "
    r"|Load model from .*? failed:|\S+/\S+\.cc:\d+ "
)
MISSING_OPERATOR = re.compile(
    r"unresolved custom op|didn't find op|not exists or registered|no translator found"
    r"|no conversion rule|not a registered|not (yet )?support|unsupported|not find an impl",
    re.IGNORECASE,
)
SPECIAL_ADVICE = {
    "flex": "a TensorFlow (Flex) operator, which needs the Flex delegate. Convert the model again "
    "with builtin operators only",
    "edgetpu": "a graph compiled for the Edge TPU. Pass the file from before that compiler, "
    "or, with the device, -r litert:external,library=PATH/libedgetpu.so.1",
    "ethos-u": "a graph compiled for an Ethos-U NPU. Pass the file from before Vela",
    "custom": "a custom operator that this runtime lacks. LiteRT and ONNX Runtime load one from "
    "a library, with ops=PATH",
}


class CandidateError(Exception):
    """Costs one row."""

    def __init__(self, status: Status, reason: str, log: str = "", stage: str = "") -> None:
        super().__init__(reason)
        self.status, self.reason, self.log = status, reason, log[-KEPT_LOG:]
        # "import", "load" or "run", where the runtime itself raised.
        self.stage = stage


class ModelDeclinedError(CandidateError):
    """The backend exists, and leaves the whole model to another."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__("fallback", reason, log)


def from_reply(reply: Frame, doing: str, facts: Facts | None) -> CandidateError:
    kind, message = reply["error"], reply["reason"]
    log, stage = reply.get("log") or "", reply.get("stage") or ""
    if kind == "declined":
        return ModelDeclinedError(message, log)
    if kind == "fallback":
        return CandidateError("fallback", message, log)
    if kind == "unsupported":
        return CandidateError("unsupported", message, log)
    if kind == "full":
        return CandidateError("failed", message)
    if kind == "lost":
        return CandidateError("failed", with_cause(f"the worker {message} while {doing}", log), log)
    if facts and (special := special_operator(facts, message + log)):
        return CandidateError("unsupported", special, f"{log}\n{message}")
    verb = {"import": "importing the runtime", "load": "loading"}.get(stage, "a call")
    cause = _shorten(_clean(message))
    reason = with_cause(f"{verb} failed: {cause}", log, already=cause)
    status: Status = "unsupported" if MISSING_OPERATOR.search(reason) else "failed"
    return CandidateError(status, reason, f"{log}\n{message}", stage)


def from_conversion(error: ConversionError, facts: Facts) -> CandidateError:
    if special := special_operator(facts, error.log):
        return CandidateError("unsupported", special, error.log)
    reason = with_cause(str(error), error.log, already=str(error))
    status: Status = "unsupported" if MISSING_OPERATOR.search(reason) else "failed"
    return CandidateError(status, reason, error.log)


def with_cause(what: str, log: str, already: str = "") -> str:
    """Adds the line of a log that says why. Runtimes print the cause first, then its echoes."""
    lines = [line.strip() for line in log.splitlines()]
    errors = [_clean(line) for line in lines if ERROR_LINE.search(line) and not NOISE.match(line)]
    if "Traceback (most recent call last)" in log:
        errors.reverse()
    cause = next((line for line in errors if line and line not in already), None)
    return f"{what.rstrip('.')} ({_shorten(cause).rstrip('.')})" if cause else what


def special_operator(facts: Facts, said: str) -> str | None:
    """If a failure is down to an operator that stock runtimes lack, which, and what to do."""

    def is_blamed(operator: SpecialOperator) -> bool:
        return (
            operator.kind != "custom"
            or operator.name.rpartition(":")[2] in said
            or "op code CUSTOM" in said
        )

    blamed = next(filter(is_blamed, facts.special_operators), None)
    return f"{blamed.name} is {SPECIAL_ADVICE[blamed.kind]}" if blamed else None


def _clean(text: str) -> str:
    return " ".join(" ".join(CLUTTER.sub("", line) for line in text.splitlines()).split())


def _shorten(text: str) -> str:
    return text if len(text) <= MAX_CAUSE else text[: MAX_CAUSE - 3] + "..."
