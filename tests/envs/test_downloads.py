"""What `install` fetches is verified."""

import functools
import hashlib
import http.server
import threading

import pytest

from edgegauge.envs.downloads import download
from edgegauge.envs.wheels import requirements_of
from edgegauge.errors import InstallError
from edgegauge.worker.runtimes import onnxruntime


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "lib.aar").write_bytes(b"library")
    (tmp_path / "into").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/lib.aar"
        server.shutdown()


@pytest.mark.parametrize("algorithm", ["sha256", "sha1"])
def test_an_archive_must_match_its_published_checksum(algorithm, publisher, tmp_path):
    download(publisher, tmp_path / "into")
    checksum = tmp_path / f"lib.aar.{algorithm}"
    checksum.write_text(hashlib.new(algorithm, b"library").hexdigest().upper() + "  lib.aar\n")
    download(publisher, tmp_path / "into")
    assert (tmp_path / "into/lib.aar").read_bytes() == b"library"
    checksum.write_text(hashlib.new(algorithm, b"another").hexdigest())
    with pytest.raises(InstallError, match="its publisher gives"):
        download(publisher, tmp_path / "into")


def test_a_board_with_python_3_10_gets_a_release_that_has_wheels_for_it():
    assert requirements_of(onnxruntime.RUNTIME, "3.10")[0] == "onnxruntime<1.24"
    assert requirements_of(onnxruntime.RUNTIME, "3.12")[0].startswith("onnxruntime>=")
