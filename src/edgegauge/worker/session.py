"""A worker's answers to requests. It obeys, and decides nothing."""

from __future__ import annotations

import importlib
import json
import os
import time

import numpy as np

from edgegauge.worker import cpu, loop, memory
from edgegauge.worker.adapter import (
    Adapter,
    DeclinedError,
    FallbackError,
    Job,
    UnsupportedError,
    load_declaration,
)
from edgegauge.worker.profiler import Profiler
from edgegauge.worker.protocol import Frame
from edgegauge.worker.replay import CallFile, WholeCalls
from edgegauge.worker.tensors import Sample, pack_samples, pack_series, unpack_samples


class Session:
    _adapter: Adapter

    def __init__(self, adapter_path: str) -> None:
        self._runtime = load_declaration(adapter_path)
        self._samples: list[Sample] = []
        self._calls: CallFile | None = None
        self._stage = ""

    def answer(self, request: Frame) -> Frame:
        handlers = {
            "hello": self._hello,
            "inputs": self._inputs,
            "calls": self._open_calls,
            "load": self._load,
            "first": self._first,
            "infer": self._infer,
            "batch": self._batch,
            "turn": self._turn,
            "copies": self._copies,
            "paced": self._paced,
            "outputs": self._outputs,
            "profile": self._profile,
            **dict.fromkeys(("tokenize", "probe", "score"), self._language),
        }
        self._stage = "run"
        try:
            return handlers[request["op"]](request)
        except DeclinedError as error:
            return Frame(error="declined", reason=str(error))
        except FallbackError as error:
            return Frame(error="fallback", reason=str(error))
        except UnsupportedError as error:
            return Frame(error="unsupported", reason=str(error))
        except MemoryError:
            return Frame(error="failed", reason="there is not enough memory; use a smaller --shape")
        except Exception as error:
            reason = str(error) or type(error).__name__
            return Frame(error="failed", stage=self._stage, reason=reason)

    def _hello(self, request: Frame) -> Frame:
        self._stage = "import"
        os.environ.update(self._runtime.environment)
        reply = Frame(version=self._runtime.import_runtime())
        return reply.put_list("backend", self._runtime.built_backends())

    def _inputs(self, request: Frame) -> Frame:
        if path := request.get("file"):
            with open(path, "rb") as file:
                request.body = file.read()
        self._samples, self._calls = unpack_samples(request), None
        return Frame()

    def _open_calls(self, request: Frame) -> Frame:
        self._calls = CallFile(request["file"], request.body)
        return Frame()

    def _load(self, request: Frame) -> Frame:
        batch_axes = (line.split(" ", 1) for line in request.get_list("batch_axis"))
        job = Job(
            model=request["model"],
            backend=request["backend"],
            threads=request.integer("threads"),
            options=request.get_group("option"),
            inputs=self._samples[0],
            outputs=request.get_list("output"),
            cache_folder=request["cache_folder"],
            batch_axes={name: int(axis) for axis, name in batch_axes},
            open_axes=json.loads(axes) if (axes := request.get("open_axes")) else None,
        )
        cpu.confine([int(core) for core in request.get_list("core")])
        idle_bytes = memory.start_watching()
        self._stage = "load"
        make = self._runtime.adapter
        if request.flag("profile"):
            make = importlib.import_module(self._runtime.profiler or "").PROFILER
        assert make
        adapter = make(job)
        if request.flag("whole_calls"):
            adapter = WholeCalls(adapter)
        self._adapter = adapter
        load_ns = loop.time_once(adapter.load)
        prepare_ns = loop.time_once(adapter.prepare)
        placement = adapter.placement()._asdict()
        options = dict(placement.pop("options"))
        reply = Frame(load_ns=load_ns, prepare_ns=prepare_ns, idle_bytes=idle_bytes, **placement)
        reply["reloads"] = isinstance(adapter, WholeCalls) and adapter.reloads
        return reply.put_group("option", options)

    def _first(self, request: Frame) -> Frame:
        busy = time.process_time_ns()
        # A replay times its first call with the others.
        first_ns = None if self._calls else loop.time_calls(self._adapter, self._samples[0], 1)[0]
        busy = time.process_time_ns() - busy
        reply = Frame(first_ns=first_ns, cpu_ns=busy, peak_bytes=memory.peak_bytes())
        return reply.put_list("core", cpu.allowed_cores(os.getpid()))

    def _infer(self, request: Frame) -> Frame:
        if request.flag("reset"):
            self._adapter.reset()
        steps, busy = int(request["steps"]), time.process_time_ns()
        for _ in range(steps):
            self._adapter.set_inputs(self._samples[int(request["sample"])])
            self._adapter.invoke()
        busy = time.process_time_ns() - busy
        reply = self._outputs(request)
        reply["cpu_ns"] = busy // max(steps, 1)
        return reply

    def _batch(self, request: Frame) -> Frame:
        (stacks,) = unpack_samples(request)
        first = {name: stack[0, ...] for name, stack in stacks.items()}
        known = self._adapter.job.inputs
        if any(values.shape != known[name].shape for name, values in first.items()):
            self._adapter.resize(first)
        samples = (
            {name: stack[index, ...] for name, stack in stacks.items()}
            for index in range(int(request["count"]))
        )
        return pack_series(loop.time_each(self._adapter, samples, reset=request.flag("reset")))

    def _turn(self, request: Frame) -> Frame:
        index, calls = int(request["sample"]), int(request["calls"])
        wall, busy = time.perf_counter_ns(), time.process_time_ns()
        if self._calls:
            samples = map(self._calls.read, range(index, index + calls))
            times = [loop.time_calls(self._adapter, each, 1)[0] for each in samples]
        else:
            times = loop.time_calls(self._adapter, self._samples[index], calls)
        busy, wall = time.process_time_ns() - busy, time.perf_counter_ns() - wall
        return Frame(np.array(times, "<i8").tobytes(), wall_ns=wall, cpu_ns=busy)

    def _copies(self, request: Frame) -> Frame:
        sample, calls = self._samples[int(request["sample"])], int(request["calls"])
        return Frame(np.array(loop.time_copies(self._adapter, sample, calls), "<i8").tobytes())

    def _paced(self, request: Frame) -> Frame:
        frames, period_ns = int(request["frames"]), int(request["period_ns"])
        calls = loop.time_paced(self._adapter, self._samples, frames, period_ns)
        return Frame(np.array(calls, "<i8").tobytes())

    def _outputs(self, request: Frame) -> Frame:
        outputs = self._adapter.read_outputs()
        size, limit = sum(v.nbytes for v in outputs.values()), request.integer("max_bytes")
        if limit is not None and size > limit:
            return Frame(error="unsupported", reason="its outputs are too large", output_bytes=size)
        return pack_samples(Frame(), [outputs])

    def _language(self, request: Frame) -> Frame:
        from edgegauge.worker.llm import requests

        return requests.answer(self._adapter, request)

    def _profile(self, request: Frame) -> Frame:
        """Calls come in pairs, since reading the events leaves the caches cold for the next."""
        profiler, sample = self._adapter, self._samples[int(request["sample"])]
        assert isinstance(profiler, Profiler)
        times, lines = [], []
        for _ in range(int(request["calls"])):
            times.append(loop.time_calls(profiler, sample, 2)[1])
            lines.append(json.dumps(profiler.last_events()) + "\n")
        return Frame("".join(lines).encode(), trace=profiler.end_trace()).put_list("ns", times)
