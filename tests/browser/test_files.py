"""The packages that `install browser` fetches, the exported page, and the page's own code."""

import json
import subprocess
import sys
from pathlib import Path

import models
import numpy as np
import pytest
from PIL import Image
from support import ROOT, cli, need_browser, need_test_tool, quick

import edgegauge
from edgegauge.envs import browser_packages


@pytest.mark.parametrize("command", [["tsc"], ["biome", "ci", "--error-on-warnings"]])
def test_the_scripts_are_typed_and_linted(command):
    program = need_test_tool("web") / "node_modules" / ".bin" / command[0]
    done = subprocess.run([program, *command[1:]], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_package_that_is_not_the_published_one_installs_nothing(net, tmp_path):
    folder = {"EDGEGAUGE_ENVS_DIR": str(tmp_path / "envs")}
    assert (
        "npm pack onnxruntime-web@"
        in cli("install", "browser", "--from", tmp_path, **folder).stderr
    )
    package = browser_packages.PACKAGES[0]
    (tmp_path / f"{package.name}-{package.version}.tgz").write_bytes(b"other")
    assert "SHA-512" in cli("install", "browser", "--from", tmp_path, **folder).stderr
    done = cli("run", net, "--target", "browser:local", **folder)
    assert done.returncode == 2 and "edgegauge install browser" in done.stderr


def answer_of(browser, exported, file):
    server = [sys.executable, Path(exported).with_name("example.py")]
    with subprocess.Popen(
        server, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            link, page = process.stdout.readline().split()[-1], browser.new_page()
            page.goto(link)
            page.set_input_files("input", file, timeout=60_000)
            page.wait_for_selector("#answer:not(:empty), #status:has-text('Error')", timeout=60_000)
            return page.inner_text("#status"), page.inner_text("#answer").splitlines()
        finally:
            page.close()
            process.terminate()


def test_an_exported_page_gives_the_models_answer_for_an_image(browser, net, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (models.SIDE, models.SIDE, 3), np.uint8)
    Image.fromarray(pixels).save(image := tmp_path / "a.png")
    flags = {"mean": (100, 110, 120), "std": (50, 60, 70), "threads": 2, "export": tmp_path / "out"}
    record = quick(net, target=need_browser(), inputs=image, **flags)
    expected = models.classifier_in_numpy((pixels[None] - flags["mean"]) / flags["std"]).ravel()
    for row in record.rows:
        (written,) = edgegauge.export(record, row=row.id, to=tmp_path / row.runtime)
        status, lines = answer_of(browser, written.path, image)
        best = json.loads(lines[0])
        assert status == "Ready, on wasm with threads=2."
        assert (best["class"], best["score"]) == (
            expected.argmax(),
            pytest.approx(expected.max(), 1e-3),
        )
    Image.fromarray(np.dstack([pixels, pixels[..., 0]])).save(image)
    assert "transparency" in answer_of(browser, written.path, image)[0]


def test_an_exported_page_takes_tensors_where_the_inputs_are_unknown(browser, tmp_path):
    model = models.write_onnx(
        tmp_path / "it's #1.onnx", "(float[1,3] x) => (float[1,3] y) { y = Add(x, x) }"
    )
    (row,) = quick(model, "onnxruntime", target=need_browser(), export=tmp_path / "out").rows
    np.save(tmp_path / "x.npy", np.array([[1, 2, 3]], "f"))
    assert answer_of(browser, row.exported, tmp_path / "x.npy")[1] == ["y [1,3]: 2 4 6"]
