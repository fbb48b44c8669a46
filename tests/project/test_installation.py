"""Installed outside the checkout, with only the base dependencies, the main job runs.

The installers and the dependencies are at their tested versions. With EDGEGAUGE_TEST_NEWEST set,
they are the newest releases, which is what a user gets.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import uv
from support import DEVELOPMENT_LIST, ROOT, need_program

import edgegauge
from edgegauge.envs.versions import LISTS

IS_NEWEST = bool(os.environ.get("EDGEGAUGE_TEST_NEWEST"))
# Each takes half a minute, so the usual run has every origin and every installer only once.
WAYS = [("wheel", "uv"), ("git", "pip"), *([("wheel", "pip"), ("git", "uv")] if IS_NEWEST else [])]
OUR_UV = uv.find_uv_bin()
CONSTRAINTS = ("UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT")


def call(*command, cwd=None):
    dropped = ("PYTHONPATH", *CONSTRAINTS)
    environment = {key: value for key, value in os.environ.items() if key not in dropped}
    if not IS_NEWEST:
        environment |= dict.fromkeys(CONSTRAINTS, DEVELOPMENT_LIST.path.as_uri())
    return subprocess.check_output(command, cwd=cwd, env=environment, text=True)


def copy_source(source):
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)


def build_wheel(source):
    call(OUR_UV, "build", "--quiet", "--python", sys.executable, cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    assert wheel.name.startswith(f"edgegauge-{edgegauge.__version__}-")
    with zipfile.ZipFile(wheel) as archive:
        lists = {f"edgegauge/envs/lists/{path.name}" for path in LISTS.iterdir()}
        assert lists <= set(archive.namelist())
    return wheel


def git_url(source):
    git = [need_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Test"]):
        call(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def install(installer, requirement, environment):
    """The installer lies in an environment of its own, so that `environment` starts empty."""
    home, python = environment.with_name("installer"), environment / "bin" / "python"
    for folder in (home, environment):
        call(OUR_UV, "venv", "--quiet", "--python", sys.executable, folder)
    call(OUR_UV, "pip", "install", "--quiet", "--upgrade", "--python", home, installer)
    if installer == "uv":
        call(home / "bin/uv", "pip", "install", "--quiet", "--python", python, requirement)
    else:
        call(home / "bin/pip", "--python", python, "install", "-q", "--no-compile", requirement)


@pytest.mark.parametrize(("origin", "installer"), WAYS)
def test_an_installed_copy_runs_the_main_job(origin, installer, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    copy_source(source)
    install(installer, build_wheel(source) if origin == "wheel" else git_url(source), environment)
    shutil.rmtree(source)

    command = [environment / "bin/edgegauge", "run", "zoo:mobilenet_v2", "--runs=4"]
    record = json.loads(call(*command, "--json=-", cwd=tmp_path))
    assert record["edgegauge"] == edgegauge.__version__
    rows = {row["runtime"]: (row["status"], row["check"]) for row in record["rows"]}
    for status, check in (rows["litert"], rows["onnxruntime"]):
        assert status == "ok" and check["verdict"] == "ok"
    missing = subprocess.run([*command, "-r", "ncnn"], capture_output=True, text=True)
    assert missing.returncode == 1 and "pip install ncnn" in missing.stdout
    # Every documented name imports without an extra.
    call(environment / "bin/python", "-c", "from edgegauge import *", cwd=tmp_path)
