"""Other packages add formats, converters, runtimes, programs and snippets by entry points."""

import json
import os
import subprocess
import sys

import models
import numpy as np
import pytest
import uv
from support import ROOT, cli

from edgegauge.convert.routes import CONVERTERS, find_routes

BRIEFLY = ["--runs=2", "--json=-"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The environment in which examples/plugin is installed."""
    site = tmp_path_factory.mktemp("site")
    install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target"]
    subprocess.run([uv.find_uv_bin(), *install, site, ROOT / "examples" / "plugin"], check=True)
    return {"PYTHONPATH": str(site)}


def announce(folder, group, name, source, attribute=""):
    """Installs a package of one module, as pip would."""
    (folder / "extra.py").write_text(source)
    (info := folder / "extra-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[edgegauge.{group}]\n{name} = extra{attribute}\n")
    return {"PYTHONPATH": str(folder)}


def conformance(*arguments, **environment):
    command = [sys.executable, "-m", "edgegauge.conformance", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.slow
def test_one_package_adds_a_format_a_converter_a_runtime_and_a_snippet(example, net, tmp_path):
    arguments = ["-r", "onnx-reference", "--export", tmp_path, *BRIEFLY]
    (row,) = json.loads(cli("run", net, *arguments, **example).stdout)["rows"]
    assert (row["check"]["verdict"], row["route"][-1]) == ("ok", "onnx2json")

    (exported,) = tmp_path.rglob("*.onnxjson")
    arguments = ["-r", "onnx-reference", "--time=1", "--json=-"]
    record = json.loads(cli("tune", exported, *arguments, **example).stdout)
    namespace, image = {}, np.random.default_rng(0).random((1, models.SIDE, models.SIDE, 3), "f")
    exec(record["search"]["snippet"], namespace)
    (name,) = namespace["evaluator"].input_names
    (scores,) = namespace["run"]({name: image.transpose(0, 3, 1, 2)})
    assert scores == pytest.approx(models.classifier_in_numpy(image), abs=1e-5)

    exported.write_bytes(exported.read_bytes()[:2000])
    assert "like an ONNX JSON model, but is truncated" in cli("run", exported, **example).stderr


@pytest.mark.slow
def test_the_conformance_suite_passes_a_good_adapter_and_fails_a_bad_one(example, onnx_net, net):
    passed = conformance("onnx-reference", onnx_net, **example)
    assert passed.returncode == 0 and "FAIL" not in passed.stdout, passed.stdout + passed.stderr
    failed = conformance("faulty,fault=nan", net)
    assert failed.returncode == 1 and "FAIL gives right outputs" in failed.stdout


@pytest.mark.parametrize("group", ["runtimes", "formats", "converters", "programs", "targets"])
@pytest.mark.parametrize(
    "source", ["import absent_module", "raise SystemExit(3)", "THING = RUNTIME = 1"]
)
def test_a_broken_plug_in_costs_a_warning(group, source, net, tmp_path):
    broken = announce(tmp_path, group, "broken", source, "" if group == "runtimes" else ":THING")
    finished = cli("run", net, "-r", "onnxruntime", "--runs=1", **broken)
    assert finished.returncode == 0
    assert finished.stderr.count(f'warning: the {group[:-1]} plug-in "broken" cannot be') == 1


def test_asking_for_a_broken_runtime_gives_the_cause(net, tmp_path):
    broken = announce(tmp_path, "runtimes", "broken", "import absent_module")
    finished = cli("run", net, "-r", "broken", **broken)
    assert finished.returncode == 2
    assert "absent_module" in finished.stderr.splitlines()[-1]


BOX = """
import os, sys
from edgegauge.extending import RemoteTarget, TargetKind

class Box(RemoteTarget):
    def __init__(self, home):
        self.name, self.folder, self.lock = f"box:{home}", f"{home}/edgegauge", home

    def shell_command(self, line):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])
        return ["env", "-i", f"PATH={path}", "sh", "-c", line]

    def explain(self, said):
        return said

KIND = TargetKind("box", ("box:FOLDER",), Box)
"""


def test_a_package_adds_a_kind_of_target(net, tmp_path):
    environment = announce(tmp_path, "targets", "box", BOX, ":KIND")
    (home := tmp_path / "home").mkdir()
    targets = ["local", f"box:{home}"]
    arguments = [f"--target={each}" for each in targets]
    record = json.loads(cli("run", net, "-r", "litert", *arguments, *BRIEFLY, **environment).stdout)
    assert [(r["target"], r["check"]["verdict"]) for r in record["rows"]] == [
        (each, "ok") for each in targets
    ]
    assert (home / "edgegauge").is_dir()
    assert cli("clean", arguments[1], **environment).returncode == 0
    assert not any(home.iterdir())
    refusal = cli("run", net, "--target=box", **environment)
    assert refusal.returncode == 2 and " or box:FOLDER." in refusal.stderr


def test_replacing_a_built_in_is_announced(net, tmp_path):
    source = "from edgegauge.worker.runtimes.litert import RUNTIME"
    finished = cli(
        "run", net, "-r", "litert", "--runs=1", **announce(tmp_path, "runtimes", "x", source)
    )
    assert finished.returncode == 0
    assert 'the package extra replaces the runtime "litert"' in finished.stderr


@pytest.mark.parametrize(
    ("source", "target", "routes"),
    [
        ("tflite", "onnx", ["tflite-to-onnx", "tf2onnx"]),
        ("tflite", "mnn", ["mnnconvert", "tflite-to-onnx mnnconvert"]),
        ("tflite", "ncnn", ["tflite-to-onnx pnnx", "tf2onnx pnnx"]),
        ("tflite", "nb:arm", ["tflite-to-onnx x2paddle opt-arm"]),
        ("onnx", "tflite", ["onnx2tf"]),
        ("onnx", "mnn", ["mnnconvert"]),
        ("onnx", "ncnn", ["pnnx"]),
        ("mnn", "onnx", []),
    ],
)
def test_routes_follow_from_what_converters_declare(source, target, routes):
    names = {id(each): name for name, each in CONVERTERS.all.items()}
    assert [
        " ".join(names[id(s)] for s in route) for route in find_routes(source, target)
    ] == routes
