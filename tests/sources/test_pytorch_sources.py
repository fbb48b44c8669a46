"""What is measured is the model that was named: its weights, its mode, and all of it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import models
import onnx
import pytest
from checkpoints import write_checkpoint
from support import FIXTURES, ROOT, cli, need_tool, only_row, quick, repeat_of

import edgegauge
from edgegauge import InputError
from edgegauge.envs.tools import PYTORCH
from edgegauge.formats.training import BATCH_STATISTICS, DROPOUT, INPUT_STATISTICS
from edgegauge.record.files import from_json
from edgegauge.sources.resolve import resolve

pytestmark = pytest.mark.xdist_group("pytorch-sources")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_tool("pytorch", "executorch")
    made = tmp_path_factory.mktemp("faults")
    start = "import runpy, sys; sys.path += sys.argv[2:]; runpy.run_path(sys.argv[1])"
    script = [PYTORCH.python, "-c", start, FIXTURES / "torch_faults.py", ROOT / "src", *sys.path]
    subprocess.run(script, cwd=made, check=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    return made


@pytest.fixture(scope="module")
def errors(folder):
    return json.loads((folder / "exports.json").read_text())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("headless", "classifier.weight, classifier.bias."),
        ("other_shape", "classifier.weight (it is [2, 16], and the model takes [3, 16])"),
        ("compiled", "a name from torch.compile"),
        ("parallel", "a name from DataParallel"),
        ("tied_and_absent", "word_embeddings.weight"),
        ("timm_no_statistics", "bn1.running_var"),
        ("timm_other_head", "fc.weight (it is [4, 96], and the model takes [7, 96])"),
    ],
)
def test_tensors_that_do_not_load_are_named(name, words, errors, folder):
    assert words in errors[name]
    assert not (folder / f"{name}.pt2").exists()


def test_missing_tensors_are_exit_2_and_nothing_is_exported(folder, tmp_path):
    finished = cli("run", folder / "headless", "-r", "onnxruntime", "--export", tmp_path)
    assert finished.returncode == 2 and "classifier.weight" in finished.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("tied", None),
        ("unused_pooler", None),
        ("timm_wrapped", None),
        ("no_decoder", "encoder"),
        ("llava", "language model"),
        ("answers", None),
    ],
)
def test_sound_checkpoints_load_and_a_part_is_named(name, part, errors, folder):
    assert errors[name] is None
    source = resolve(folder / f"{name}.pt2")
    assert source.name == f"{name}.pt2" + (f" ({part})" if part else "")


@pytest.mark.parametrize("command", ["inspect", "llm"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda data: data[:100], "is truncated"),
        (lambda data: data[:-1], "is truncated"),
    ],
)
def test_a_broken_weights_file_is_the_one_that_is_blamed(command, damage, words, tmp_path):
    weights = write_checkpoint(tmp_path / "m") / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(InputError, match=f"model.safetensors {words}") as caught:
        getattr(edgegauge, command)(weights.parent)
    assert "config.json" not in str(caught.value)


def test_a_part_is_named_on_the_page_in_the_record_and_in_the_export(tmp_path):
    model, out = models.two_signatures_tflite(tmp_path / "two.tflite"), tmp_path / "out"
    record = quick(model, "onnxruntime", signature="negate", export=out)
    name = "two.tflite (signature negate)"
    assert (record.models[0].name, record.models[0].part) == (name, "signature negate")
    assert record.rows[0].model == name and name in edgegauge.render(record).splitlines()[0]
    assert name in edgegauge.render(record, "csv")
    (contract,) = out.glob("*/contract.json")
    written = json.loads(contract.read_text())
    assert (written["file"], written["part"]) == ("two-signature-negate.onnx", "signature negate")
    again = from_json(cli(*repeat_of(record)[1:], "--json=-").stdout, "stdout")
    assert again.models[0].name == name


def test_a_suites_own_name_keeps_the_part(tmp_path):
    models.two_signatures_tflite(tmp_path / "two.tflite")
    suite = tmp_path / "suite.toml"
    suite.write_text('runtimes = ["litert"]\n[[models]]\npath = "two.tflite"\nname = "mine"\n')
    assert edgegauge.run_suite(suite, runs=1).models[0].name == "mine (signature double)"


@pytest.mark.parametrize("suffix", [".pt2", ".pt"])
@pytest.mark.parametrize(
    ("layer", "effects"),
    [
        ("batch", [BATCH_STATISTICS]),
        ("instance", [INPUT_STATISTICS]),
        ("dropout", [DROPOUT]),
        ("attention", [DROPOUT]),
        ("untracked", []),
    ],
)
def test_training_mode_is_read_from_the_graph(layer, effects, suffix, folder):
    training, inference = (
        resolve(folder / f"{layer}_{mode}{suffix}").model.facts for mode in ("train", "eval")
    )
    assert (training.training_effects, training.random) == (effects, DROPOUT in effects)
    assert (inference.training_effects, inference.random, inference.needs_eval) == ([], 0, 0)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("batch_train.pt2", "exported in training mode: batch normalisation"),
        ("live.pt2", "exported in training mode: dropout"),
        ("script_train.pt", "saved in training mode, and is measured after eval()"),
        ("script_eval.pt", None),
    ],
)
def test_inspect_warns_of_training_mode(name, words, folder):
    found = edgegauge.inspect(folder / name).model.warnings
    assert [words in warning for warning in found] == ([True] if words else [])


def test_a_run_warns_of_training_mode_in_the_model_and_in_its_reference(tmp_path):
    values = "<" + ", ".join(f"float[2] {name} = {{1, 1}}" for name in "abcd") + ">"
    for name, outputs, mode in (("training", "y, mean, var", 1), ("inference", "y", 0)):
        text = f"""<ir_version: 8, opset_import: ["": 15]> g (float[4,2] x) => (float[4,2] y)
            {values} {{ {outputs} =
            BatchNormalization<training_mode={mode}>(x, a, b, c, d) }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    training, inference = tmp_path / "training.onnx", tmp_path / "inference.onnx"
    said = "training.onnx was exported in training mode"
    assert said in edgegauge.render(quick(training, "onnxruntime"))
    assert said in edgegauge.render(quick(inference, "onnxruntime", reference=training))
    assert "training mode" not in edgegauge.render(quick(inference, "onnxruntime"))


def test_executorch_takes_a_buffer_that_stores_a_layers_output(folder):
    row = only_row(folder / "memory.pt2", "executorch")
    assert (row.outcome, row.reason) == ("ok", None)


@pytest.mark.parametrize("original", ["batch_eval.pt2", "batch_eval.pt"])
@pytest.mark.parametrize("way", ["model", "reference", "own file", "package", "weights"])
def test_a_program_is_not_loaded_under_another_name(way, original, folder, net, tmp_path):
    hidden = shutil.copy(folder / original, tmp_path / "model.onnx")
    with pytest.raises(InputError, match="can run any code, so it was not loaded"):
        if way == "model":
            quick(hidden)
        elif way == "reference":
            quick(net, "litert", reference=hidden)
        elif way == "own file":
            suite = f'[[models]]\npath = "{net}"\nfiles = {{ onnxruntime = "model.onnx" }}\n'
            (tmp_path / "suite.toml").write_text(suite)
            edgegauge.run_suite(tmp_path / "suite.toml")
        elif way == "package":
            shutil.copy(folder / original, tmp_path)
            (tmp_path / "metadata").mkdir()
            (tmp_path / "metadata/MANIFEST").write_text(json.dumps({"models": [original]}))
            quick(tmp_path)
        else:
            shutil.copy(hidden, tmp_path / "model.param")
            (tmp_path / "model.bin").write_bytes(b"weights")
            quick(tmp_path / "model.bin")


def test_inspect_runs_nothing_from_a_file(folder, tmp_path):
    """Its example inputs are a pickle that makes a folder, which torch.export.load would obey."""
    mark = tmp_path / "ran"
    pickled = f"cos\nmkdir\n(V{mark}\ntR.".encode()
    with (
        zipfile.ZipFile(folder / "batch_eval.pt2") as source,
        zipfile.ZipFile(tmp_path / "model.pt2", "w") as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, pickled if "sample_inputs" in name else source.read(name))
    rows = edgegauge.inspect(tmp_path / "model.pt2").rows
    (row,) = (row for row in rows if row.runtime == "pytorch")
    assert row.status == "untried" and not mark.exists()
