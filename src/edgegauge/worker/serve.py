"""The Python worker's process: claims its pipes, imports one runtime, then answers requests."""

from __future__ import annotations

import os

from edgegauge.worker.protocol import HANDSHAKE, READ_BYTES, Frame, FrameReader, write_all


def main(adapter_path: str) -> None:
    # Runtimes print to descriptor 1, so the protocol moves off it before one is loaded.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    write_all(replies, HANDSHAKE)

    from edgegauge.worker.session import Session

    session = Session(adapter_path)
    write_all(replies, session.answer(Frame(op="hello")).encode())
    reader = FrameReader(expect_handshake=False)
    while data := os.read(requests, READ_BYTES):
        reader.feed(data)
        while request := reader.take():
            write_all(replies, session.answer(request).encode())
    os._exit(0)
