"""What is measured is what was hashed, and a damaged cache only costs time."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import models
import pytest
from support import COMMAND, cli, need_runtime, need_tool, quick, verdicts

import edgegauge
from edgegauge import EdgegaugeError
from edgegauge.envs import tools
from edgegauge.envs.cache import cached


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def zero_a_block(path):
    status, size = path.stat(), path.stat().st_size
    with path.open("r+b") as file:
        file.seek(size // 3)
        file.write(bytes(size // 3))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = [zero_a_block, lambda path: os.truncate(path, path.stat().st_size // 2), os.remove]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("spared", ["", ".sums"])
def test_every_damaged_entry_is_built_again(damage, spared, cache, net):
    runtimes = ["onnxruntime", "litert,cache=on"]
    assert verdicts(quick(net, runtimes)) == [("ok", "ok")] * 2
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert {"converted", "facts", "scratch"} <= {p.relative_to(cache).parts[0] for p in files}
    for path in (path for path in files if not spared or path.suffix != spared):
        damage(path)
    assert verdicts(quick(net, runtimes)) == [("ok", "ok")] * 2


@pytest.mark.parametrize("moment", ["convert", "check", "tim"])
@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_model_that_is_replaced_gives_no_result_and_spoils_no_later_run(
    moment, replace, cache, tmp_path
):
    need_runtime("mnn")
    model = models.classifier_tflite(tmp_path / "m.tflite")
    others = [models.classifier_tflite(tmp_path / "other.tflite", seed=1)]

    def progress(text, done):
        if moment in text and others:
            replace(others.pop(), model)

    with pytest.raises(EdgegaugeError, match="was replaced, changed or removed"):
        quick(model, ["litert", "mnn"], progress=progress)
    models.classifier_tflite(model)
    assert verdicts(quick(model, ["litert", "mnn"])) == [("ok", "ok")] * 2


def test_a_model_that_is_only_written_again_is_the_same_model(cache, tmp_path):
    model = models.classifier_tflite(tmp_path / "m.tflite")
    record = quick(model, "litert", progress=lambda text, done: model.touch())
    assert verdicts(record) == [("ok", "ok")]


def test_pruning_removes_old_entries_and_nothing_else(cache):
    old, new = (
        cached("converted", key * 24, lambda folder: (folder / "m").write_bytes(bytes(2**20)))
        for key in "ab"
    )
    for path in (*cache.glob("converted/a*"), old / "m"):
        os.utime(path, (0, 0))
    strangers = [cache / "converted" / "mine.onnx", cache / "notes.txt"]
    for path in strangers:
        path.touch()
    assert " 2  converted and repaired models" in cli("cache").stdout
    assert "Add --prune" in cli("cache", "--unused-for", "30d").stderr
    assert "removed 1" in cli("cache", "--prune", "--unused-for", "30d").stdout
    assert new.exists() and not old.exists()
    cli("cache", "--prune")
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == strangers


class Pruning:
    """Starts `cache --prune` on the first call, and returns once that waits or has ended."""

    process = None

    def __call__(self, *ignored):
        if not self.process:
            # With a lock of its own on the host, as beside a job that measures on a device.
            lock = os.environ["EDGEGAUGE_CACHE_DIR"] + "-lock"
            self.process = subprocess.Popen(
                [*COMMAND, "cache", "--prune"],
                env=os.environ | {"EDGEGAUGE_LOCK_DIR": lock},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            self.said = self.process.stdout.readline()

    def assert_it_waited(self, cache):
        assert self.said.startswith("waiting for the edgegauge commands that use the cache")
        assert "removed" in self.process.communicate()[0] and self.process.returncode == 0
        assert not [path for path in cache.rglob("*") if path.is_file()]


def test_pruning_waits_for_a_command(cache, net):
    prune = Pruning()
    record = quick(net, "onnxruntime", progress=lambda text, done: "check" in text and prune())
    assert verdicts(record) == [("ok", "ok")]
    prune.assert_it_waited(cache)


def test_pruning_waits_for_a_download(cache, net, tmp_path):
    prune = Pruning()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(net.stat().st_size))
            self.send_header("ETag", '"1"')
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(net.read_bytes()[:100])
            if self.path.endswith(".tflite"):
                prune()
            self.wfile.write(net.read_bytes()[100:])

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = cli("run", "hf://me/net/net.tflite", "-r", "litert", "--runs", 1, **hub)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    prune.assert_it_waited(cache)


def test_pruning_waits_for_an_installation(cache, monkeypatch):
    need_tool("pnnx")
    prune = Pruning()
    monkeypatch.setattr(tools, "_recover", prune)
    monkeypatch.setattr(tools, "_replace", prune)
    assert edgegauge.install("pnnx")
    prune.assert_it_waited(cache)
