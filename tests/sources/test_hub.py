"""`hf://` through the real client, against a stand-in for the Hub on loopback."""

import hashlib
import http.server
import json
import os
import threading

import models
import pytest
from checkpoints import write_gguf
from support import cli, need_tool

from edgegauge.sources import hub as hub_source


@pytest.fixture
def hub(tmp_path):
    folder = tmp_path / "owner/repo/resolve/main/onnx"
    folder.mkdir(parents=True)
    models.classifier_onnx(folder / "net.onnx", save_as_external_data=True, location="net.data")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def send_head(self):
            """The file `status` holds an error with which to answer everything."""
            if (tmp_path / "status").exists():
                return self.send_error(int((tmp_path / "status").read_text()))
            return super().send_head()

        def end_headers(self):
            file = tmp_path / self.path.lstrip("/")
            content = file.read_bytes() if file.is_file() else b""
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            super().end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1"}
        server.shutdown()


def test_a_damaged_download_is_fetched_again(hub, tmp_path):
    def inspect():
        command = "inspect", "hf://owner/repo/onnx/net.onnx"
        assert cli(*command, **hub, EDGEGAUGE_CACHE_DIR=str(tmp_path / "cache")).returncode == 0

    inspect()
    (weights,) = tmp_path.glob("cache/hub/*/onnx/net.data")
    content, status = weights.read_bytes(), weights.stat()
    weights.write_bytes(bytes(len(content)))
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    inspect()
    assert weights.read_bytes() == content


def test_a_cached_copy_is_used_in_silence_only_if_it_is_current(hub, tmp_path):
    def measured(command="inspect", *flags, **more):
        address, cache = "hf://owner/repo/onnx/net.onnx", str(tmp_path / "cache")
        environment = hub | more | {"EDGEGAUGE_CACHE_DIR": cache}
        found = json.loads(cli(command, address, *flags, "--json=-", **environment).stdout)
        model = found["model"] if command == "inspect" else found["models"][0]
        return model["sha256"], [each for each in model["warnings"] if "hf://" in each]

    first, warnings = measured()
    assert not warnings and measured() == (first, [])
    data = tmp_path / "owner/repo/resolve/main/onnx/net.data"
    data.write_bytes(bytes(data.stat().st_size))
    for status in ("401", "403", "500"):
        (tmp_path / "status").write_text(status)
        digest, (warning,) = measured("run", "-r", "onnxruntime", "--runs=1")
        assert digest == first and status in warning and "may be outdated" in warning
    (tmp_path / "status").unlink()
    digest, (warning,) = measured(HF_HUB_OFFLINE="1")
    assert digest == first and "HF_HUB_OFFLINE" in warning
    digest, warnings = measured()
    assert digest != first and not warnings


def test_a_file_that_the_hub_has_dropped_is_not_taken_from_the_cache(hub, tmp_path):
    command = "inspect", "hf://owner/repo/onnx/net.onnx"
    environment = hub | {"EDGEGAUGE_CACHE_DIR": str(tmp_path / "cache")}
    assert cli(*command, **environment).returncode == 0
    (tmp_path / "owner/repo/resolve/main/onnx/net.onnx").unlink()
    finished = cli(*command, **environment)
    assert finished.returncode == 2 and "could not be downloaded" in finished.stderr


def test_a_hub_model_is_fetched_with_its_external_data(hub):
    finished = cli(
        "run", "hf://owner/repo/onnx/net.onnx", "-r", "onnxruntime", "--runs=1", "--json=-", **hub
    )
    assert json.loads(finished.stdout)["rows"][0]["check"]["verdict"] == "ok"


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://owner/repo/absent.onnx", "could not be downloaded"),
        ("hf://owner", "names no model"),
    ],
)
def test_a_wrong_address_is_exit_2(address, message, hub):
    finished = cli("run", address, **hub)
    assert finished.returncode == 2 and message in finished.stderr


@pytest.mark.parametrize(
    ("address", "revision"),
    [
        ("hf://owner/repo@refs/pr/1/onnx/net.onnx", "refs/pr/1"),
        ("hf://owner/repo@refs%2Fpr%2F1/onnx/net.onnx", "refs/pr/1"),
        ("hf://models/owner/repo@v2/onnx/net.onnx", "v2"),
        ("hf://models/owner/repo/onnx/net.onnx", None),
    ],
)
def test_addresses_are_read_as_the_hubs_own_client_reads_them(
    address, revision, monkeypatch, tmp_path
):
    asked, path = [], models.classifier_onnx(tmp_path / "net.onnx")
    monkeypatch.setattr(hub_source, "fetch", lambda *parts: asked.append(parts) or path)
    hub_source.download(address)
    assert asked == [("owner/repo", revision, "onnx/net.onnx")]


def test_a_plain_404_means_that_a_repository_lacks_the_file(hub, tmp_path):
    need_tool("pytorch")
    (tmp_path / "owner/repo/resolve/main/config.json").write_text("{}")
    assert "has no model.safetensors" in cli("run", "hf://owner/repo", **hub).stderr


def test_every_part_of_a_split_gguf_is_fetched(hub, tmp_path):
    for number in (1, 2):
        write_gguf(tmp_path / f"owner/repo/resolve/main/m-0000{number}-of-00002.gguf", 8)
    model, cache = "hf://owner/repo/m-00001-of-00002.gguf", tmp_path / "cache"
    done = cli("llm", model, "-r", "mnn", **hub, EDGEGAUGE_CACHE_DIR=str(cache))
    assert "Add -r llama.cpp" in done.stderr and len([*cache.glob("hub/*/*.gguf")]) == 2
