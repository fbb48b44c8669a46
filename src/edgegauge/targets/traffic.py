"""Logs every command that is sent to a target, and what its workers print. See `--verbose`."""

import logging
import shlex
from collections.abc import Sequence

from edgegauge.worker.protocol import Frame

LOGGER = logging.getLogger("edgegauge.targets")
# Lists with an item for each turn, and the like.
MAX_FIELDS = 24
MAX_OUTPUT_BYTES = 16384


def log_command(target: str, argv: Sequence[str]) -> None:
    LOGGER.debug("%s $ %s", target, shlex.join(argv))


def log_output(source: str, text: str) -> None:
    for line in filter(str.strip, text.splitlines()):
        LOGGER.debug("%s | %s", source, line)


def log_request(target: str, request: Frame) -> None:
    if not LOGGER.isEnabledFor(logging.DEBUG):
        return
    if argv := request.get_list("arg"):
        variables = [f"{name}={value}" for name, value in request.get_group("env").items()]
        log_command(_source(target, request), [*variables, *argv])
    else:
        fields = [f"{key}={value}" for key, value in request.fields.items()]
        LOGGER.debug("%s > %s", target, " ".join(fields[:MAX_FIELDS]))


def log_reply(target: str, request: Frame, reply: Frame) -> None:
    if not LOGGER.isEnabledFor(logging.DEBUG):
        return
    source = _source(target, request)
    # Other output is data, such as a phone's properties with its serial number.
    if request.flag("terminal"):
        log_output(source, reply.body[-MAX_OUTPUT_BYTES:].decode("utf-8", "replace"))
    for key, value in reply.fields.items():
        if key.rpartition(".")[2] == "log":
            log_output(source, value)
    if reply.get("error") or reply.integer("status"):
        LOGGER.debug("%s ! %s", source, reply.get("reason"))


def _source(target: str, request: Frame) -> str:
    worker = request.get("worker")
    return f"{target} [{worker}]" if worker else target
