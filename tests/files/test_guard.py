"""No flag that writes can destroy a file that its command reads."""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path

import checkpoints
import labelled
import models
import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from rigs.lab import RULES
from support import FIXTURES, need_runtime, need_tool, quick

import edgegauge
from edgegauge import InputError
from edgegauge.cli.app import app
from edgegauge.flags.commands import FILE_FLAGS

WRITING = {flag.spelling: flag.writes for flag in FILE_FLAGS if flag.writes}
READING = {flag.spelling for flag in FILE_FLAGS if not flag.writes and not flag.is_positional}
WEIGHTS = "models/net.onnx models/net.onnx.data"
CHECKED = "--input job/inputs --expect job/expected"
TENSORS = "job/inputs/* job/expected/*"
LISTED = "--data lists/labels.csv --images val --labels names.txt"
PICTURES = "lists/labels.csv val/*.png names.txt"
REFERENCE = "--reference models/net.onnx"
# Nothing listens there, and each of these ends before it would connect.
LAB = "--lab http://127.0.0.1:1"
# For each command: its arguments, and the files that it reads with them.
CASES = {
    "run": {
        f"net.tflite {CHECKED}": f"net.tflite {TENSORS}",
        f"net.tflite {REFERENCE} --input picture=job/inputs/sample_00.npz": (
            f"{WEIGHTS} job/inputs/sample_00.npz"
        ),
        "models/net.onnx --input sets": f"{WEIGHTS} sets/*/input_0.pb",
        "models/misnamed.bin": "models/misnamed.bin models/net.onnx.data",
        "ncnn/*/net.param": "ncnn/*/net.*",
        "ncnn/*/net.bin": "ncnn/*/net.*",
        "package": "package/net.tflite package/metadata/MANIFEST",
        "checkpoint": "checkpoint/*",
        "net.tflite -r litert,libraries=libraries": "libraries/*/*",
        "net.tflite -r litert,program=tools/benchmark": "tools/*",
        "net.tflite -r litert,python=tools/benchmark": "tools/benchmark",
        "net.tflite -r onnxruntime,ops=tools/libops.so": "tools/libops.so",
        "suite.toml": f"suite.toml net.tflite {WEIGHTS} {TENSORS} ncnn/*/net.* tools/*",
        f"models/net.onnx --input val {LAB}": f"{WEIGHTS} val/*",
    },
    "tune": {
        f"net.tflite {CHECKED} {LISTED} --max-accuracy-drop 1": f"net.tflite {TENSORS} {PICTURES}",
        f"net.tflite {REFERENCE}": WEIGHTS,
    },
    "eval": {
        f"net.tflite {CHECKED} {LISTED}": f"net.tflite {TENSORS} {PICTURES}",
        f"net.tflite {REFERENCE} --data val --limit 2": f"{WEIGHTS} val/*",
        "net.tflite --data classes": "classes/*/*",
        "net.tflite --data idx/t10k-images-idx3-ubyte": "idx/*",
        "detector.onnx --data yolo": "yolo/data.yaml yolo/val/*/*",
        "detector.onnx --data job/row1.json --images val": "job/row1.json val/pic?00.png",
        "segmenter.onnx --data masked": "masked/*/*",
        f"net.tflite --data val {LAB}": "val/*",
    },
    "quantize": {
        f"net.tflite {LISTED} --calibration job/inputs": f"net.tflite {PICTURES} job/inputs/*",
        "models/net.onnx --calibration classes": f"{WEIGHTS} classes/*/*",
    },
    "llm": {
        "checkpoint --text names.txt": "checkpoint/* names.txt",
        "checkpoint/config.json": "checkpoint/*",
        "checkpoint --reference larger": "larger/*",
    },
    "validate": {
        "models/net.onnx --rules cup.toml --image val/pic?00.png --label 1 --labels names.txt": (
            f"{WEIGHTS} cup.toml val/pic?00.png names.txt"
        )
    },
    "score": {
        f"net.tflite --rules cup.toml {LISTED}": f"net.tflite cup.toml {PICTURES}",
        "net.tflite --rules cup.toml --data val --baseline frontier.csv": "frontier.csv",
    },
    "profile": {f"net.tflite {CHECKED}": TENSORS, f"net.tflite {REFERENCE}": WEIGHTS},
    "micro": {
        f"net.tflite {CHECKED}": TENSORS,
        f"net.tflite {REFERENCE}": WEIGHTS,
        "net.tflite --firmware tools/benchmark": "net.tflite tools/benchmark",
    },
    "compare": {"old.json latest": "old.json data/records/*"},
    "report": {"old.json latest": "old.json data/records/*", "saved": "data/records/saved.json"},
    "inspect": {"models/net.onnx": WEIGHTS, "net.tflite --input job/inputs": "job/inputs/*"},
    "doctor": {"-r litert,program=tools/benchmark": "tools/*"},
    "import": {"phone.log": "phone.log"},
    "lab submit": {f"models/net.onnx {LAB}": WEIGHTS},
    "lab status": {},
    "lab leaderboard": {},
}
for command in ("run", "tune", "eval", "quantize", "profile", "micro", "inspect"):
    data = " --data val" if command == "eval" else ""
    line = f"net.tflite --contract contract.toml --tokenizer checkpoint/tokenizer.json{data}"
    CASES[command][line] = "contract.toml checkpoint/tokenizer.json"
# With these, a command that writes a folder does its work and has something to write.
WORKING = {
    "run": f"net.tflite {CHECKED} -r onnxruntime --runs 1 --warmup 0",
    "tune": f"net.tflite {CHECKED} -r onnxruntime --threads 1 --time 0.2",
    "eval": "detector.onnx --data job/row1.json --images val --time 0.01",
    "quantize": "net.tflite --calibration job/inputs -r onnxruntime --recipe fp16 --time 0.1",
}
SUITE = """
runtimes = ["ncnn", "litert"]
programs.litert.path = "tools/benchmark"
[[models]]
path = "net.tflite"
inputs = "job/inputs"
expect = "job/expected"
files.ncnn = "ncnn/net-ncnn/net.param"
[[models]]
path = "net.tflite"
reference = "models/net.onnx"
"""


def commands(name="", command=None):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}".strip(), inner)


def spellings(command):
    return {spelling for each in command.params for spelling in each.opts}


COMMANDS = dict(commands())
WRITERS = [
    (name, flag) for name, each in COMMANDS.items() for flag in WRITING if flag in spellings(each)
]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_models(net):
    shutil.copy(net, "net.tflite")
    os.mkdir("models")
    saving = {"save_as_external_data": True, "location": "net.onnx.data", "size_threshold": 0}
    shutil.copy(models.classifier_onnx("models/net.onnx", **saving), "models/misnamed.bin")
    quick("net.tflite", "ncnn", export="ncnn")
    write("package/net.tflite", net.read_bytes())
    write("package/metadata/MANIFEST", json.dumps({"models": ["net.tflite"]}))
    checkpoints.write_checkpoint(Path("checkpoint"))
    checkpoints.write_checkpoint(Path("larger"), max_position_embeddings=1024)
    models.write_onnx("segmenter.onnx", "(float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }")
    graph = """(float[1,3,64,64] x) => (float[1,5,20] y) {
        a = AveragePool<kernel_shape=[16,16], strides=[16,16]>(x)
        b = Reshape(a, flat)
        c = MatMul(b, spread)
        y = Concat<axis=1>(boxes, c) }"""
    cells = [
        (x + s / 2, y + s / 2, s, s)
        for s in (16, 32)
        for y in range(0, 64, s)
        for x in range(0, 64, s)
    ]
    constants = {"flat": np.array([1, 1, 48]), "spread": np.eye(48, 20, dtype="f")}
    models.write_onnx("detector.onnx", graph, constants | {"boxes": np.array(cells, "f").T[None]})


def write_data():
    os.mkdir("val")
    pictures = labelled.Pictures(Path("val"), 10)
    write("lists/labels.csv", pictures.listed())
    write("names.txt", "\n".join(labelled.NAMES))
    for name, label in pictures.rows:
        write(f"classes/{label}/{name}", Path("val", name).read_bytes())
    image = Path("val", pictures.files[0]).read_bytes()
    write("yolo/data.yaml", "val: val/images\nnames: [red]\n")
    write("yolo/val/images/a.png", image)
    write("yolo/val/labels/a.txt", "0 0.5 0.5 0.2 0.2\n")
    write("masked/images/a.png", image)
    os.mkdir("masked/masks")
    Image.new("L", (8, 8)).save("masked/masks/a.png")
    coco = {
        "images": [{"id": 0, "file_name": pictures.files[0]}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9]}],
        "categories": [{"id": 1, "name": "red"}],
    }
    write("job/row1.json", json.dumps(coco))
    write("idx/t10k-images-idx3-ubyte", np.array([0x803, 1, 2, 2, 0], ">i4").tobytes())
    write("idx/t10k-labels-idx1-ubyte", np.array([0x801, 1], ">i4").tobytes() + b"\1")
    os.mkdir("job/inputs"), os.mkdir("job/expected")
    # More than `--input` takes.
    for number, picture in enumerate(np.random.default_rng(0).random((70, 1, 24, 24, 3), "f")):
        np.savez(f"job/inputs/sample_{number:02}.npz", picture=picture)
        logits = models.classifier_in_numpy(picture).reshape(1, -1)
        np.savez(f"job/expected/sample_{number:02}.npz", logits=logits)
    tensor = onnx.numpy_helper.from_array(picture.transpose(0, 3, 1, 2), "picture")
    write("sets/test_data_set_0/input_0.pb", tensor.SerializeToString())


@pytest.fixture(scope="module")
def _world(tmp_path_factory, net):
    need_runtime("ncnn")
    folder = tmp_path_factory.mktemp("world")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_models(net)
        write_data()
        for name in ("tools/benchmark", "tools/libops.so", "libraries/arm64/libLiteRt.so"):
            write(name, "#!/bin/sh\n")
            os.chmod(name, 0o755)
        write("suite.toml", SUITE)
        write("cup.toml", RULES)
        write("contract.toml", '[task]\nname = "classification"\n')
        write("frontier.csv", "latency,accuracy\n10,0.5\n20,0.6\n30,0.65\n")
        write("phone.log", "loop_count = 8\n  net  min = 5.32  max = 5.42  avg = 5.38\n")
        for name in ("old.json", "data/records/saved.json"):
            write(name, (FIXTURES / "released/format1/eval.json").read_bytes())
    return folder


@pytest.fixture
def world(_world, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(_world, tmp_path / "world"))
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path / "world/data"))
    monkeypatch.setenv("EDGEGAUGE_LAB_TOKEN", "token")
    return tmp_path / "world"


def contents():
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def expanded(line):
    words = shlex.split(line)
    return [str(each) for w in words for each in (Path().glob(w) if {*"*?"} & {*w} else [w])]


def invoke(name, line, *more):
    return COMMANDS[name].main([*expanded(line), *map(str, more)], name, standalone_mode=False)


def test_the_cases_leave_out_no_command_and_no_flag():
    assert {name for name, _ in WRITERS} == CASES.keys()
    # `llm` needs a real checkpoint, so its case is among its own tests.
    assert {name for name, flag in WRITERS if WRITING[flag] == "folder"} == {*WORKING, "llm"}
    for name, command in COMMANDS.items():
        with_paths = {
            each.opts[-1]
            for each in command.params
            if each.param_type_name == "option"
            and {"FILE", "DIR"} & {*(each.metavar or "").split("|")}
        }
        # The lab's database is read and written by design.
        allowed = {*WRITING, *READING, "--database"}
        # A capture goes only into a new or empty folder.
        allowed |= {"--output"} if name == "capture" else set()
        # tests/commands/test_export.py has its cases.
        allowed |= {"--to"} if name == "export" else set()
        assert with_paths <= allowed, f"{name} has an undeclared flag"
        if name in CASES:
            assert spellings(command) & READING <= {*" ".join(CASES[name]).split()}, name


@pytest.mark.parametrize(("name", "flag"), [each for each in WRITERS if WRITING[each[1]] == "file"])
def test_no_file_is_written_over_an_input(name, flag, world, monkeypatch):
    monkeypatch.setattr("edgegauge.engine.session.TargetSession.__init__", None)
    # Every input must be known as one, also where its content would protect it.
    monkeypatch.setattr("edgegauge.files.guard._require_replaceable", lambda flag, path: None)
    before = contents()
    for line, patterns in CASES[name].items():
        for pattern in patterns.split():
            found = sorted(Path().glob(pattern))
            assert found, pattern
            # Of a long run of samples, the last is past what `--limit` or `--input` takes.
            for path in found if len(found) <= 4 else (found[0], found[-1]):
                with pytest.raises(InputError, match=f"^{flag}: .* is also an input"):
                    invoke(name, line, flag, path)
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "flag"),
    [each for each in WRITERS if WRITING[each[1]] == "folder" and each[0] in WORKING],
)
def test_no_folder_is_written_over_an_input(name, flag, world):
    if name == "quantize":
        need_tool("quantizers")
    # The name that the export would get.
    shutil.copytree("models", "job/net-onnx")
    before, outcomes = contents(), []
    for destination in ("net.tflite", "job/row1.json", "job", "job/inputs", "val"):
        try:
            outcomes.append(invoke(name, WORKING[name], flag, destination))
        except InputError as error:
            assert str(error).startswith(flag)
            outcomes.append("refused")
        assert before.items() <= contents().items()
    is_in_the_way = flag != "--export"
    assert outcomes == ["refused", "refused", "refused" if is_in_the_way else 0, 0, 0]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_hides_no_input(link, world):
    link(world / "checkpoint/config.json", "report.json")
    with pytest.raises(InputError, match=r"report.json is also an input \(as .*config.json\)"):
        invoke("run", "checkpoint --json report.json")
    link(world / "phone.log", "val/pic 00.png.new")
    os.replace("val/pic 00.png.new", "val/pic 00.png")
    with pytest.raises(InputError, match="also an input"):
        invoke("eval", "net.tflite --data val --csv phone.log")


@pytest.mark.parametrize(("name", "flag"), [each for each in WRITERS if WRITING[each[1]] == "file"])
def test_no_file_is_written_over_a_model_that_is_not_read(name, flag, world):
    os.mkdir("other")
    originals = ["detector.onnx", "models/net.onnx.data", *Path().glob("ncnn/*/net.param")]
    others = [shutil.copy(each, "other") for each in originals]
    write("other/ir.xml", '<?xml version="1.0"?>\n<net name="ir" version="11"><layers>')
    before = contents()
    line = next(iter(CASES[name]), f"{'cup' if 'board' in name else ''} {LAB}")
    for path in (*others, "other/ir.xml"):
        with pytest.raises(InputError, match=f"^{flag}: {path} holds a model or other data"):
            invoke(name, line, flag, path)
    assert contents() == before


def test_a_report_replaces_nothing_that_a_folder_flag_writes(world):
    export = f"{WORKING['run']} --export ship"
    assert invoke("run", export) == 0
    before = contents()
    for path in ("ship/net-onnx/contract.json", "ship/.edgegauge.json"):
        with pytest.raises(InputError, match=f"^--json: {path} "):
            invoke("run", export, "--json", path)
    with pytest.raises(InputError, match=r"--detections and --json both write val/row1\.json"):
        invoke("eval", WORKING["eval"], "--detections", "val", "--json", "val/row1.json")
    assert contents() == before

    # The name is free now, and the next export would need it.
    os.remove("ship/net-onnx/contract.json")
    assert invoke("run", export, "--json", "ship/net-onnx/contract.json") == 0
    (row,) = edgegauge.load_record("ship/net-onnx/contract.json").rows
    assert row.exported == "ship/net-onnx-2/net.onnx"
    assert json.loads(Path("ship/net-onnx-2/contract.json").read_text())["file"] == "net.onnx"


def test_a_command_that_fails_removes_only_the_empty_folders_that_it_made(world, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("edgegauge.engine.session.TargetSession.__init__", interrupt)
    os.mkdir("mine")
    with pytest.raises(KeyboardInterrupt):
        quick("net.tflite", "litert", export="mine/new/deeper", save_outputs="mine")
    assert os.listdir("mine") == []


def test_python_is_guarded_too(world):
    quick("net.tflite", "litert", save_outputs="out")
    pair = ["net.tflite", shutil.copy("net.tflite", "other.tflite")]
    quick(pair, "litert", save_outputs="both")
    os.symlink("out/inputs", "linked")
    before = contents()
    for inputs in ("out/inputs", {"picture": Path("linked/sample_01.npz")}):
        with pytest.raises(InputError, match=r"--save-outputs: out/inputs/.* is also an input"):
            quick("net.tflite", "litert", inputs=inputs, save_outputs="out")
    with pytest.raises(InputError, match=r"both/other/inputs/.* is also an input"):
        quick(pair, "litert", inputs="both/other/inputs", save_outputs="both")
    with pytest.raises(InputError, match="also an input"):
        edgegauge.doctor("litert,program=tools/benchmark", bundle="tools/libops.so")
    assert contents() == before


def test_a_suite_builds_nothing_before_it_is_refused(world):
    write("suite.toml", SUITE.replace("[[", 'programs.litert.build = "touch built"\n[[', 1))
    with pytest.raises(InputError, match="also an input"):
        invoke("run", "suite.toml --rebuild --json tools/benchmark")
    assert not os.path.exists("built")


def test_reports_and_outputs_go_among_the_inputs_again_and_again(world):
    reports = "--json {0}/r.json --html {0}/r.html --csv {0}/r.csv --junit {0}/r.xml"
    for _ in range(2):
        assert invoke("eval", f"net.tflite --data val --time 0.01 {reports.format('val')}") == 0
        run = "package -r litert --runs 1 --warmup 0 --input classes --save-outputs classes/out"
        assert invoke("run", f"{run} {reports.format('package')}") == 0
        assert edgegauge.load_record("val/r.json").models[0].data.samples == 10
        assert len(os.listdir("classes/out/inputs")) == 10
        assert not edgegauge.load_record("package/r.json").models[0].notes
    assert edgegauge.evaluate("net.tflite", data="classes", time=0.01).models[0].data.samples == 10


def test_a_report_and_detections_beside_the_annotations_do_not_pass_for_them(world):
    os.rename("job/row1.json", "val/instances.json")
    for _ in range(2):
        line = "detector.onnx --data val --time 0.01 --json val/report.json --detections val"
        assert invoke("eval", line) == 0
    assert sorted(path.stem for path in Path("val").glob("[a-z]*.json")) == [
        "instances",
        "report",
        "row1",
    ]
