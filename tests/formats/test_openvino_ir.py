"""OpenVINO's IR, as OpenVINO itself writes it."""

import codecs
import contextlib
import math
import os
import re
import shutil
import subprocess
import sys

import models
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need_program, need_runtime, only_row

import edgegauge
from edgegauge import InputError
from edgegauge.formats.detect import detect
from edgegauge.formats.facts import Piece, Role
from edgegauge.formats.openvino_ir import OPENVINO
from edgegauge.formats.reading import read_facts
from edgegauge.sources.resolve import resolve

WEIGHTS = models.FILTERS * 12 + models.CLASSES * models.FEATURES
OPERATIONS = models.FEATURES * 12 + models.CLASSES * models.FEATURES
TEXT = """(int64[n,m] ids, int64[n,m] attention_mask, int32[n] column)
  => (float[n,m,12] z, float[6,n] a, int64[n,m] best) {
    words = Gather(table, ids)
    mask = Cast<to = 1>(attention_mask)
    wide = Unsqueeze(mask, last)
    kept = Mul(words, wide)
    scores = Sigmoid(words)
    z = Concat<axis = 2>(kept, scores)
    a = Gather<axis = 1>(columns, column)
    best = ArgMax<axis = 2, keepdims = 0>(words)
}"""
WRITE = """
import sys
sys.modules["openvino.tools.ovc"] = None
import numpy as np, openvino as ov, openvino.opset13 as op

def save(name, results, parameters, sinks=()):
    results = [op.result(each) for each in results]
    ov.save_model(ov.Model(results, list(sinks), parameters), f"{name}.xml", False)

def parameter(name, shape):
    made = op.parameter(shape, np.float32, name=name)
    made.output(0).set_names({name})
    return made

for source, name, half in [("net", "net", False), ("net", "half", True), ("text", "text", False)]:
    ov.save_model(ov.Core().read_model(f"{source}.onnx"), f"{name}.xml", half)

x, low, high = parameter("x", [1, 8]), np.float32(-4), np.float32(4)
stored = op.constant(np.arange(-128, 128, dtype=np.int8).reshape(8, 32))
weights = op.multiply(op.convert(stored, np.float32), np.float32(0.01))
save("hybrid", [op.matmul(x, weights, False, False)], [x])
rounded = op.fake_quantize(x, low, high, low, high, 256)
save("int8", [op.matmul(rounded, weights, False, False)], [x])

total = op.add(x, op.read_value(op.constant(np.zeros((1, 8), np.float32)), "total"))
save("state", [total], [x], [op.assign(total, "total")])

a, b = op.parameter([2], np.float32, name="a"), op.parameter([2], np.float32, name="b")
difference, product = op.subtract(b, a, name="difference"), op.multiply(a, b, name="product")
model = ov.Model([difference, product], [b, a])
ov.serialize(model, "nameless.xml", "nameless.bin")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_runtime("openvino")
    folder, random = tmp_path_factory.mktemp("ir"), np.random.default_rng(0)
    models.classifier_onnx(folder / "net.onnx")
    tables = {"table": random.random((50, 6), "f"), "columns": random.random((6, 9), "f")}
    models.write_onnx(folder / "text.onnx", TEXT, {**tables, "last": [2]})
    environment = {**os.environ, "OPENVINO_TELEMETRY_OPTOUT": "1"}
    subprocess.run([sys.executable, "-c", WRITE], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    shutil.copy(folder / "net.bin", tmp_path)
    shutil.copy(folder / "net.xml", tmp_path)
    return tmp_path / "net.xml"


def facts_of(path):
    return read_facts(path.read_bytes(), detect(path))


@pytest.mark.parametrize("name", ["net", "half"])
def test_facts_are_the_same_with_weights_stored_in_fp16(folder, name):
    facts = facts_of(folder / f"{name}.xml")
    (picture,), (logits,) = facts.inputs, facts.outputs
    assert (picture.name, picture.describe()) == ("picture", "float32[1,3,24,24]")
    assert (picture.layout, logits.name, logits.describe()) == ("NCHW", "logits", "float32[1,10]")
    assert (facts.format, facts.arithmetic, facts.stateful) == ("openvino", "fp32", False)
    assert facts.operators["Convolution"] == facts.operators["MatMul"] == 1
    assert not {"Const", "Convert", "Parameter", "Result"} & set(facts.operators)
    assert WEIGHTS <= facts.parameters <= WEIGHTS + models.CLASSES + 2
    assert facts.multiply_accumulates == OPERATIONS
    assert facts.companions[0].least_bytes == (folder / f"{name}.bin").stat().st_size


def test_roles_and_origins_need_no_constant_from_the_bin(folder):
    facts = facts_of(folder / "text.xml")
    assert {tensor.name: (tensor.describe(), tensor.role) for tensor in facts.inputs} == {
        "ids": ("int64[?,?]", Role("index", limit=50)),
        "attention_mask": ("int64[?,?]", Role("mask")),
        "column": ("int32[?]", Role("index", limit=9)),
    }
    assert [tensor.name for tensor in facts.outputs] == ["z", "a", "best"]
    assert facts.outputs[0].origin.pieces == (Piece(6, "mul"), Piece(6, "sigmoid"))
    assert (facts.outputs[2].origin.operator, facts.selection) == ("argmax", "argmax")


@pytest.mark.parametrize("name", ["hybrid", "int8"])
def test_arithmetic(folder, name):
    facts = facts_of(folder / f"{name}.xml")
    assert (facts.arithmetic, facts.multiply_accumulates) == (name, 256)


def test_state_is_known_and_runs(folder):
    assert facts_of(folder / "state.xml").stateful
    assert only_row(folder / "state.xml", "openvino").check.verdict == "unchecked"


@pytest.mark.parametrize("name", ["net", "text"])
def test_it_agrees_with_its_source(folder, name):
    row = only_row(folder / f"{name}.xml", "openvino", reference=folder / f"{name}.onnx")
    assert (row.status, row.route, row.check.verdict) == ("ok", [], "ok")


def test_alone_it_is_unchecked(folder):
    check = only_row(folder / "net.xml", "openvino").check
    assert check.verdict == "unchecked" and "--reference" in check.reason


def test_tensors_without_names_keep_their_order(folder, tmp_path):
    path, text = tmp_path / "m.xml", (folder / "nameless.xml").read_text()
    path.write_text(re.sub(r' (output_)?names="[^"]*"', "", text))
    np.savez(tmp_path / "in.npz", a=np.float32([1, 2]), b=np.float32([10, 30]))
    np.savez(tmp_path / "out.npz", difference=np.float32([9, 28]), product=np.float32([10, 60]))
    files = {"inputs": tmp_path / "in.npz", "expect": tmp_path / "out.npz"}
    assert only_row(path, "openvino", **files).check.verdict == "ok"


def test_a_byte_order_mark_and_a_comment_are_fine(folder, copy):
    text = copy.read_bytes().replace(b"<net ", b"<!-- <html> -->\n<net ", 1)
    copy.write_bytes(codecs.BOM_UTF8 + text)
    assert only_row(copy, "openvino", reference=folder / "net.onnx").check.verdict == "ok"


def test_a_profile_has_the_files_operations(folder):
    (row,) = edgegauge.profile(folder / "net.xml", "openvino", time=1).rows
    assert sum(each.multiply_accumulates or 0 for each in row.profile.operators) == OPERATIONS
    listed = OPENVINO.list_operators((folder / "net.xml").read_bytes(), {})
    assert (listed[0].type, listed[0].inputs[0]) == ("Convolution", "picture")
    assert math.prod(listed[0].output_shapes[0]) == models.FEATURES


def test_benchmark_app_takes_it(folder):
    row = only_row(folder / "text.xml", f"openvino,program={need_program('benchmark_app')}")
    assert (row.status, row.applied.backend) == ("ok", "cpu")


@pytest.mark.parametrize("name", ["net", "half", "hybrid"])
def test_either_file_may_be_named(folder, name):
    assert resolve(folder / f"{name}.bin").model.path == folder / f"{name}.xml"


def test_a_bin_that_lacks_one_byte(copy):
    whole = copy.with_suffix(".bin").read_bytes()
    copy.with_suffix(".bin").write_bytes(whole[:-1])
    with pytest.raises(InputError, match=f"net.bin is truncated.*at least {len(whole)}"):
        resolve(copy)


def test_a_missing_bin(copy):
    copy.with_suffix(".bin").unlink()
    with pytest.raises(InputError, match=r'"net\.bin", which is missing'):
        resolve(copy)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"</net>", b"", "XML is broken at line"),
        (b"<net ", b'<!DOCTYPE net [<!ENTITY a "b">]><net ', "declares an XML entity"),
        (b'version="11"', b'version="7"', "version 7 of OpenVINO's IR"),
        (b'from-layer="0"', b'from-layer="99"', "nothing feeds an input"),
        (b'type="Result"', b'type="Relu"', "no Result layer"),
    ],
)
def test_a_damaged_graph(copy, old, new, cause):
    copy.write_bytes(copy.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=cause):
        facts_of(copy)


def test_other_xml_is_no_model(tmp_path):
    (tmp_path / "m.xml").write_text('<?xml version="1.0"?><annotation><net/></annotation>')
    with pytest.raises(InputError, match="not a model in a known format"):
        detect(tmp_path / "m.xml")


@settings(derandomize=True, database=None, deadline=None)
@given(st.data())
def test_any_damage_gives_facts_or_an_input_error(folder, data):
    content = bytearray((folder / "text.xml").read_bytes())
    digits = [place for place, byte in enumerate(content) if chr(byte).isdecimal()]
    for place in data.draw(st.lists(st.sampled_from(digits), max_size=4)):
        content[place] = data.draw(st.sampled_from(b"019-x"))
    with contextlib.suppress(InputError):
        assert read_facts(bytes(content), OPENVINO).outputs
