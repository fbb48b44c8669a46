"""The .ort format, as ONNX Runtime itself writes it."""

import contextlib
import os
import subprocess
import sys

import models
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_runtime, need_zig, only_row, quick

import edgegauge
from edgegauge import InputError
from edgegauge.formats.detect import detect
from edgegauge.formats.facts import Role
from edgegauge.formats.ort import ORT
from edgegauge.formats.reading import read_facts

OPERATIONS = models.FEATURES * 12 + models.CLASSES * models.FEATURES
BRANCH = """(int64[batch,tokens] ids, bool flag) => (float[batch,tokens,6] y) {
    y = If(flag) <
        then_branch = a () => (float[batch,tokens,6] found) { found = Gather(table, ids) },
        else_branch = b () => (float[batch,tokens,6] less) {
            rows = Gather(table, ids)
            less = Neg(rows)
        }
    >
}"""
MAPS = """(float[n,2] x) => (seq(map(string, float)) y) {
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["dog", "cat"]>(x)
}"""
WRITE = """
import onnxruntime as ort
for name, level in [("net", "EXTENDED"), ("net", "ALL"), ("branch", "ALL"), ("maps", "ALL")]:
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = f"{name}_{level.lower()}.ort"
    ort.InferenceSession(f"{name}.onnx", options, providers=["CPUExecutionProvider"])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_runtime("onnxruntime")
    folder = tmp_path_factory.mktemp("ort")
    models.classifier_onnx(folder / "net.onnx")
    table = np.random.default_rng(0).random((50, 6), "f")
    models.write_onnx(folder / "branch.onnx", BRANCH, {"table": table})
    models.write_onnx(folder / "maps.onnx", MAPS, domains=', "ai.onnx.ml" : 1')
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", WRITE], cwd=folder, env=environment, check=True)
    return folder


def facts_of(path):
    return read_facts(path.read_bytes(), detect(path))


def test_facts_are_those_of_its_source_with_fused_operators(folder):
    facts, source = facts_of(folder / "net_extended.ort"), facts_of(folder / "net.onnx")
    assert (facts.format, facts.inputs, facts.outputs) == ("ort", source.inputs, source.outputs)
    assert facts.operators == {"FusedConv": 1, "Flatten": 1, "Gemm": 1}
    assert (facts.parameters, facts.multiply_accumulates) == (source.parameters, OPERATIONS)
    listed = ORT.list_operators((folder / "net_extended.ort").read_bytes(), {})
    assert [operator.type for operator in listed] == ["FusedConv", "Flatten", "Gemm"]


def test_the_optimisers_own_operators_are_not_custom(folder):
    assert not facts_of(folder / "net_all.ort").special_operators


def test_roles_are_followed_into_branches(folder):
    ids, flag = facts_of(folder / "branch_all.ort").inputs
    assert (ids.describe(), ids.role) == ("int64[batch,tokens]", Role("index", limit=50))
    assert (flag.describe(), flag.role.kind) == ("bool[]", "flag")


def test_a_sequence_of_maps(folder):
    facts = facts_of(folder / "maps_all.ort")
    assert (facts.outputs[0].describe(), facts.labels) == ("float32[?,2]", ["cat", "dog"])


@pytest.mark.parametrize("name", ["net", "branch"])
def test_it_agrees_with_its_source(folder, name):
    row = only_row(folder / f"{name}_all.ort", "onnxruntime", reference=folder / f"{name}.onnx")
    assert (row.status, row.route, row.check.verdict) == ("ok", [], "ok")


def test_a_level_is_neither_applied_nor_a_second_opinion(folder):
    rows = quick(folder / "net_all.ort", ["onnxruntime", "onnxruntime,optimize=off"]).rows
    assert [row.check.verdict for row in rows] == ["unchecked"] * 2
    assert [row.applied.options["optimize"] for row in rows] == ["as-saved"] * 2


def test_the_native_worker_reads_it(folder):
    need_zig()
    candidate = "onnxruntime,worker=native,optimize=off"
    row = only_row(folder / "net_all.ort", candidate, reference=folder / "net.onnx")
    assert (row.check.verdict, row.applied.options["optimize"]) == ("ok", "as-saved")


def test_a_profile_has_the_files_operations(folder):
    (row,) = edgegauge.profile(folder / "net_extended.ort", "onnxruntime", time=1).rows
    assert sum(each.multiply_accumulates or 0 for each in row.profile.operators) == OPERATIONS


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_truncated_file(folder, share):
    content = (folder / "net_all.ort").read_bytes()
    with pytest.raises(InputError, match="truncated or damaged"):
        read_facts(content[: int(share * len(content))], ORT)


@settings(derandomize=True, database=None, deadline=None)
@given(st.data())
def test_any_damage_gives_facts_or_an_input_error(folder, data):
    content = bytearray((folder / "branch_all.ort").read_bytes())
    for place in data.draw(st.lists(st.integers(0, len(content) - 1), max_size=4)):
        content[place] = data.draw(st.integers(0, 255))
    with contextlib.suppress(InputError):
        assert read_facts(bytes(content), ORT).outputs
