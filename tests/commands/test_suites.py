"""Suite files: what they expand to, their errors, and resuming."""

import json
import os
import random
import shutil
import subprocess
import time

import models
import pytest
from support import COMMAND, ROOT, cli, need_runtime, need_tool, quick

import edgegauge

EXAMPLES = ROOT / "examples"
QUICKLY = "runs = 1\nwarmup = 0\n"


@pytest.fixture
def suite(tmp_path, net):
    shutil.copy(net, tmp_path)

    def write(text):
        (tmp_path / "suite.toml").write_text(QUICKLY + text)
        return tmp_path / "suite.toml"

    return write


def test_models_times_runtimes_times_options(suite, onnx_net, pictures):
    path = suite(f"""
        runtimes = ["litert:builtin", "onnxruntime"]
        [options]
        optimize = ["off", "all"]
        [[models]]
        path = "net.tflite"
        name = "mine"
        inputs = "{pictures.folder / pictures.files[0]}"
        files = {{ onnxruntime = "{onnx_net}" }}
        [[models]]
        path = "net.tflite"
        runtimes = "litert"
    """)
    done = cli("run", path, "--json", "-", cwd="/")
    rows = json.loads(done.stdout)["rows"]
    assert done.returncode == 0 and [row["id"] for row in rows] == [
        "mine/litert:builtin",
        "mine/onnxruntime,optimize=off",
        "mine/onnxruntime,optimize=all",
        "net.tflite/litert",
    ]
    assert (
        rows[1]["route"][0].startswith("own file net.onnx") and rows[1]["check"]["verdict"] == "ok"
    )
    assert "4 rows on local" in cli("run", path, "--dry-run").stdout


def test_own_conversions_are_held_to_the_model(suite, net, tmp_path):
    need_runtime("ncnn"), need_tool("pnnx")
    models.classifier_tflite(tmp_path / "other.tflite", seed=1)
    param = quick(net, "ncnn", export=tmp_path).rows[0].exported
    files = f'{{ ncnn = "{param}", "litert:builtin" = "other.tflite" }}'
    text = (
        'runtimes = ["litert", "ncnn", "litert:builtin"]\nmodels = '
        f'[{{ path = "net.tflite", files = {files} }}]'
    )
    assert [row.outcome for row in edgegauge.run_suite(suite(text)).rows] == ["ok", "ok", "wrong"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'thread = 4\nmodels = ["net.tflite"]',
            'line 3: there is no key "thread". Did you mean "threads"',
        ),
        ('[[models]]\npath = "a"\n[[models]]\npath = "b"\nshape = [1]', 'line 7: .* "shapes"'),
        ('models = [\n{ path = "a" },\n{ pth = "b" }]', 'line 5: .* "path"'),
        ('models = ["net.tflite"]\nruntimes = ["litrt"]', "line 4: .*Did you mean litert"),
        (
            'models = ["net.tflite"]\nruntimes = "litert"\n[options]\nwinograd = true',
            "line 6: no listed runtime",
        ),
        ('models = ["net.tflite", "gone.tflite"]', "line 3: .*gone.tflite does not exist"),
        ('time = "long"\nmodels = ["a"]', "line 3: time: expected float, got str"),
        ("format = 2\nnovelty = 1", "Upgrade"),
    ],
)
def test_a_flaw_names_its_line(text, message, suite):
    with pytest.raises(edgegauge.InputError, match=message):
        edgegauge.run_suite(suite(text))


def test_a_flag_that_would_be_ignored_is_refused(suite):
    done = cli("run", suite('models = ["net.tflite"]'), "--threads", 2)
    assert done.returncode == 2 and "Set it in the file" in done.stderr


def test_a_tracked_program_is_built_only_on_request_and_named_by_its_commit(
    suite, program, tmp_path
):
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:12]
    built = program("onert_run").removeprefix("program=")
    path = suite(f"""
        models = ["net.tflite"]
        runtimes = ["onert"]
        programs.onert = {{ path = "onert_run", source = ".", build = "cp '{built}' onert_run" }}
    """)
    assert "missing" in cli("run", path, "--dry-run", "--rebuild").stdout
    with pytest.raises(edgegauge.InputError, match="--rebuild"):
        edgegauge.run_suite(path)
    (row,) = edgegauge.run_suite(path, rebuild=True).rows
    assert (row.status, row.version) == ("ok", commit) and "older" not in "".join(row.notes)
    os.utime(tmp_path / "onert_run", (0, 0))
    assert "older" in "".join(edgegauge.run_suite(path).rows[0].notes)


def test_killed_at_random_and_resumed_it_has_every_row_once(suite, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path / "data"))
    path = suite(f'runtimes = ["litert", "litert:builtin"]\nmodels = {["net.tflite"] * 6}')
    chance, seen = random.Random(0), {}

    def journalled():
        return {p: p.read_bytes() for p in tmp_path.glob("data/journals/*/*.json")}

    for _ in range(4):
        process = subprocess.Popen(
            [*COMMAND, "run", path, "--resume", "-q"], stdout=subprocess.DEVNULL
        )
        while process.poll() is None and len(journalled()) == len(seen):
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 0.5))
        process.kill(), process.wait()
        assert seen.items() <= journalled().items(), "finished work is never done again"
        seen = journalled()
    record = edgegauge.run_suite(path, resume=True)
    assert len({row.id for row in record.rows}) == len(record.rows) == 12 and record.succeeded
    assert len(seen) > 3 and seen.items() <= journalled().items()
    assert edgegauge.run_suite(path, resume=True).rows == record.rows
    assert len(list(tmp_path.glob("data/records/*.json"))) == 1


def test_a_changed_model_is_measured_again_and_two_targets_share_a_record(suite, phone, tmp_path):
    path = suite(
        f'runtimes = "litert"\ntargets = ["local", "{phone.target}"]\nmodels = ["net.tflite"]'
    )
    first = edgegauge.run_suite(path)
    assert [row.target for row in first.rows] == ["local", phone.target] and first.succeeded
    models.classifier_tflite(tmp_path / "net.tflite", seed=1)
    assert edgegauge.run_suite(path, resume=True).models[0].sha256 != first.models[0].sha256


def test_the_examples():
    done = cli("run", EXAMPLES / "anywhere.toml", "--runs", 1, "--matrix", "-")
    assert done.returncode == 0 and done.stdout.startswith(
        "Runtime(version),MobileNet v1,MobileNet v2"
    )
    assert "20 rows on adb" in cli("run", EXAMPLES / "phone.toml", "--dry-run").stdout


def test_a_changed_contract_or_side_file_is_measured_again(suite, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path / "data"))
    (contract := tmp_path / "c.toml").write_text('[task]\nname = "classification"')
    path = suite('runtimes = "litert"\n[[models]]\npath = "net.tflite"\ncontract = "c.toml"')
    assert edgegauge.run_suite(path).models[0].contract.task.basis["name"].detail == "c.toml"
    contract.write_text('[task]\nname = "none"')
    assert edgegauge.run_suite(path, resume=True).models[0].contract.task.name == "none"
    (tmp_path / "metadata.yaml").write_text("stride: 1\nnames: [a]")
    (image,) = edgegauge.run_suite(path, resume=True).models[0].contract.inputs.values()
    assert image.resize == "letterbox"


def test_a_bundle_stands_for_its_models(suite, test_data):
    bundle = test_data / "cases" / "mediapipe_task_bundle" / "hands.task"
    path = suite(f'runtimes = "litert"\nmodels = ["{bundle}", "{bundle}/palm_finder"]')
    parts = [model.part for model in edgegauge.run_suite(path).models]
    assert parts == ["palm_finder", "joint_points", "palm_finder"]
