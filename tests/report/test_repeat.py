"""The command under "How to repeat it" runs, from another folder, and measures the same thing."""

import json
import shutil

import numpy as np
import pytest
from rigs.lab import RULES
from support import FIXTURES, cli, measured, need_runtime, quick, reloaded, repeat_of

import edgegauge

LOG = "loop_count = 8\ngpu_device = -1\n  net  min = 5.32  max = 5.42  avg = 5.38\n"
# The function, its arguments, and the same as a command line.
CALLS = {
    "run": (
        edgegauge.run,
        {
            "models": ["my net.tflite"],
            "runtimes": ["litert", "litert:builtin"],
            "runs": 3,
            "warmup": 0,
            "threads": [1, 2],
            "shapes": {"picture": (1, 24, 24, 3)},
            "inputs": {"picture": "x.npy"},
            "seed": 7,
            "fail_if_slower": 1000.0,
        },
        [
            "run",
            "my net.tflite",
            "-r",
            "litert",
            "--runs=3",
            "--input",
            "picture=x.npy",
            "--seed",
            7,
            "--export",
            "out",
        ],
    ),
    "tune": (
        edgegauge.tune,
        {
            "model": "my net.tflite",
            "runtimes": "litert:builtin",
            "threads": 1,
            "time": 0.5,
            "objective": "cold",
        },
        [
            "tune",
            "my net.tflite",
            "-r",
            "litert:builtin",
            "--threads",
            1,
            "--time",
            0.5,
            "--max-memory",
            "1G",
        ],
    ),
    "eval": (
        edgegauge.evaluate,
        {
            "models": "my net.tflite",
            "data": "images",
            "limit": 6,
            "time": 0.01,
            "mean": (0.5,),
            "std": [255],
        },
        ["eval", "my net.tflite", "--data", "images", "--limit", 6, "--time", 0.01, "--bgr"],
    ),
    "validate": (
        edgegauge.validate,
        {"model": "my net.tflite", "rules": "cup.toml"},
        ["validate", "my net.tflite", "--rules", "ovic-classify"],
    ),
    "score": (
        edgegauge.score,
        {"model": "my net.tflite", "rules": "cup.toml", "data": "images", "limit": 6},
        ["score", "my net.tflite", "--rules", "cup.toml", "--data", "images"],
    ),
    "profile": (
        edgegauge.profile,
        {"models": "my net.tflite", "time": 0.01},
        ["profile", "my net.tflite", "--time", 0.01, "--trace", "t.json"],
    ),
    "micro": (
        edgegauge.micro,
        {"model": "my net.tflite", "ram": 2**20, "time": 0.01},
        ["micro", "my net.tflite", "--flash", "1K", "--time", 0.01],
    ),
    "import": (
        edgegauge.import_logs,
        {"logs": "phone.log"},
        ["import", "phone.log", "--runtime", "ncnn"],
    ),
    "suite": (
        edgegauge.run_suite,
        {"suite": "suite.toml", "runs": 2},
        ["run", "suite.toml", "--runs", 2],
    ),
}


@pytest.fixture
def folder(tmp_path, net, pictures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(net, "my net.tflite")
    shutil.copytree(pictures.folder, "images")
    np.save("x.npy", np.random.default_rng(0).random((2, 1, 24, 24, 3), np.float32))
    texts = {
        "cup.toml": RULES,
        "phone.log": LOG,
        "suite.toml": 'models = ["my net.tflite"]\nruntimes = "litert"',
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("origin", ["python", "command line"])
@pytest.mark.parametrize("kind", CALLS)
def test_each_kind_of_record(kind, origin, folder):
    function, arguments, words = CALLS[kind]
    if kind == "micro":
        need_runtime("tflite-micro")
    if origin == "python":
        first = function(**arguments)
    else:
        cli(*words, "--json", "first.json", "--html=first.html")
        first = edgegauge.load_record("first.json")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    again = cli(*repeat_of(first)[1:], "--json", "-", cwd=folder.parent)
    assert measured(json.loads(again.stdout)) == measured(json.loads(edgegauge.to_json(first)))
    assert again.returncode == (not first.succeeded)
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_compare_keeps_its_records_when_latest_moves_on(net, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path))
    quick(net, "litert"), quick(net, "litert")
    cli("compare", "latest~1", "latest", "--fail-if-slower", "7%", "--json", tmp_path / "c.json")
    first = edgegauge.load_record(tmp_path / "c.json")
    quick(net, "litert:builtin")
    again = json.loads(cli(*repeat_of(first)[1:], "--json", "-").stdout)
    assert again["rows"] == json.loads(edgegauge.to_json(first))["rows"]


def test_an_older_record_gives_what_it_holds():
    record = edgegauge.load_record(FIXTURES / "released/format1/eval.json")
    command = ["edgegauge", "eval", "m", "--html", "r.html", "--json=r.json", "--data", "d"]
    older = reloaded(record, command=command, repeat=None)
    assert repeat_of(older) == ["edgegauge", "eval", "m", "--data", "d"]
    page = edgegauge.render(reloaded(record, command=None, repeat=None), "markdown")
    assert "does not hold its arguments" in page and "edgegauge eval" not in page
