"""Turns the controller's frames into a page's requests, and its checked replies into frames."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from edgegauge import limits
from edgegauge.targets.browser.messages import (
    BadMessageError,
    NodeCount,
    Reply,
    outputs_of,
    times_of,
)
from edgegauge.targets.browser.target import FOLDER
from edgegauge.targets.browser.workers import Request, Workers
from edgegauge.worker.protocol import Frame
from edgegauge.worker.tensors import pack_samples, pack_series, unpack_samples

NUMBERS = ("sample", "calls", "steps", "frames", "period_ns")
PACKAGES = "packages/"


def address_of(path: str) -> str:
    return quote(path.removeprefix(f"{FOLDER}/"), errors="surrogateescape")


class Translator:
    def __init__(
        self, workers: Workers, files: Mapping[str, Path], gzipped: Mapping[str, int]
    ) -> None:
        """`files` go by their addresses, and `gzipped` has the size of each package's file."""
        self._workers, self._files, self._gzipped = workers, files, gzipped
        self._outputs: dict[str, list[str]] = {}
        # Counting loads a model twice, so it is done once for each job.
        self._counts: dict[str, NodeCount | None] = {}

    def start(self, frame: Frame) -> Frame:
        self._workers.start(frame["worker"], address_of(frame.get_list("arg")[0]))
        return Frame()

    def stop(self, frame: Frame) -> Frame:
        self._workers.stop(frame.get_list("worker"))
        return Frame()

    def ask(self, frame: Frame) -> Frame:
        if frame["op"] == "copies":
            # They are a part of every timed call.
            return Frame(bytes(8 * int(frame["calls"])))
        request = self._request(frame)
        reply, body = self._workers.ask(frame["worker"], request)
        return _failure(reply) if reply.error else self._frame(request.order, reply, body)

    def play(self, frame: Frame) -> Frame:
        turns: list[dict[str, Any]] = [
            {"worker": name, "sample": int(sample), "calls": int(calls), "deadline": float(seconds)}
            for name, sample, calls, seconds in map(str.split, frame.get_list("turn"))
        ]
        answer, times, outcomes, failed = Frame(), [], [], set()
        try:
            replies = self._workers.play(turns)
        except BadMessageError as error:
            replies = [broke_protocol(error)] * len(turns)
        for turn, reply in zip(turns, replies, strict=True):
            try:
                own = (
                    []
                    if reply.error or turn["worker"] in failed
                    else times_of(reply, turn["calls"])
                )
            except BadMessageError as error:
                own, reply = [], broke_protocol(error)
            if reply.error and turn["worker"] not in failed:
                failed.add(turn["worker"])
                answer.put_group(f"failure.{turn['worker']}", _failure(reply).fields)
            times += own
            # A page cannot read its processor time.
            outcomes.append(f"{len(own)} {reply.wall_ns} 0")
        answer.body = _as_bytes(times)
        return answer.put_list("outcome", outcomes)

    def _request(self, frame: Frame) -> Request:
        op, most = frame["op"], frame.integer("max_bytes") or limits.OUTPUT_BYTES
        order: dict[str, Any] = {key: frame.integer(key) for key in NUMBERS}
        order |= {"command": "ask", "op": op, "worker": frame["worker"], "max_bytes": most}
        order |= {"deadline": float(frame["deadline"]), "reset": frame.flag("reset")}
        order["file"] = address_of(path) if (path := frame.get("file")) else None
        if op == "load":
            order["job"] = job = self._job(frame)
            order["counts_nodes"] = json.dumps(job) not in self._counts
            self._outputs[frame["worker"]] = job["outputs"]
        elif op == "calls":
            order["tensors"] = [*map(_recorded_tensor, frame.body.decode().split("\0")[:-1])]
            return Request(order)
        elif op == "batch":
            (stacks,), order["count"] = unpack_samples(frame), int(frame["count"])
            samples = [{n: v[i, ...] for n, v in stacks.items()} for i in range(order["count"])]
            frame = pack_samples(Frame(), samples)
        order["tensors"] = [*_tensors(frame.get_list("tensor"))]
        return Request(order, frame.body, most if op in ("infer", "outputs", "batch") else 0)

    def _job(self, frame: Frame) -> dict[str, Any]:
        model = frame["model"].removeprefix(f"{FOLDER}/")
        folder = model.rpartition("/")[0] + "/"
        beside = (name for name in self._files if name.startswith(folder) and name != model)
        return {
            "backend": frame["backend"],
            "threads": frame.integer("threads"),
            "options": frame.get_group("option"),
            "model": address_of(model),
            "companions": [(name.removeprefix(folder), address_of(name)) for name in beside],
            "outputs": frame.get_list("output"),
            "aliases": json.loads(frame.get("aliases") or "[]"),
        }

    def _frame(self, order: Mapping[str, Any], reply: Reply, body: memoryview) -> Frame:
        names = self._outputs.get(order["worker"], [])
        match order["op"]:
            case "load":
                return self._loaded(order["job"], reply)
            case "first":
                return Frame(first_ns=times_of(reply, 1)[0] if reply.times else None)
            case "infer" | "outputs" if reply.output_bytes:
                return Frame(error="unsupported", reason="", output_bytes=reply.output_bytes)
            case "infer" | "outputs":
                return pack_samples(Frame(), outputs_of(reply, body, names, 1))
            case "batch":
                outputs = outputs_of(reply, body, names, order["count"])
                return pack_series(zip(times_of(reply, order["count"]), outputs, strict=True))
            case "turn":
                return Frame(_as_bytes(times_of(reply, order["calls"])))
            case "paced":
                frames = reply.times[::3]
                if (
                    not frames
                    or len(reply.times) % 3
                    or max(len(frames) - 1, *frames) >= order["frames"]
                ):
                    raise BadMessageError("it gave the times of other frames")
                return Frame(_as_bytes(reply.times))
        return Frame()

    def _loaded(self, job: Mapping[str, Any], reply: Reply) -> Frame:
        placement = reply.placement
        if not placement or placement.backend != job["backend"]:
            raise BadMessageError("it did not say that the backend runs")
        nodes = self._counts.setdefault(json.dumps(job), reply.nodes)
        if nodes and not nodes.delegated and placement.device:
            reason = (
                f"WebGPU takes none of the {nodes.total} nodes, so they would all run on the CPU"
            )
            return Frame(error="declined", reason=reason)
        return Frame(
            load_ns=times_of(reply, 1)[0],
            backend=placement.backend,
            precision=placement.precision,
            threads=placement.threads,
            device=placement.device,
            delegated=nodes and nodes.delegated,
            total=nodes and nodes.total,
            download_bytes=sum(map(self._download_bytes, {*map(unquote, reply.files)})),
        )

    def _download_bytes(self, name: str) -> int:
        """Servers compress a runtime's files, and weights hardly shrink."""
        if name not in self._files:
            raise BadMessageError("it named a file that was not served")
        return self._gzipped.get(name.removeprefix(PACKAGES)) or self._files[name].stat().st_size


def broke_protocol(error: BadMessageError) -> Reply:
    return Reply("lost", f"sent a message that cannot be right ({error})")


def _failure(reply: Reply) -> Frame:
    return Frame(error=reply.error, reason=reply.reason, stage=reply.stage, log=reply.log)


def _as_bytes(times: list[int]) -> bytes:
    return np.array(times, "<i8").tobytes()


def _described(sample: str, dtype: str, shape: str, size: str, name: str) -> dict[str, Any]:
    sizes = json.loads(shape)
    return {"sample": int(sample), "dtype": dtype, "shape": sizes, "bytes": int(size), "name": name}


def _tensors(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    offset = 0
    for line in lines:
        yield (tensor := _described(*line.split(" ", 4)) | {"offset": offset})
        offset += tensor["bytes"]


def _recorded_tensor(line: str) -> dict[str, Any]:
    offset, *rest = line.split(" ", 5)
    return _described(*rest) | {"offset": int(offset)}
