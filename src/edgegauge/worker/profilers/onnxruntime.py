"""ONNX Runtime's profiler, which writes one trace of all calls."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes._onnxruntime_providers import SUFFIX
from edgegauge.worker.runtimes.onnxruntime import OnnxRuntime

METHOD = "ONNX Runtime's profiler, in whole microseconds, after its optimiser has fused nodes."
# The optimiser names a new node after the one, or the tensor, that it stands for.
RENAMING = re.compile(r"^fused |(_nchwc|_quant|_token_\d+|/MatMulAddFusion/?)+$")


class OnnxRuntimeProfiler(OnnxRuntime, Profiler):
    def _session_options(self) -> Any:
        settings = super()._session_options()
        settings.enable_profiling = True
        settings.profile_file_prefix = os.path.join(self.job.cache_folder, f"trace{os.getpid()}")
        return settings

    def end_trace(self) -> str:
        return str(self._session.end_profiling())


def read_trace(text: str) -> list[list[Event]]:
    """An entry is written when it ends, so those inside a loop or a branch precede their owner."""
    calls: list[list[Event]] = []
    nodes: list[dict[str, Any]] = []
    for entry in json.loads(text):
        if entry["name"] == "model_run":
            calls.append(list(map(_event, nodes)))
            nodes = []
        elif entry["cat"] == "Node" and entry["name"].endswith("_kernel_time"):
            while entry["args"]["op_name"] in ("If", "Loop", "Scan") and _starts_in(nodes, entry):
                nodes.pop()
            nodes.append(entry)
    return calls


def _starts_in(nodes: list[dict[str, Any]], owner: dict[str, Any]) -> bool:
    return bool(nodes) and nodes[-1]["ts"] >= owner["ts"]


def _event(entry: dict[str, Any]) -> Event:
    details, name = entry["args"], entry["name"].removesuffix("_kernel_time")
    inputs, outputs = (
        [shape for typed in details.get(f"{side}_type_shape", ()) for shape in typed.values()]
        for side in ("input", "output")
    )
    return Event(
        details["op_name"],
        1000 * entry["dur"],
        details["provider"].removesuffix(SUFFIX).lower(),
        names=(name, RENAMING.sub("", name)),
        inputs=inputs,
        outputs=outputs,
    )


PROFILER = OnnxRuntimeProfiler
