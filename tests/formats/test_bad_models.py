"""Files that are no model end in exit 2 with the cause, and the parsers never raise otherwise."""

import contextlib
import random

import models
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, need_runtime, only_row

from edgegauge import InputError, limits
from edgegauge.data.text_numbers import parse_numbers
from edgegauge.flags.parsing import parse_dims, parse_shapes
from edgegauge.formats.detect import detect
from edgegauge.formats.reading import read_facts
from edgegauge.formats.registry import format_named
from edgegauge.runtimes.candidates import parse_candidates, parse_threads

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
PARAM = b"7767517\n2 2\nInput x 0 1 x 0=8 1=8 2=3\nConvolution c 1 1 x y 0=8 1=3 5=1 6=216\n"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n"


def refusal(path, command="run"):
    finished = cli(command, path)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert path.name in finished.stderr.splitlines()[-1]
    return finished.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (random.Random(0).randbytes(5000), "not a model in a known format"),
        (LFS, "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"PK\x03\x04" + bytes(50), "zip archive"),
        (PARAM[:40], "truncated or damaged"),
    ],
    ids=["empty", "random", "lfs", "html", "zip", "param"],
)
@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_file_that_is_no_model(content, cause, command, tmp_path):
    (tmp_path / "m.tflite").write_bytes(content)
    assert cause in refusal(tmp_path / "m.tflite", command)


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("whole", ["net", "onnx_net"])
def test_a_truncated_model(whole, share, request, tmp_path):
    content = request.getfixturevalue(whole).read_bytes()
    (tmp_path / "cut.bin").write_bytes(content[: int(share * len(content))])
    assert "truncated" in refusal(tmp_path / "cut.bin")


def test_a_folder_a_missing_file_and_one_past_the_limit(tmp_path):
    assert "is a folder" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "m.onnx")
    with (tmp_path / "m.onnx").open("wb") as sparse:
        sparse.truncate(limits.MODEL_BYTES + 1)
    assert "limit for a model is 16 GiB" in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize("flaw", ["missing", "truncated", "parent", "absolute", "link"])
def test_external_data_that_is_missing_or_elsewhere(flaw, tmp_path):
    (tmp_path / "inner").mkdir()
    path, data, outside = tmp_path / "inner/m.onnx", tmp_path / "inner/w.data", tmp_path / "w.data"
    models.classifier_onnx(path, save_as_external_data=True, location=data.name)
    data.rename(outside)
    if flaw == "truncated":
        data.write_bytes(outside.read_bytes()[:100])
    elif flaw == "link":
        data.symlink_to(outside)
    elif flaw != "missing":
        model = onnx.load(path, load_external_data=False)
        for entry in (e for t in model.graph.initializer for e in t.external_data):
            if entry.key == "location":
                entry.value = "../w.data" if flaw == "parent" else str(outside)
        path.write_bytes(model.SerializeToString())
    assert (flaw if flaw in ("missing", "truncated") else "outside") in refusal(path)


def test_formats_are_known_by_content(net, onnx_net, tmp_path):
    for source, name, runtime in [(net, "a.onnx", "litert"), (onnx_net, "b", "onnxruntime")]:
        (tmp_path / name).write_bytes(source.read_bytes())
        row = only_row(tmp_path / name, runtime)
        assert (row.route, row.check.verdict) == ([], "ok")


@pytest.fixture(scope="module")
def probe_models(net, onnx_net, tmp_path_factory):
    need_runtime("mnn")
    folder = tmp_path_factory.mktemp("specimens")
    small = models.chain_tflite(folder / "chain.tflite", "ADD", "LOGISTIC")
    with open(only_row(small, "mnn", export=folder).exported, "rb") as file:
        mnn = file.read()
    graph = "(int64[n,4] i) => (float[n,4,2] y) { y = Gather(t, i) }"
    lookup = models.write_onnx(folder / "lookup.onnx", graph, {"t": [[1.0, 2.0]]})
    signatures = models.two_signatures_tflite(folder / "two.tflite")
    return folder, [small.read_bytes(), signatures.read_bytes(), lookup.read_bytes(), mnn, PARAM]


@seeded
@given(st.data())
def test_a_damaged_model_gives_facts_or_an_input_error(probe_models, data):
    folder, contents = probe_models
    read_damaged(data.draw(st.sampled_from(contents)), folder, data)


@pytest.mark.parametrize(
    "name",
    [
        "circle/test_onnx.circle",
        "mace/resnet8_mace.pb",
        "paddle-lite/resnet8.pdmodel",
        "paddle-lite/resnet8_x86.nb",
    ],
)
@settings(seeded, max_examples=100)
@given(st.data())
def test_so_does_one_in_a_makers_own_format(corpus, tmp_path_factory, name, data):
    read_damaged((corpus / name).read_bytes(), tmp_path_factory.getbasetemp(), data)


def read_damaged(whole, folder, data):
    content, places = bytearray(whole), st.integers(0, len(whole) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        content[place] = value
    if data.draw(st.booleans()):
        del content[data.draw(places) :]
    (folder / "damaged").write_bytes(content)
    with contextlib.suppress(InputError):
        model_format = detect(folder / "damaged")
        assert read_facts(bytes(content), model_format).format == model_format.name


@seeded
@given(st.text('0123456789,.;:=+x-[]"\n\t eautolitr²٣') | st.text())
def test_any_text_is_parsed_or_refused(text):
    parsers = [
        parse_threads,
        lambda text: parse_numbers(text).values.size,
        lambda text: parse_shapes([text]),
        lambda text: parse_dims([text]),
        lambda text: parse_candidates([text], [1]),
        lambda text: parse_candidates([f"tflite-micro,arena={text}"], [1]),
    ]
    for parse in parsers:
        with contextlib.suppress(InputError):
            assert parse(text)


@seeded
@given(
    st.lists(st.floats(allow_nan=False), min_size=1),
    st.sampled_from([",", ", ", ";", " ", "\t", "\n", ",\r\n"]),
)
def test_written_numbers_read_back(values, separator):
    assert parse_numbers(separator.join(map(repr, values))).values.tolist() == values


@pytest.mark.parametrize("levels", [31, 40])
def test_deep_nesting_is_a_stated_limit_and_no_damage(levels):
    model = onnx.ModelProto(ir_version=8)
    model.opset_import.add(version=17)
    graph = model.graph
    for _ in range(levels):
        graph.output.add(name="y").type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    graph.output.add(name="y").type.tensor_type.shape.dim.add(dim_value=1)
    if levels > 31:
        with pytest.raises(InputError, match="deeper than the 31 levels"):
            read_facts(model.SerializeToString(), format_named("onnx"))
    else:
        assert read_facts(model.SerializeToString(), format_named("onnx")).operators == {"If": 31}
