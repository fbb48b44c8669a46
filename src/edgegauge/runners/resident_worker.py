"""A worker that speaks the protocol, Python or native, as the controller sees it."""

import importlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.formats.shapes import Shape
from edgegauge.record.schema import Applied
from edgegauge.runners.call_file import CallFile
from edgegauge.runners.failure import CandidateError, from_reply
from edgegauge.runners.sizes import OutputSizeError
from edgegauge.runners.worker import (
    SLOW_ADVICE,
    Loaded,
    Profiled,
    ProfiledCall,
    Stretch,
    Worker,
    cache_folder,
    pushed_options,
)
from edgegauge.runtimes.setup import Setup
from edgegauge.targets.connection import Connection
from edgegauge.worker.profiler import Event
from edgegauge.worker.protocol import Frame
from edgegauge.worker.tensors import Sample, pack_samples, unpack_samples, unpack_series

# Whatever `--timeout` says, a busy machine gets this long to import a runtime or take inputs.
MIN_START_SECONDS = 30.0
# Below this, sending inputs again costs less than asking whether they are there.
INLINE_BYTES = 4096


class PacedCalls(NamedTuple):
    frames: int
    # Those that were skipped, or not done when the next one was due.
    missed: int
    calls_ns: list[int]
    responses_ns: list[int]
    last_frame: int


class ResidentWorker(Worker):
    def __init__(
        self, connection: Connection, name: str, timeout: float, version: str | None = None
    ) -> None:
        """`version` is for a library that does not know its own."""
        super().__init__(connection, timeout)
        self.version = version
        self.name = name
        self.setup: Setup | None = None
        self._start_error: CandidateError | None = None
        # Those of the inputs. For others, the worker loads the model again.
        self._shapes: dict[str, Shape] = {}
        # The processor time of the first call and of each for outputs, where it is reported.
        self.cpu_times_ns: list[int] = []

    def greet(self, started: Frame) -> None:
        """Waits until the runtime is imported. A failure is kept for whoever uses the worker."""
        try:
            if started.get("error"):
                raise from_reply(started, "starting", None)
            seconds = max(self._timeout, MIN_START_SECONDS)
            hello = self._request(Frame(command="greet"), seconds, "starting")
            self.version = self.version or hello.get("version")
            self.backends = hello.get_list("backend")
        except CandidateError as error:
            self._start_error = error

    def set_samples(self, samples: Sequence[Sample]) -> None:
        if self._start_error:
            raise self._start_error
        frame = pack_samples(Frame(command="ask", op="inputs"), samples)
        if len(frame.body) > INLINE_BYTES and (path := self._connection.store.keep(frame.body)):
            frame["file"], frame.body = path, b""
        self._request(frame, max(self._timeout, MIN_START_SECONDS), "taking inputs")

    def set_calls(self, calls: CallFile) -> None:
        """Until the next `set_samples`, turns make these calls in order, and loading makes none."""
        path = self._connection.store.push(calls.path)
        frame = Frame(calls.index, command="ask", op="calls", file=path)
        self._request(frame, max(self._timeout, MIN_START_SECONDS), "taking inputs")

    def load(self, setup: Setup, cores: Sequence[int] = ()) -> Loaded:
        with setup.artifact.model.unchanged():
            return self._load(setup, cores)

    def _load(self, setup: Setup, cores: Sequence[int]) -> Loaded:
        self._shapes = setup.artifact.shapes
        self.setup, model, store = setup, setup.artifact.model, self._connection.store
        library = setup.runtime.library
        style = "prepared" if setup.profiling else setup.artifact.call_style
        frame = Frame(
            command="ask",
            op="load",
            model=store.push(model.path, model.companions),
            backend=setup.backend.name,
            threads=setup.threads,
            cache_folder=cache_folder(setup, store, self.version),
            profile=setup.profiling,
            whole_calls=style != "prepared",
            open_axes=json.dumps(model.facts.open_axes) if style == "any shape" else None,
        )
        frame.put_list("core", cores)
        if library and library.gpu and setup.backend.device == "gpu":
            frame["gpu_library"] = store.push(library.path_of(library.gpu))
        for option in setup.runtime.declared.options:
            if option.numbers and (choice := setup.options.get(option.name)):
                frame[f"number.{option.name}"] = option.numbers[option.choices.index(choice)]
        tensors = (*model.facts.inputs, *model.facts.outputs)
        frame.put_group("option", pushed_options(setup, store)).put_list(
            "output", (t.name for t in model.facts.outputs)
        )
        frame["aliases"] = json.dumps([(t.name, t.alias) for t in tensors if t.alias])
        frame.put_list(
            "batch_axis", (f"{t.batch_axis} {t.name}" for t in tensors if t.batch_axis is not None)
        )
        reply = self._request(frame, self._load_seconds, "loading")
        first = self._request(
            Frame(command="ask", op="first"), self._timeout, "making its first call"
        )
        self._note_cpu_time(first)
        idle, peak = reply.integer("idle_bytes"), first.integer("peak_bytes")
        self.memory_bytes = None if idle is None or peak is None else peak - idle
        self.resident_bytes, first_ns = peak or 0, first.integer("first_ns")
        notes = [f"not on {reply['backend']}: {rest}"] if (rest := reply.get("elsewhere")) else []
        if style == "any shape" and reply.flag("reloads"):
            notes.append(
                "it loads the model again for each change of shape, which its time includes"
            )
        times = int(reply["load_ns"]), reply.integer("prepare_ns"), first_ns
        allowed = [int(core) for core in first.get_list("core")]
        applied, compiled = _applied(setup, reply), reply.get("compiled")
        return Loaded(*times, first_ns or 0, applied, allowed, notes, compiled=compiled)

    def infer(self, sample: int, steps: int = 1, *, reset: bool = False) -> Sample:
        frame = Frame(command="ask", op="infer", sample=sample, steps=steps, reset=reset)
        seconds = steps * self._timeout + (self._load_seconds if reset else 0)
        return self._outputs(frame, seconds, "computing outputs")

    def infer_stacks(self, stacks: Sample, seconds: float, *, reset: bool) -> Iterator[Stretch]:
        count = len(next(iter(stacks.values())))
        frame = pack_samples(Frame(command="ask", op="batch", count=count, reset=reset), [stacks])
        shapes = {name: stack.shape[1:] for name, stack in stacks.items()}
        loads = reset or shapes != self._shapes
        deadline = self.deadline(seconds) + (self._load_seconds if loads else 0)
        self._shapes = shapes
        return unpack_series(self._request(frame, deadline, "computing outputs"), count)

    def last_outputs(self) -> Sample:
        return self._outputs(Frame(command="ask", op="outputs"), self._timeout, "reading outputs")

    def profile(self, sample: int, calls: int) -> Profiled:
        assert self.setup
        frame = Frame(command="ask", op="profile", sample=sample, calls=calls)
        reply = self._request(frame, self._load_seconds + 3 * calls * self._timeout, "profiling")
        profiler = importlib.import_module(self.setup.runtime.declared.profiler or "")
        events = [[Event(*each) for each in json.loads(line)] for line in reply.body.splitlines()]
        if path := reply.get("trace"):
            trace = (self._connection.store.pull(path) or b"").decode("utf-8", "replace")
            try:
                # The second call of each pair, as the worker timed them.
                events = profiler.read_trace(trace)[1 - 2 * calls :: 2]
            except (ValueError, LookupError) as error:
                raise CandidateError("failed", f"its trace cannot be read ({error})") from None
        if len(events) != calls:
            raise CandidateError("failed", f"its trace has {len(events)} of {calls} calls")
        times = map(int, reply.get_list("ns"))
        return Profiled(profiler.METHOD, list(map(ProfiledCall, times, events)))

    def time_calls(self, sample: int, calls: int, call_seconds: float) -> list[int]:
        return self._times(Frame(op="turn", sample=sample, calls=calls), calls * call_seconds)

    def time_copies(self, sample: int, calls: int, call_seconds: float) -> list[int]:
        return self._times(Frame(op="copies", sample=sample, calls=calls), calls * call_seconds)

    def time_paced(self, frames: int, rate: float, call_seconds: float) -> PacedCalls:
        period_ns = round(1e9 / rate)
        frame = Frame(op="paced", frames=frames, period_ns=period_ns)
        numbers = self._times(frame, frames / rate + call_seconds)
        calls, responses = numbers[1::3], numbers[2::3]
        in_time = sum(response <= period_ns for response in responses)
        return PacedCalls(frames, frames - in_time, calls, responses, numbers[-3])

    def ask(self, frame: Frame, calls: int, doing: str) -> Frame:
        """Any other request, which takes about as long as that many calls."""
        frame["command"] = "ask"
        return self._request(frame, calls * self._timeout, doing)

    def explain(self, reply: Frame, doing: str) -> CandidateError:
        if size := reply.integer("output_bytes"):
            return OutputSizeError(size, self.max_output_bytes)
        facts = self.setup.artifact.model.facts if self.setup else None
        error = from_reply(reply, doing, facts)
        if "hung:" in error.reason:
            error.reason += SLOW_ADVICE
        return error

    def _outputs(self, frame: Frame, seconds: float, doing: str) -> Sample:
        frame["max_bytes"] = self.max_output_bytes
        reply = self._request(frame, seconds, doing)
        self._note_cpu_time(reply)
        return unpack_samples(reply)[0]

    def _note_cpu_time(self, reply: Frame) -> None:
        if busy := reply.integer("cpu_ns"):
            self.cpu_times_ns.append(busy)
            self.min_cpu_ns = min(busy, self.min_cpu_ns or busy)

    def _times(self, frame: Frame, expected_seconds: float) -> list[int]:
        frame["command"] = "ask"
        reply = self._request(frame, self.deadline(expected_seconds), "being timed")
        times: list[int] = np.frombuffer(reply.body, "<i8").tolist()
        return times

    def _request(self, frame: Frame, seconds: float, doing: str) -> Frame:
        frame["worker"], frame["deadline"] = self.name, seconds
        reply = self._connection.request(frame, seconds)
        if reply.get("error"):
            raise self.explain(reply, doing)
        return reply


def _applied(setup: Setup, reply: Frame) -> Applied:
    pattern, device = setup.runtime.declared.device_in_log, reply.get("device")
    if not device and pattern and (found := re.search(pattern, reply.get("log") or "")):
        device = found[found.lastindex or 0]
    options = setup.options | reply.get_group("option")
    if "precision" in options and reply.get("precision"):
        options["precision"] = reply["precision"]
    return Applied(
        backend=reply["backend"],
        device=device,
        precision=reply.get("precision"),
        threads=reply.integer("threads"),
        threads_controlled=setup.backend.sets_threads,
        delegated_nodes=reply.integer("delegated"),
        total_nodes=reply.integer("total"),
        pieces=reply.integer("pieces"),
        download_bytes=reply.integer("download_bytes"),
        checked_only=reply.flag("checked_only"),
        options=options,
    )
