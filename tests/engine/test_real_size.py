"""Cost that depends on the input, a busy machine, the host's lock and progress, end to end."""

import fcntl
import itertools
import os
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import COMMAND, cli, quick

import edgegauge
from edgegauge.cli.progress import ProgressLine
from edgegauge.engine.tensors import checking
from edgegauge.envs import host_lock
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.targets.load import parse_busy_seconds
from edgegauge.targets.local import LocalTarget

SHAPE = [192, 192]


def branching_model(path, positive_layers, negative_layers):
    """The sign of the input's mean chooses how many layers run."""

    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE)

    def branch(name, layers):
        names, nodes = ["x", *(f"{name}{n}" for n in range(layers))], []
        for source, result in itertools.pairwise(names):
            nodes.append(helper.make_node("MatMul", [source, "w"], [f"{result}m"]))
            nodes.append(helper.make_node("Tanh", [f"{result}m"], [result]))
        return helper.make_graph(nodes, name, [], [value(names[-1])])

    routes = {
        "then_branch": branch("p", positive_layers),
        "else_branch": branch("n", negative_layers),
    }
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        helper.make_node("Greater", ["mean", "zero"], ["positive"]),
        helper.make_node("If", ["positive"], ["y"], **routes),
    ]
    weights = {"w": np.random.default_rng(0).normal(size=SHAPE) / 14, "zero": np.zeros(())}
    constants = [numpy_helper.from_array(v.astype("f"), name) for name, v in weights.items()]
    graph = helper.make_graph(nodes, "g", [value("x")], [value("y")], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.mark.parametrize("budget", [{"runs": 120}, {"until": "20%"}])
def test_the_gate_fails_a_model_that_is_quicker_on_most_inputs_and_slower_in_all(tmp_path, budget):
    old = branching_model(tmp_path / "old.onnx", 4, 4)
    new = branching_model(tmp_path / "new.onnx", 60, 1)
    (inputs := tmp_path / "inputs").mkdir()
    for number, mean in enumerate([-1, -1, 1, -1, -1]):
        values = np.random.default_rng(number).normal(mean, size=SHAPE)
        np.save(inputs / f"{number}.npy", values.astype("f"))
    record = edgegauge.run([old, new], "onnxruntime", inputs=inputs, fail_if_slower="3%", **budget)
    before, after = record.rows
    assert (after.gate.verdict, after.versus.estimator) == ("fail", "paired-rounds")
    assert after.latency_ms.time / before.latency_ms.time == pytest.approx(after.versus.ratio)
    assert np.argmax(after.latency_ms.by_input) == 2
    assert not any(model.notes for model in record.models)
    for row in record.rows:
        met = Counter(sample for generation in row.generations for sample in generation.inputs)
        assert len(met) == 5 and max(met.values()) - min(met.values()) <= 1
    for ours, theirs in zip(before.generations, after.generations, strict=True):
        inputs = dict(zip(ours.rounds, ours.inputs, strict=True))
        pairs = zip(theirs.rounds, theirs.inputs, strict=True)
        assert all(inputs.get(number, sample) == sample for number, sample in pairs)
    assert "depends on the input" in cli("report", record.path).stdout


def test_until_stops_at_its_target_and_says_when_the_cap_came_first(net):
    pair = ["litert", "litert"]
    record = edgegauge.run(net, pair, until="50%", time=200)
    versus = record.rows[1].versus
    assert versus.high <= 1.5 * versus.ratio and not record.models[0].notes
    assert 8 <= record.models[0].generations < 100
    capped = edgegauge.run(net, pair, until="0.0001%", time=1)
    assert any("--until 0.0001% was not reached" in note for note in capped.models[0].notes)


@pytest.fixture
def loads(monkeypatch):
    """The cores of every load of a worker."""
    found, load = [], ResidentWorker.load

    def noted(worker, setup, cores=()):
        found.append(list(cores))
        return load(worker, setup, cores)

    monkeypatch.setattr(ResidentWorker, "load", noted)
    return found


@pytest.mark.parametrize(
    ("flags", "memory", "spare_loads"),
    [({}, 0.25, 0), ({}, 1e-9, 2), ({"warmup": 0}, 0.25, 2), ({"one_at_a_time": True}, 0.25, 2)],
    ids=["kept", "no room", "fixed warm-up", "one at a time"],
)
def test_the_check_and_the_first_generation_share_a_worker(
    net, loads, monkeypatch, flags, memory, spare_loads
):
    monkeypatch.setattr(checking, "MAX_KEPT_MEMORY", memory)
    quick(net, "litert")  # Caches the reference.
    loads.clear()
    rows = edgegauge.run(net, ["litert"] * 2, time=0.5, **flags).rows
    assert len(loads) == sum(len(row.generations) for row in rows) + spare_loads
    first = [row.generations[0] for row in rows]
    assert first[0].cores == first[1].cores == loads[spare_loads] and len(first[0].cores) == 1
    assert all(each.load_ns and each.first_ns for each in first)


def test_a_worker_that_shares_its_core_is_reported_at_the_top(tmp_path):
    slow = branching_model(tmp_path / "slow.onnx", 400, 400)
    core = min(os.sched_getaffinity(0))
    spin = f"import os\nos.sched_setaffinity(0, [{core}])\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as hog:
        try:
            flags = ["-r", "onnxruntime", "--cpus", core, "--runs", 24]
            lines = cli("run", slow, *flags).stdout.splitlines()
        finally:
            hog.kill()
    top = lines[: next(n for n, line in enumerate(lines) if line.startswith("runtime"))]
    assert any("got only part of a core" in line for line in top), lines


def test_busy_time_counts_the_usable_cores_and_stolen_time_but_not_idling():
    stat = "cpu  9 9 9 9 9 9 9 9\ncpu0 100 10 20 9999 999 1 2 7 0 0\ncpu1 500 0 0 0 0 0 0 0 0 0\n"
    assert parse_busy_seconds(stat, [0]) == 1.4
    assert parse_busy_seconds("", [0]) is None


def test_the_lock_is_the_same_whatever_the_cache_and_temporary_folders(monkeypatch, tmp_path):
    monkeypatch.setattr(host_lock, "DEFAULT_FOLDER", str(tmp_path / "lock"))
    monkeypatch.delenv("EDGEGAUGE_LOCK_DIR")
    umask = os.umask(0o077)
    try:
        for name in "ab":
            monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / name))
            monkeypatch.setenv("TMPDIR", str(tmp_path / name))
            assert LocalTarget().reach().lock == str(tmp_path / "lock")
    finally:
        os.umask(umask)
    assert (tmp_path / "lock").stat().st_mode & 0o005 == 0o005, "other users can open it"


def test_another_process_with_its_own_cache_does_no_work_while_this_one_measures(net, tmp_path):
    others = []

    def progress(text, done):
        if text.endswith("timing") and not others:
            command = [*COMMAND, "run", "zoo:mobilenet_v1_0.25_96", "-r", "litert", "--runs", "1"]
            env = {**os.environ, "EDGEGAUGE_CACHE_DIR": str(tmp_path)}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            others.append(subprocess.Popen(command, env=env, text=True, **pipes))
            assert any(host_lock.WAITING in line for line in others[0].stderr)
            assert not list(tmp_path.glob("zoo/*"))

    quick(net, "litert", progress=progress)
    others[0].communicate(timeout=120)
    assert others[0].returncode == 0


def test_a_job_waits_for_heavy_work_to_end(net):
    descriptor, said = os.open(host_lock.lock_folder(), os.O_RDONLY), []
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    release = threading.Timer(60, fcntl.flock, [descriptor, fcntl.LOCK_UN])
    release.start()

    def progress(text, done):
        said.append(text)
        if text == host_lock.WAITING:
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    assert quick(net, "litert", progress=progress).succeeded and host_lock.WAITING in said
    release.cancel()
    os.close(descriptor)


def test_a_pipe_gets_the_time_left_now_and_then(capsys):
    now = [0.0]
    line = ProgressLine(is_live=False, clock=lambda: now[0])
    for step in range(1000):
        now[0] = step / 10
        line.show("timing", step / 1000)
    first, second, *rest = capsys.readouterr().err.splitlines()
    assert (first, second) == ("timing", "timing: 5%, about 1 min 35 s left")
    assert 15 <= len(rest) <= 20
