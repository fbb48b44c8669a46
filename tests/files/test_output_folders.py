"""Folders are written whole or not at all, and over nothing that edgegauge did not write."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import models
import numpy as np
import onnx
import pytest
from support import need_program, need_runtime, need_tool, quick

import edgegauge
from edgegauge import InputError
from edgegauge.commands.quantize.search import VariantSearch
from edgegauge.files import swapping
from edgegauge.files.manifest import MANIFEST, Origin
from edgegauge.files.output_folder import OutputFolder

ORIGIN = Origin("m.onnx", "here", "0")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shown(folder):
    """Its files, without the hidden ones."""
    paths = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {name: p.read_bytes() for name, p in paths.items() if p.is_file() and name[0] != "."}


def export(model, runtime="onnxruntime", **options):
    record = quick(model, runtime, export="ship", **options)
    assert not record.errors
    return record.rows[0].exported, " ".join(w for w in record.warnings if "--export" in w)


def test_another_model_of_the_same_name_gets_its_own_folder():
    os.mkdir("a"), os.mkdir("b")
    first, second = (models.classifier_tflite(Path(n, "m.tflite"), ord(n)) for n in "ab")
    assert export(first) == ("ship/m-onnx/m.onnx", "")
    before = shown("ship")
    for _ in range(2):
        path, warning = export(second)
        assert path == "ship/m-onnx-2/m.onnx" and "also named m.tflite" in warning
    assert before.items() < shown("ship").items()
    assert export(first) == ("ship/m-onnx/m.onnx", "")
    assert sorted(os.listdir("ship")) == [MANIFEST, "m-onnx", "m-onnx-2"]


def test_a_model_that_was_trained_again_replaces_its_export_and_says_so():
    model = models.classifier_tflite(Path("m.tflite"))
    export(model)
    Path("ship/m-onnx/notes.txt").write_text("mine")
    before = shown("ship")
    path, warning = export(models.classifier_tflite(model, seed=1))
    after = shown("ship")
    assert path == "ship/m-onnx/m.onnx" and "replaced" in warning
    same = {name for name in before if before[name] == after[name]}
    assert same == {"m-onnx/notes.txt", "m-onnx/example.py"}


def test_an_export_that_is_read_or_was_edited_is_kept(net):
    path, _ = export(net)
    assert "is also an input" in export(net, reference=path)[1]
    Path(path).with_name("contract.json").write_text("{}")
    assert "has been changed" in export(net)[1]
    assert Path(path).with_name("contract.json").read_text() == "{}"


def test_old_labels_do_not_reach_the_eval_command(pictures, monkeypatch):
    need_tool("quantizers")

    def quantize(names):
        models.classifier_onnx("m.onnx")
        if names:
            model = onnx.load("m.onnx")
            onnx.helper.set_model_props(
                model, {"stride": "32", "names": str(dict(enumerate(names)))}
            )
            onnx.save(model, "m.onnx")
        flags = {"recipes": "static-int8", "time": 0.1, "max_accuracy_drop": 100}
        record = edgegauge.quantize(
            "m.onnx", "onnxruntime", data=pictures.folder, export="ship", **flags
        )
        return "--labels" in record.advice.eval_command, "m-static-int8-onnx/labels.txt" in shown(
            "ship"
        )

    # No test asserts a speed, so the variant wins whatever its time.
    monkeypatch.setattr(VariantSearch, "winner", property(lambda self: self.screener.variants[0]))
    assert quantize("abcdefghij") == (True, True)
    assert quantize(None) == (False, False)


def test_saved_outputs_of_two_runs_are_never_mixed(net):
    picture = np.ones((1, 24, 24, 3), "f")
    quick(net, ["litert", "litert:builtin"], save_outputs="out")
    Path("out/litert-builtin/notes.txt").write_text("mine")
    record = quick(net, "litert", inputs=picture, save_outputs="out")
    assert sorted(shown("out")) == [
        "expected/sample_00.npz",
        "inputs/sample_00.npz",
        "litert-builtin/notes.txt",
        "litert/sample_00.npz",
    ]
    assert "litert-builtin in out came from an earlier run" in " ".join(record.warnings)


def test_the_users_own_folders_are_left_alone(net):
    for name in ("inputs", "litert"):
        os.makedirs(f"out/{name}")
        Path(f"out/{name}/sample_00.npz").write_text("mine")
    with pytest.raises(InputError, match="out/inputs was not written by --save-outputs"):
        quick(net, "litert", save_outputs="out")
    shutil.rmtree("out/inputs")
    record = quick(net, "litert", save_outputs="out")
    assert shown("out/litert") == {"sample_00.npz": b"mine"} and shown("out/litert-2")
    assert "the new files are in out/litert-2" in " ".join(record.warnings)


def writing(text, *names):
    def fill(draft):
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)

    return fill


@pytest.mark.parametrize("can_exchange", [True, False])
@pytest.mark.parametrize("failing", range(6))
def test_ctrl_c_between_two_renames_puts_everything_back(failing, can_exchange, monkeypatch):
    folder, swaps = OutputFolder(Path("out"), "--save-outputs"), []
    folder.replace_all(writing("old", "a/1", "b/1", "c"), ORIGIN)
    Path("out/b/mine").write_text("mine")
    before = shown("out")

    def swap(*paths):
        swaps.append(paths)
        if len(swaps) == failing + 1:
            raise KeyboardInterrupt
        swapping.swap(*paths)

    monkeypatch.setattr("edgegauge.files.output_folder.swap", swap)
    if not can_exchange:
        monkeypatch.setattr(swapping, "_exchange", lambda *paths: False)
    with pytest.raises(KeyboardInterrupt):
        folder.replace_all(writing("new", "a/2", "b/1", "d"), ORIGIN)
    assert shown("out") == before
    folder.replace_all(writing("new", "a/2", "b/1", "d"), ORIGIN)
    assert shown("out") == {"a/2": b"new", "b/1": b"new", "b/mine": b"mine", "d": b"new"}


def test_a_link_in_place_of_an_entry_is_not_followed():
    folder = OutputFolder(Path("out"), "--export")
    folder.add(writing("old", "a/1"), ORIGIN)
    os.rename("out/a", "released")
    os.symlink("../released", "out/a")
    assert folder.add(writing("new", "a/1"), ORIGIN).paths == {"a": Path("out/a-2")}
    assert shown("released") == {"1": b"old"}


@pytest.mark.parametrize("flag", ["--export", "--save-outputs"])
@pytest.mark.parametrize("way", ["fill", "kill"])
def test_a_full_disk_or_a_kill_at_any_step_leaves_nothing_cut_or_mixed(way, flag, tmp_path):
    need_runtime("ncnn")
    model, keyword = models.classifier_tflite(Path("m.tflite")), flag[2:].replace("-", "_")
    quick(model, "ncnn", seed=1, **{keyword: "first"})
    notes = "m-ncnn/notes.txt" if flag == "--export" else "ncnn/notes.txt"
    Path("first", notes).write_text("mine")
    models.classifier_tflite(model, seed=1)
    disk = tmp_path / "disk"
    disk.mkdir()
    start, isolate = "cp -r first m.tflite disk && cd disk", []
    if way == "fill":
        isolate = [need_program("unshare"), "--user", "--map-root-user", "--mount"]
        if subprocess.run([*isolate, "true"], capture_output=True).returncode:
            pytest.skip("this user may not create namespaces")
        start = f"mount -t tmpfs -o size=1m none disk && {start}"
    script = [sys.executable, Path(__file__).with_name("interrupt_writing.py"), way]
    arguments = [disk / "first", tmp_path / "left", "run", model, "-r", "ncnn", "--runs", "1"]
    shell = ["sh", "-c", f'{start} && exec "$@"', "sh"]
    subprocess.run([*isolate, *shell, *script, *arguments, flag, disk / "first"], check=True)

    old, new = shown("left/earlier"), shown("left/finished")
    failures = sorted(Path("left").glob("failed-*"), key=lambda path: int(path.name[7:]))
    assert len(failures) >= 5 and old.keys() == new.keys() and old != new
    for left in map(shown, failures):
        assert left[notes] == b"mine"
        if way == "fill" or flag == "--export":
            assert left in ((old,) if way == "fill" else (old, new))
            continue
        folders = {name.split("/")[0] for name in left if name != notes}
        wholes = [
            {n: c for n, c in each.items() if n.split("/")[0] in folders} for each in (old, new)
        ]
        assert left in [each | {notes: b"mine"} for each in wholes]
    if way == "fill":
        assert not [draft for left in failures for draft in left.glob(".edgegauge-draft*")]
    # The same command then works, and clears away what the worst of them left.
    shutil.rmtree("first")
    drafted = [left for left in failures if [*left.glob(".edgegauge-draft*/new/*")]]
    (drafted or failures)[-1].rename("first")
    quick(model, "ncnn", **{keyword: "first"})
    assert shown("first").keys() == new.keys()
    assert [path.name for path in Path("first").glob(".*")] == [MANIFEST]
    assert len(json.loads(Path("first", MANIFEST).read_text())) == len(os.listdir("first")) - 1
