"""onert's tracing, which it writes into the working folder when its session closes."""

from __future__ import annotations

import json
import os
import shutil
import tempfile

from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.onert import Onert

METHOD = "onert's tracing, in whole microseconds."
MAIN_GRAPH = "0"


class OnertProfiler(Onert, Profiler):
    def load(self) -> None:
        os.environ["TRACING_MODE"] = "1"
        os.chdir(self.job.cache_folder)
        super().load()

    def end_trace(self) -> str:
        folder = tempfile.mkdtemp(dir=self.job.cache_folder)
        os.chdir(folder)
        os.environ["TRACING_MODE"] = "0"
        Onert.load(self)
        self.prepare()
        path = shutil.move("trace.chrome.json", f"{folder}.json")
        os.chdir(self.job.cache_folder)
        shutil.rmtree(folder)
        return path


def read_trace(text: str) -> list[list[Event]]:
    """Its end stays in a buffer until the process exits, so the last call may be cut off."""
    calls: list[list[Event]] = []
    events: list[Event] = []
    began: dict[str, int] = {}
    lines = (line.strip(" ,") for line in text.splitlines())
    for entry in (json.loads(line) for line in lines if line.endswith("} }")):
        if entry["args"].get("subgraph") != MAIN_GRAPH:
            continue
        position, _, kind = entry["name"].partition(" ")
        if not position.startswith("@"):
            calls += [events] if entry["ph"] == "E" else []
            events = []
        elif entry["ph"] == "B":
            began[position] = int(entry["ts"])
        else:
            backend = entry["tid"].rpartition(", ")[2]
            ns = 1000 * (int(entry["ts"]) - began[position])
            # "builtin" is its copying and control flow, which no backend is offered.
            offered = None if backend == "builtin" else backend
            events.append(Event(kind, ns, offered, int(position[1:])))
    return calls


PROFILER = OnertProfiler
