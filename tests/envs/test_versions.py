"""Installing from a list of tested versions, with the real uv and an index of tiny wheels."""

import dataclasses
import functools
import hashlib
import http.server
import itertools
import json
import shutil
import subprocess
import sys
import threading
import warnings
import zipfile
from pathlib import Path

import pytest
from support import cli, need_program, need_zig, only_row

import edgegauge
from edgegauge.envs import conda, tools, versions
from edgegauge.envs.libraries import has_outdated_libraries, installed_folder
from edgegauge.envs.marker import COMPLETE, read_marker
from edgegauge.envs.platforms import host_platform
from edgegauge.envs.wheels import is_outdated_on_board, unpack_for_board
from edgegauge.errors import InstallError, VersionsWarning
from edgegauge.runtimes.registry import find_runtime
from edgegauge.targets.local import execute_here
from edgegauge.worker.runtimes import ncnn

TOOL = tools.Tool("sample", "a test", "1 kB", ("sample>=1",))


def add_wheel(index, name, version, *, needs=(), tag="py3-none-any"):
    (index / name).mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(index / name / f"{name}-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields, ""]))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.refusal and self.server.refused in self.path:
            self.send_error(self.server.refusal)
        else:
            super().do_GET()


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder = tmp_path / "index"
    for version in ("1.0", "2.0"):
        add_wheel(folder, "sample", version, needs=["part"])
        add_wheel(folder, "part", version)
    add_wheel(folder, "part", "1.5", tag="py3-none-win_amd64")
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.refusal, server.refused = folder, None, ""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("UV_NO_CACHE", "1")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path / "envs"))
        yield server
        server.shutdown()


@pytest.fixture
def pin(index, tmp_path, monkeypatch):
    """Writes a list. Unexpected warnings are errors."""
    folder = tmp_path / "tested lists"
    folder.mkdir()
    monkeypatch.setattr(versions, "LISTS", folder)
    monkeypatch.setitem(tools.TOOLS, TOOL.name, TOOL)
    with warnings.catch_warnings(action="error", category=VersionsWarning):
        yield lambda *lines, name="sample": (folder / f"{name}.txt").write_text("\n".join(lines))


def installed():
    return TOOL.version(), TOOL.version("part")


def use(tmp_path):
    assert execute_here([TOOL.python, "-c", "import sample, part"], 60, tmp_path).status == 0


def test_the_listed_versions_are_installed_though_there_are_newer_ones(pin, tmp_path):
    pin("sample==1.0", "part==1.0", "only-for-another-platform==3")
    assert edgegauge.install("sample") == "1.0"
    assert installed() == ("1.0", "1.0")
    use(tmp_path)


def test_a_changed_list_is_offered_and_installed_only_when_asked(pin, tmp_path):
    pin("sample==1.0", "part==1.0")
    edgegauge.install("sample")
    pin("# A comment and another order change nothing.", "part==1.0", "sample==1.0")
    assert not TOOL.is_outdated

    pin("sample==1.0", "part==2.0")
    with pytest.warns(VersionsWarning, match="Run `edgegauge install sample` to renew it"):
        use(tmp_path)
    assert installed() == ("1.0", "1.0")
    edgegauge.install("sample")
    assert installed() == ("1.0", "2.0")
    use(tmp_path)


def test_an_empty_marker_and_a_changed_range_count_as_changed(pin):
    pin("sample==1.0", "part==1.0")
    edgegauge.install("sample")
    assert dataclasses.replace(TOOL, requirements=("sample>=1", "part")).is_outdated
    (TOOL.folder / COMPLETE).write_text("")
    assert TOOL.is_outdated and TOOL.version() == "1.0"


def test_a_list_that_cannot_be_met_gives_way_to_the_ranges_and_says_so_once(pin, index, tmp_path):
    pin("sample==1.0", "part==1.5")
    with pytest.warns(VersionsWarning, match="cannot be installed on this platform.*part"):
        edgegauge.install("sample")
    assert installed() == ("2.0", "2.0") and read_marker(TOOL.folder).from_ranges
    use(tmp_path)
    index.refusal = 503
    assert edgegauge.install("sample") == "2.0"
    pin("sample==1.0", "part==1.0")
    assert TOOL.is_outdated


@pytest.mark.parametrize(
    ("status", "path"), [(503, "/"), (403, "/"), (503, "part-1.0"), (404, "part-1.0")]
)
def test_a_failing_index_is_not_an_unmet_list_and_leaves_the_old_environment(
    pin, index, status, path
):
    pin("sample==1.0", "part==2.0")
    edgegauge.install("sample")
    pin("sample==1.0", "part==1.0")
    index.refusal, index.refused = status, path
    with pytest.raises(InstallError, match="sample could not be installed") as raised:
        edgegauge.install("sample")
    assert not isinstance(raised.value, versions.UnmetError)
    assert installed() == ("1.0", "2.0") and TOOL.is_outdated
    subprocess.run([TOOL.python, "-c", "import sample"], check=True)


def test_being_offline_is_not_an_unmet_list(pin, monkeypatch):
    pin("sample==1.0", "part==1.0")
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(InstallError) as raised:
        edgegauge.install("sample")
    assert not isinstance(raised.value, versions.UnmetError) and not TOOL.folder.exists()


def test_a_renewal_that_was_killed_has_not_lost_the_old_environment(pin, index):
    pin("sample==1.0", "part==1.0")
    edgegauge.install("sample")
    TOOL.folder.rename(TOOL.folder.with_suffix(".earlier"))
    (TOOL.folder / "bin").mkdir(parents=True)
    index.refusal = 503
    assert edgegauge.install("sample") == "1.0"


def test_a_renewal_keeps_the_interpreter(pin, monkeypatch):
    pin("sample==1.0", "part==1.0")
    edgegauge.install("sample", python=sys.executable)
    first = TOOL.python.resolve()
    pin("sample==2.0", "part==1.0")
    monkeypatch.setattr(sys, "executable", "/absent/python")
    assert edgegauge.install("sample") == "2.0" and TOOL.python.resolve() == first


def test_a_boards_wheels_follow_their_list_or_else_the_ranges(pin, index, tmp_path):
    def unpack(folder):
        unpack_for_board(ncnn.RUNTIME, "aarch64", "2.36", "3.12", folder)
        return sorted(path.stem for path in folder.glob("*.dist-info")), read_marker(folder)

    for name, version in [("ncnn", "9.0"), ("ncnn", "9.1"), ("numpy", "2.0"), ("numpy", "2.1")]:
        add_wheel(index.folder, name, version)
    pin("ncnn==9.0", "numpy==2.0", name="boards")
    found, marker = unpack(tmp_path / "first")
    assert found == ["ncnn-9.0", "numpy-2.0"] and not is_outdated_on_board(ncnn.RUNTIME, marker)

    pin("ncnn==9.0", "numpy==2.2", name="boards")
    assert is_outdated_on_board(ncnn.RUNTIME, marker)
    with pytest.warns(VersionsWarning, match="ncnn for aarch64, Python 3.12"):
        found, marker = unpack(tmp_path / "second")
    assert found == ["ncnn-9.1", "numpy-2.1"] and not is_outdated_on_board(ncnn.RUNTIME, marker)


def test_doctor_and_install_on_the_command_line(index):
    def untested():
        return " ".join(cli("doctor", "-r", "litert:builtin").stdout.split())

    add_wheel(index.folder, "pnnx", tools.PNNX.tested.read()["pnnx"])
    assert cli("install", "pnnx").returncode == 0
    (tools.PNNX.folder / COMPLETE).write_text("")
    assert "run `edgegauge install pnnx` to renew it" in untested()
    assert "renewing pnnx" in cli("install", "pnnx").stderr
    assert "tested versions" not in untested()


def test_fetched_libraries_are_renewed_when_their_release_changes(onnx_net, tmp_path, monkeypatch):
    need_zig()
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path))
    declared, platform = find_runtime("onnxruntime").declared, host_platform()
    edgegauge.install("onnxruntime", native=True)
    assert not has_outdated_libraries(declared, platform)
    newer = declared._replace(native=declared.native._replace(wheel="onnxruntime==99"))
    assert has_outdated_libraries(newer, platform)

    (installed_folder(declared, platform) / COMPLETE).unlink()
    with pytest.warns(VersionsWarning, match="`edgegauge install onnxruntime --native`"):
        assert only_row(onnx_net, "onnxruntime,worker=native").status == "ok"
    edgegauge.install("onnxruntime", native=True)
    assert not has_outdated_libraries(declared, platform)

    own = shutil.copytree(installed_folder(declared, platform), tmp_path / "own")
    edgegauge.install("onnxruntime", source=own)
    assert not has_outdated_libraries(newer, platform)


@pytest.fixture
def conda_tool(pin, index, tmp_path, monkeypatch):
    """A tool from a channel that has two versions, each in a CPU build and a preferred other."""
    need_program("micromamba")
    folder, packages = index.folder / "channel" / "noarch", {}
    folder.mkdir(parents=True)
    for version, (number, build) in itertools.product(("1.0", "2.0"), enumerate(("cpu", "gpu"))):
        about = {"name": "sample", "version": version, "build": build, "build_number": number}
        content = tmp_path / f"sample-{version}-{build}"
        (content / "info").mkdir(parents=True)
        (content / "info/index.json").write_text(json.dumps(about))
        (content / "info/paths.json").write_text('{"paths": [], "paths_version": 1}')
        path = Path(shutil.make_archive(folder / content.name, "bztar", content, "info"))
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        packages[path.name] = {**about, "sha256": digest, "size": path.stat().st_size}
    (folder / "repodata.json").write_text(json.dumps({"packages": packages}))
    address = f"http://127.0.0.1:{index.server_port}/channel"
    monkeypatch.setattr(conda, "CHANNEL", ("--override-channels", "--channel", address))
    for variable in ("MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "mamba"))
    tool = dataclasses.replace(TOOL, requirements=("sample=*=cpu*",), from_conda=True)
    monkeypatch.setitem(tools.TOOLS, tool.name, tool)
    return lambda: [path.stem for path in tool.folder.glob("conda-meta/*.json")]


def test_conda_follows_the_list_or_else_the_ranges(pin, conda_tool):
    pin("sample==1.0")
    edgegauge.install("sample")
    assert conda_tool() == ["sample-1.0-cpu"]
    pin("sample==1.5")
    with pytest.warns(VersionsWarning, match="cannot be installed on this platform"):
        edgegauge.install("sample")
    assert conda_tool() == ["sample-2.0-cpu"]


@pytest.mark.parametrize("status", [403, 503])
def test_a_failing_conda_channel_is_not_an_unmet_list(pin, conda_tool, index, status):
    pin("sample==1.0")
    index.refusal = status
    with pytest.raises(InstallError, match=r"micromamba said: \S") as raised:
        edgegauge.install("sample")
    assert not isinstance(raised.value, versions.UnmetError)


def test_llama_cpp_is_compiled_only_where_there_is_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert tools.choose_build("llama.cpp").from_conda
    (tmp_path / "c++").touch(0o755)
    assert "minutes" in tools.choose_build("llama.cpp").description
    assert tools.choose_build("llama.cpp", prebuilt=True).from_conda
