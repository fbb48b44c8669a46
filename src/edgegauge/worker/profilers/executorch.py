"""ExecuTorch's ETDump. Field numbers are those of its etdump_schema_flatcc.fbs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence

from edgegauge.worker.flat_table import Table
from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes._executorch_file import PORTABLE, Call
from edgegauge.worker.runtimes.executorch import ExecuTorch

METHOD = "ExecuTorch's ETDump, with XNNPACK's own times in whole microseconds."
DUMP_RUNS, RUN_EVENTS = 1, 3
NAME, INSTRUCTION, DELEGATES_NAME, START, END = 0, 2, 4, 6, 7
# XNNPACK counts the kernels of each kind.
COUNTER = re.compile(r" #\d+$")


class ExecuTorchProfiler(ExecuTorch, Profiler):
    def load(self) -> None:
        self._program = self._native._load_program(self.job.model, enable_etdump=True)

    def end_trace(self) -> str:
        path = os.path.join(self.job.cache_folder, f"trace{os.getpid()}")
        self._program.write_etdump_result_to_file(path)
        with open(path, "rb") as file:
            calls = read_dump(file.read(), self._file.calls)
        with open(path, "w") as text:
            json.dump(calls, text)
        return path


def read_dump(data: bytes, calls: Sequence[Call]) -> list[list[Event]]:
    """An event is written when it ends, so a delegate's kernels come before the delegate."""
    by_instruction = {call.instruction: (node, call) for node, call in enumerate(calls)}
    found = []
    # The dump starts with its size.
    for run in Table(data, 4).tables(DUMP_RUNS):
        events: list[Event] = []
        kernels: list[Event] = []
        for entry in filter(None, (each.table(0) for each in run.tables(RUN_EVENTS))):
            name, ns = entry.text(NAME), entry.scalar(END, "Q") - entry.scalar(START, "Q")
            if kernel := entry.text(DELEGATES_NAME):
                kernels.append(Event(COUNTER.sub("", kernel), ns, part="kernel"))
            elif name in ("OPERATOR_CALL", "DELEGATE_CALL"):
                node, call = by_instruction[entry.scalar(INSTRUCTION, "i", -1)]
                if call.is_delegate:
                    events += [Event(call.name, ns, node=node, part="partition"), *kernels]
                else:
                    events.append(Event(call.operator, ns, PORTABLE, node))
                kernels = []
        found += [events] if events else []
    return found


def read_trace(text: str) -> list[list[Event]]:
    return [[Event(*each) for each in call] for call in json.loads(text)]


PROFILER = ExecuTorchProfiler
