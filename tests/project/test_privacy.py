"""Nothing phones home. It runs in a network namespace, so that a failure sends nothing."""

import json
import re
import sys

from support import COMMAND, ROOT, need_runtime, need_tool, need_zig
from tflite_graphs import Net
from tracing import traced


def test_the_trace_sees_an_attempt(tmp_path):
    script = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    assert traced([sys.executable, "-c", script], tmp_path)[1]


def test_no_runtime_or_converter_connects_or_installs(net, onnx_net, tmp_path):
    runtimes = [
        "litert",
        "onnxruntime",
        "openvino",
        "mnn",
        "ncnn",
        "tflite-micro",
        "armnn",
        "paddle-lite",
        "onert",
    ]
    need_runtime(*runtimes)
    need_tool("pnnx", "tf2onnx", "onnx2tf")
    # The built-in converter lacks this operator, which leaves it to tf2onnx.
    unusual = tmp_path / "unusual.tflite"
    graph = Net()
    unusual.write_bytes(graph.content(graph.op("MATRIX_DIAG", graph.input(2, 5))))
    sources = [net, onnx_net, unusual]
    output, attempts, programs = traced(
        [*COMMAND, "run", *sources, "--runs=1", "--json=-"], tmp_path
    )

    ran = [row for row in json.loads(output)["rows"] if row["status"] == "ok"]
    assert {row["runtime"] for row in ran} >= set(runtimes)
    converters = {step.split()[0] for row in ran for step in row["route"]}
    assert converters >= {"tflite-to-onnx", "mnnconvert", "pnnx", "tf2onnx", "onnx2tf", "x2paddle"}
    assert attempts == []
    assert [line for line in programs if re.search(r'\bpip3?\b|/uv"', line)] == []
    written = [str(path.relative_to(tmp_path)) for path in (tmp_path / "home").rglob("*")]
    assert [
        name for name in written if re.search("(?i)telemetry|intel|microsoft|deviceid", name)
    ] == []


def test_the_native_worker_connects_nowhere(net, tmp_path):
    need_zig()
    candidates = ["-r", "litert,worker=native", "-r", "onnxruntime,worker=native"]
    command = [*COMMAND, "run", net, *candidates, "--runs=1", "--json=-"]
    output, attempts, _ = traced(command, tmp_path)
    assert [row["status"] for row in json.loads(output)["rows"]] == ["ok", "ok"]
    assert attempts == []


def test_doctor_with_its_gpu_plug_ins_connects_nowhere(tmp_path):
    output, attempts, _ = traced([*COMMAND, "doctor"], tmp_path)
    assert b"xnnpack" in output and attempts == []


A_LABS_DAY = """
import fcntl, pathlib, socket, struct, sys
from rigs.lab import RunningLab

SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
lab = RunningLab(pathlib.Path(sys.argv[1]), f"{sys.argv[1]}/lab.sqlite")
try:
    lab.serve("--target", "local")
    print(lab.client("user", "member").run(sys.argv[2], "onnxruntime", runs=1).succeeded)
finally:
    lab.stop()
"""


def test_a_lab_talks_only_to_itself(net, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "tests")
    output, attempts, _ = traced([sys.executable, "-c", A_LABS_DAY, tmp_path, net], tmp_path)
    assert output == b"True\n" and attempts
    assert [line for line in attempts if '"127.0.0.1"' not in line or "htons(53)" in line] == []
