"""Compiling for a Snapdragon's NPU with ONNX Runtime, and what the compiler takes and refuses."""

from __future__ import annotations

import json
import mmap
import os
import platform
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgegauge.worker.adapter import DeclinedError, FallbackError, Job, Placement

# By number, since the compiler takes a name that it does not know for no chip at all.
CHIPS = {"SM8550": 43, "SM8650": 57, "SM8750": 69, "SM8850": 87, "QCS6490": 93}
INTEGERS_ONLY = ("QCS6490",)
EMULATED_ON = ("x86_64",)
COMPILED, HTP_LIBRARY = "compiled.onnx", "libQnnHtp.so"
# A part of the compiler's reason, and its meaning.
REASONS = {
    "are not supported by QNN EP": "QNN has no such operator",
    "Cannot get shape": "the NPU needs fixed sizes, and a dimension is open",
    "is configured to not take": "the CPU converts the model's inputs and outputs",
    "Failed to add": "the NPU refuses its types or settings",
}
MAX_KINDS = 6


class Compilation:
    """One model's way through the compiler. Raises FallbackError for an emulator with no chip."""

    def __init__(self, job: Job, plugin: Any) -> None:
        """`plugin` is the provider's module, or None where the build has the provider inside."""
        self._chip, self._plugin, self._model = job.options.get("chip"), plugin, job.model
        self._is_emulated = platform.machine() in EMULATED_ON
        # Without a chip the emulator keeps 32 bits, and hides what would overflow.
        if self._is_emulated and not self._chip:
            raise FallbackError(
                "there is no Snapdragon NPU here. To check the model on an emulator of one, add "
                f"chip= with one of {', '.join(CHIPS)}"
            )
        version = plugin.__version__ if plugin else "built-in"
        self._compiled = os.path.join(job.cache_folder, f"{version}-{COMPILED}")
        # Where the compiler writes its result, and why it refuses nodes.
        self._scratch = tempfile.TemporaryDirectory()

    def configure(self, session_options: Any, given: dict[str, str]) -> dict[str, str]:
        """Return the provider's settings. Only the first load saves the compiled model."""
        folder, ours = self._scratch.name, {}
        if not (os.path.exists(self._compiled) or _holds(self._model, b"EPContext")):
            path = os.path.join(folder, COMPILED)
            for key, value in {"enable": "1", "embed_mode": "1", "file_path": path}.items():
                session_options.add_session_config_entry(f"ep.context_{key}", value)
        if "backend_type" not in given:
            ours["backend_path"] = self._plugin.get_qnn_htp_path() if self._plugin else HTP_LIBRARY
        if self._plugin:
            ours |= {"enable_framework_op_trace": "1", "framework_op_trace_dir": folder}
        return ours | given

    def refusal_in(self, error: Exception) -> DeclinedError | None:
        """Loading fails where the NPU claims a node, and refuses it in its changed layout."""
        found = re.search(r"OpType:(\w+) with domain:com\.ms\.internal\.nhwc", str(error))
        return self._declined(f"the NPU refuses a {found[1]}") if found else None

    def placement(self, backend: str, session: Any, device: str | None) -> Placement:
        pieces, left = list[int](), list[tuple[str, str]]()
        for part in session.get_provider_graph_assignment_info():
            if part.ep_name == "CPUExecutionProvider":
                left += [(node.name, node.op_type) for node in part.get_nodes()]
            else:
                pieces.append(len(part.get_nodes()))
        with self._scratch as folder:
            why = _describe_refusals(left, folder)
            if os.path.exists(made := os.path.join(folder, COMPILED)):
                os.replace(shutil.move(made, f"{self._compiled}.{os.getpid()}"), self._compiled)
        if not pieces:
            raise self._declined(f"the NPU takes none of the {len(left)} nodes: {why}")
        return Placement(
            backend,
            None if self._chip in INTEGERS_ONLY else "fp16",
            delegated=sum(pieces),
            total=sum(pieces) + len(left),
            device=f"the emulator of {self._chip}'s NPU" if self._is_emulated else device,
            elsewhere=why and why + self._advice(),
            pieces=len(pieces),
            checked_only=self._is_emulated,
            compiled=self._compiled if os.path.exists(self._compiled) else None,
        )

    def _declined(self, reason: str) -> DeclinedError:
        return DeclinedError(reason + self._advice())

    def _advice(self) -> str:
        if self._chip not in INTEGERS_ONLY or _holds(self._model, b"uantizeLinear"):
            return ""
        return (
            f". {self._chip}'s NPU takes only quantised models: run `edgegauge quantize MODEL -r "
            f"onnxruntime:qnn,chip={self._chip} --calibration DATA`"
        )


def _holds(model: str, operator: bytes) -> bool:
    """Whether the file has that text, as it does for each operator's name."""
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(operator) >= 0


def _describe_refusals(nodes: Sequence[tuple[str, str]], trace_folder: str) -> str | None:
    """Say why each of the nodes, given by its name and its operator, is not on the NPU."""
    said = {
        (node["node_name"], node["op_type"]): node["reason"]
        for trace in Path(trace_folder).glob("*.json")
        for node in json.loads(trace.read_bytes()).get("unsupported_nodes") or ()
    }
    by_reason: dict[str, Counter[str]] = {}
    for name, operator in nodes:
        reason = _in_words(said.get((name, operator), ""))
        by_reason.setdefault(reason, Counter())[operator] += 1
    parts = [f"{_counted(operators)} ({reason})" for reason, operators in by_reason.items()]
    return "; ".join(parts[:MAX_KINDS] + ["and more"] * (len(parts) > MAX_KINDS)) or None


def _in_words(reason: str) -> str:
    known = (words for part, words in REASONS.items() if part in reason)
    return next(known, reason.strip().rstrip(".") or "the compiler gives no reason")


def _counted(operators: Counter[str]) -> str:
    named = [f"{count} {operator}" for operator, count in operators.most_common(MAX_KINDS)]
    return ", ".join(named + ["others"] * (len(operators) > MAX_KINDS))
