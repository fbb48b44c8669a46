"""Arm NN's profiler. PyArmNN and ExecuteNetwork print the same JSON."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.armnn import ArmNn

METHOD = "Arm NN's profiler. On GpuAcc its times are those of enqueueing."
START = re.compile(r'\{\s*"ArmNN"')
WORKLOAD = re.compile(r"(?:(.*)_)?(Ref|Neon|Cl)?([A-Za-z0-9]+?)(?:Workload)?_Execute_#\d+")
BACKENDS = {"Ref": "CpuRef", "Neon": "CpuAcc", "Cl": "GpuAcc"}
# The TFLite parser names a layer TYPE:SUBGRAPH:POSITION.
POSITION = re.compile(r"(?:^|-into-)[A-Za-z0-9]+:0:(\d+)$")


class ArmNnProfiler(ArmNn, Profiler):
    def prepare(self) -> None:
        super().prepare()
        self._profiler = self._runtime.GetProfiler(self._network_id)
        self._profiler.EnableProfiling(True)

    def end_trace(self) -> str:
        path = os.path.join(self.job.cache_folder, f"trace{os.getpid()}.json")
        with open(path, "w", encoding="utf-8") as file:
            file.write(self._profiler.as_json())
        return path


def read_trace(text: str) -> list[list[Event]]:
    """Whatever surrounds the JSON is skipped."""
    start = START.search(text)
    root = json.JSONDecoder().raw_decode(text, start.start())[0]["ArmNN"] if start else {}
    workloads = _member(_member(root, "inference_measurements_#"), "Execute_#")
    columns = [
        [_event(found, microseconds) for microseconds in _member(entry, "Wall clock time_#")["raw"]]
        for key, entry in workloads.items()
        if (found := WORKLOAD.fullmatch(key)) and found[3] != "Constant"
    ]
    return [list(call) for call in zip(*columns, strict=False)]


def _member(table: dict[str, Any], prefix: str) -> dict[str, Any]:
    return next((value for key, value in table.items() if key.startswith(prefix)), {})


def _event(found: re.Match[str], microseconds: float) -> Event:
    name, family, kind = found.groups()
    position = POSITION.search(name or "")
    return Event(
        kind,
        round(1000 * microseconds),
        BACKENDS.get(family),
        int(position[1]) if position else None,
        (name,) if name else (),
    )


PROFILER = ArmNnProfiler
