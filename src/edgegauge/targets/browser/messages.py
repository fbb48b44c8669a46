"""What a page may send. It is not trusted, so every field has a type and a bound."""

import math
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from edgegauge.worker.tensors import STRING, Sample, decode

MAX_HEADER_BYTES = 32 << 20
Word = Annotated[str, Meta(max_length=300, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]
Text = Annotated[str, Meta(max_length=16_000)]
Count = Annotated[int, Meta(ge=0, le=1 << 48)]
Cores = Annotated[int, Meta(ge=1, le=1024)]
DType = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "string",
]  # fmt: skip


class BadMessageError(Exception):
    pass


class Message(Struct, kw_only=True):
    # Tells apart the lives of the page.
    page: Word


class Description(Struct):
    user_agent: Annotated[str, Meta(max_length=1000, pattern=r"\A[ -~]*\Z")]
    model: Word | None
    cores: Cores
    adapter: Word | None
    timer_step_ns: Annotated[int, Meta(ge=1, le=10**9)]
    has_threads: bool


class Hello(Message, kw_only=True):
    browser: Description
    # "REQUEST WORKER", of the last turn that an earlier life of the page began.
    last_turn: Word | None
    hidden: bool


class State(Message, kw_only=True):
    hidden: bool
    # They may overtake each other.
    change: Count


class Watch(Message, kw_only=True):
    seen: int


class Stored(Struct):
    sample: Count
    name: Text
    dtype: DType
    shape: Annotated[list[Count], Meta(max_length=32)]
    offset: Count
    bytes: Count


class Placement(Struct):
    backend: Word
    precision: Literal["fp32", "fp16"] | None = None
    threads: Cores | None = None
    device: Word | None = None


class NodeCount(Struct):
    delegated: Count
    total: Count


class Reply(Struct):
    error: Literal["failed", "unsupported", "fallback", "declined", "lost"] | None = None
    reason: Text = ""
    stage: Literal["import", "load", "run"] | None = None
    log: Text = ""
    spoiled: bool = False
    times: list[Count] = []
    wall_ns: Count = 0
    placement: Placement | None = None
    nodes: NodeCount | None = None
    files: Annotated[list[Text], Meta(max_length=10_000)] = []
    tensors: list[Stored] = []
    output_bytes: Count | None = None
    turns: list["Reply"] = []


class Next(Message, kw_only=True):
    # Of the request that it answers.
    id: Count | None = None
    reply: Reply


AnyMessage = TypeVar("AnyMessage", bound=Message)


def encode(header: object, body: bytes = b"") -> bytes:
    text = msgspec.json.encode(header)
    return len(text).to_bytes(4, "little") + text + body


def parse(content: bytes, kind: type[AnyMessage]) -> tuple[AnyMessage, memoryview]:
    size, view = int.from_bytes(content[:4], "little"), memoryview(content)
    if size > MAX_HEADER_BYTES:
        raise BadMessageError("its header is too long")
    try:
        return msgspec.json.decode(view[4 : 4 + size], type=kind), view[4 + size :]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadMessageError(str(error)[:300]) from None


def times_of(reply: Reply, count: int) -> list[int]:
    if len(reply.times) != count or not all(reply.times):
        raise BadMessageError(f"it gave no {count} times")
    return reply.times


def outputs_of(reply: Reply, body: memoryview, names: list[str], calls: int) -> list[Sample]:
    """Return each call's outputs, which must be the model's own and fill the body exactly."""
    expected = [(call, name) for call in range(calls) for name in names]
    if [(each.sample, each.name) for each in reply.tensors] != expected:
        raise BadMessageError("it gave other outputs than the model has")
    samples: list[Sample] = [{} for _ in range(calls)]
    if sum(each.bytes for each in reply.tensors) != len(body):
        raise BadMessageError("its outputs are cut short")
    for each in reply.tensors:
        data = body[each.offset : each.offset + each.bytes]
        try:
            if each.dtype == STRING and 4 * math.prod(each.shape) > len(data):
                raise ValueError
            samples[each.sample][each.name] = decode(each.dtype, data).reshape(each.shape)
        except ValueError:
            raise BadMessageError("an output's bytes do not fit its shape") from None
    return samples
