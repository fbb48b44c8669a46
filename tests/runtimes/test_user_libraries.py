"""Custom operators and external delegates, from libraries that the user names."""

import importlib.util
import subprocess
from pathlib import Path

import models
import numpy as np
import pytest
from support import FIXTURES, need_program, only_row


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "lib, negate.so"
    source = FIXTURES / "negate_delegate.c"
    subprocess.run([need_program("cc"), "-shared", "-fPIC", "-o", path, source], check=True)
    return path


def test_an_external_delegate_runs_its_operator_with_its_settings(library, net, tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "ADD", "Negate")
    x = np.arange(16, dtype="f")
    candidate = f"litert:external,library={library}"
    row = only_row(model, candidate, inputs=x, expect=-2 * x)
    assert (row.check.verdict, row.applied.delegated_nodes, row.applied.total_nodes) == ("ok", 1, 2)
    assert only_row(model, f"{candidate},settings=factor:3", inputs=x, expect=6 * x).status == "ok"
    assert only_row(net, candidate).status == "fallback"


def test_litert_calls_the_named_registration_function(library, net):
    assert "status 42" in only_row(net, f"litert,ops={library},register=RegisterNothing").reason
    assert "Absent" in only_row(net, f"litert,ops={library},register=Absent").reason


def test_onnx_runtime_loads_custom_operators_also_for_the_reference(tmp_path):
    spec = importlib.util.find_spec("onnxruntime_extensions") or pytest.skip("needs that package")
    (library,) = Path(spec.origin).parent.glob("_extensions_pydll*.so")
    graph = "(float[8] x) => (float[8] a, float[8] b) { a, b = ai.onnx.contrib.NegPos(x) }"
    model = models.write_onnx(tmp_path / "m.onnx", graph, domains=', "ai.onnx.contrib" : 1')
    assert "NegPos is a custom operator" in only_row(model, "onnxruntime").reason
    assert only_row(model, f"onnxruntime,ops={library}").check.verdict == "ok"
