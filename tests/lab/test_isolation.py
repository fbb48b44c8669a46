"""The child process of a job: its limits, and what it cannot reach or tell."""

import io

import models
import numpy as np
import onnx
import pytest

from edgegauge.lab import child, files
from edgegauge.lab.database import Database
from edgegauge.lab.isolation import Isolation, Task

GIB = 2**30


@pytest.fixture
def perform(tmp_path):
    database = Database(str(tmp_path / "lab")).migrate()

    def run(kind, contents, seconds=120, memory=4 * GIB, **arguments):
        stored = {name: files.store(database, io.BytesIO(each)) for name, each in contents.items()}
        task = Task(kind, {"models": ["m"], "time": 0.01, **arguments}, stored)
        return Isolation("local", seconds, memory).perform(database, task)

    return run


def test_time_is_limited(perform, net):
    outcome = perform("run", {"m": net.read_bytes()}, seconds=1, time=100)
    assert outcome.fault == "job" and "limit of 1 s" in outcome.text


def test_memory_is_limited(perform, tmp_path):
    model = models.write_onnx(
        tmp_path / "m",
        "(float[1] x) => (float y) { wide = Expand(x, size) y = ReduceSum<keepdims=0>(wide) }",
        {"size": np.array([400_000_000])},
    )
    outcome = perform("run", {"m": model.read_bytes()}, memory=GIB, runtimes="onnxruntime")
    (row,) = outcome.record.rows
    assert row.status == "failed" and "alloc" in row.reason


def test_a_label_list_reaches_no_file_of_the_host(perform, net, pictures):
    listed = f"{pictures.folder / pictures.files[0]},1\n".encode()
    outcome = perform("eval", {"m": net.read_bytes(), "list.csv": listed}, data="list.csv")
    assert outcome.fault == "job" and not outcome.record


def test_weights_reach_no_file_of_the_host(perform, tmp_path):
    path = models.classifier_onnx(
        tmp_path / "m", save_as_external_data=True, location="w", size_threshold=0
    )
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in (each for each in tensor.external_data if each.key == "location"):
            entry.value = str(tmp_path / "w")
    outcome = perform("run", {"m": model.SerializeToString()}, runtimes="onnxruntime")
    assert outcome.fault == "job" and not outcome.record


def test_a_mac_gets_no_limit_on_data_which_it_would_refuse(monkeypatch):
    limited = []
    monkeypatch.setattr(child.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(child.resource, "setrlimit", lambda kind, limit: limited.append(kind))
    child.limit_sizes(4 << 30)
    assert limited == [child.resource.RLIMIT_FSIZE]
