"""Installed outside the checkout, with only the base dependencies, the main job runs."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import uv
from support import ROOT, need_program


def call(*command, cwd=None):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(origin, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        call(uv.find_uv_bin(), "build", "--quiet", "--python", sys.executable, cwd=source)
        (requirement,) = (shutil.move(path, tmp_path) for path in source.glob("dist/*.whl"))
    else:
        git = [need_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Test"]):
            call(*git, *arguments, cwd=source)
        requirement = f"git+{source.as_uri()}"
    call(uv.find_uv_bin(), "venv", "--quiet", "--python", sys.executable, environment)
    call(uv.find_uv_bin(), "pip", "install", "--quiet", "--python", environment, requirement)
    shutil.rmtree(source)

    command = [environment / "bin/edgegauge", "run", "zoo:mobilenet_v1_0.25_96", "--runs=4"]
    rows = json.loads(call(*command, "--json=-", cwd=tmp_path))["rows"]
    assert [(row["runtime"], row["check"]["verdict"]) for row in rows[:2]] == [
        ("litert", "ok"),
        ("onnxruntime", "ok"),
    ]
    missing = subprocess.run([*command, "-r", "ncnn"], capture_output=True, text=True)
    assert missing.returncode == 1 and "pip install ncnn" in missing.stdout
