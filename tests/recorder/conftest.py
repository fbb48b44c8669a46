"""Runs small programs under `edgegauge capture`, and reads the folder by its documented format."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from models import write_onnx
from support import COMMAND

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def decoded(values, dtype, shape, offset, size):
    if offset is None:
        return None
    content = values[offset : offset + size]
    assert len(content) == size
    if dtype != "string":
        return np.frombuffer(content, dtype).reshape(shape).tolist()
    texts = []
    while content:
        end = 4 + int.from_bytes(content[:4], "little")
        texts.append(content[4:end].decode())
        content = content[end:]
    return np.array(texts, object).reshape(shape).tolist()


class Captured:
    """Each call has its session's line as "session", and its inputs by name as "values"."""

    def __init__(self, folder, finished=None):
        self.folder, self.finished = folder, finished
        self.header = json.loads((folder / "capture.json").read_text())
        self.sessions, self.calls, self.skipped = [], [], []
        for path in folder.glob("calls/*.jsonl"):
            values, sessions = path.with_suffix(".bin").read_bytes(), {}
            for line in map(json.loads, path.read_text().splitlines()):
                if line["kind"] == "session":
                    assert line["id"] not in sessions
                    assert (folder / "models" / line["model"]).is_file()
                    sessions[line["id"]] = line
                elif line["kind"] == "call":
                    assert line["ns"] > 0 and line["overhead_ns"] > 0
                    inputs = {name: decoded(values, *rest) for name, *rest in line["inputs"]}
                    session = sessions[line["session"]]
                    self.calls.append({**line, "session": session, "values": inputs})
                else:
                    self.skipped.append(line)
            self.sessions += sessions.values()
        self.calls.sort(key=lambda call: call["start_ns"])
        self.reasons = [line["reason"] for line in self.skipped]
        self.models = sorted(
            str(path.relative_to(folder / "models"))
            for path in folder.glob("models/**/*")
            if path.is_file()
        )

    def values(self, name="x"):
        return [call["values"][name] for call in self.calls]


class Programs:
    """Everything happens in the working folder, and the capture is `out`."""

    def write(self, *pieces):
        Path("app.py").write_text("\n".join(map(textwrap.dedent, pieces)))
        return [sys.executable, "app.py"]

    def capturing(self, command, *flags):
        return [*COMMAND, "capture", "--output", "out", *flags, "--", *command]

    def run(self, command, **options):
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    def read(self, finished=None, folder="out"):
        return Captured(Path(folder), finished)

    def capture(self, *pieces, flags=(), status=0):
        finished = self.run(self.capturing(self.write(*pieces), *flags))
        assert finished.returncode == status, finished.stderr
        return self.read(finished)

    def alone(self, *pieces):
        """For a program that captures a block by itself."""
        finished = self.run(self.write(*pieces))
        assert finished.returncode == 0, finished.stderr
        return self.read(finished)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    write_onnx(tmp_path / "double.onnx", "(float[N] x) => (float[N] y) { y = Add(x, x) }")
    yield Programs()
    assert "EDGEGAUGE_CAPTURE_DIR" not in os.environ


@pytest.fixture
def double():
    """The start of a program in which `call(1, 2)` runs a model on ONNX Runtime."""
    return """
        import os, sys
        import numpy as np, onnxruntime as ort
        session = ort.InferenceSession("double.onnx")
        def call(*values):
            return session.run(None, {"x": np.float32(values)})[0].tolist()
    """
