"""The native worker and supervisor themselves. The conformance tests cover their adapters."""

import functools
import http.server
import shutil
import subprocess
import threading
import zipfile

import models
import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from support import (
    FIXTURES,
    need_program,
    need_test_tool,
    need_zig,
    only_row,
    quick,
    verdicts,
)

import edgegauge
from edgegauge.envs import native_build
from edgegauge.envs.libraries import find_libraries
from edgegauge.envs.platforms import MACHINES, Platform, host_platform
from edgegauge.runtimes.registry import find_runtime

pytestmark = pytest.mark.usefixtures("_zig")
DATA = FIXTURES


@pytest.fixture
def _zig():
    need_zig()


def compile_c(*arguments):
    subprocess.run([need_program("cc"), *map(str, arguments)], check=True)


@pytest.fixture(scope="module", params=["sanitizers", "Android's declarations"])
def special_build(request, tmp_path_factory):
    """The second has the declarations that stand in for bionic's headers, against glibc."""
    path = tmp_path_factory.mktemp("build") / "native"
    flags = ["-DOWN_DECLARATIONS", "-fno-builtin"]
    if request.param == "sanitizers":
        flags = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    compile_c(*native_build.FLAGS, "-Werror", *flags, *native_build.sources(), "-ldl", "-o", path)
    return path


def test_supervisor_and_every_adapter_in_a_special_build(
    special_build, board, net, tmp_path, monkeypatch
):
    monkeypatch.setattr("edgegauge.targets.remote.native_executable", lambda _: special_build)
    tflite = f"litert,libraries={need_test_tool('tflite-c')}"
    record = quick(
        net,
        ["litert", tflite, "onnxruntime", "litert:nnapi"],
        target="ssh:bare",
        runs=2,
        cpus="big",
    )
    assert verdicts(record) == [*[("ok", "ok")] * 3, ("fallback", "unchecked")], record.rows
    assert {row.worker for row in record.rows} == {"native"}

    stateful = models.accumulator_tflite(tmp_path / "stateful.tflite")
    row = only_row(stateful, tflite, target="ssh:bare", rate=200, sustain=1)
    assert row.check.verdict == "ok" and row.paced.frames and row.sustained.windows

    graph = "(string[2] x, float y) => (string[2] a, float b) { a = Identity(x) b = Neg(y) }"
    awkward = models.write_onnx(tmp_path / "awkward.onnx", graph)
    assert only_row(awkward, "onnxruntime", target="ssh:bare").check.verdict == "ok"


@pytest.mark.parametrize("system", ["android", "linux"])
def test_the_shipped_builds_have_no_warning(system, monkeypatch, tmp_path):
    monkeypatch.setattr(native_build, "FLAGS", (*native_build.FLAGS, "-Werror"))
    getattr(native_build, f"_build_for_{system}")("aarch64", tmp_path)
    assert (tmp_path / native_build.EXECUTABLE).stat().st_size


@pytest.mark.parametrize("machine", MACHINES)
def test_the_android_build_is_what_androids_loader_demands(machine):
    with native_build.native_executable(Platform("android", machine)).open("rb") as file:
        elf = ELFFile(file)
        assert (elf["e_type"], elf["e_machine"]) == ("ET_DYN", f"EM_{machine.upper()}")
        assert next(elf.iter_segments("PT_INTERP")).get_interp_name() == "/system/bin/linker64"
        assert {segment["p_align"] for segment in elf.iter_segments("PT_LOAD")} == {16384}
        assert not next(elf.iter_segments("PT_GNU_STACK"))["p_flags"] & 1
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        needed = {tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"}
        assert needed == {"libc.so", "libdl.so"}
        assert not any(tag["d_tag"] in ("DT_TEXTREL", "DT_VERNEED") for tag in tags)
        imported = {symbol.name for symbol in elf.get_section_by_name(".dynsym").iter_symbols()}
        assert {"__libc_init", "__errno", "dlopen"} <= imported
        assert "__errno_location" not in imported


@pytest.mark.parametrize(
    ("runtime", "source", "cause"),
    [
        (
            "litert",
            'void TfLiteInterpreterCreate(){} char*TfLiteVersion(){return "2.3.0";}',
            "TensorFlow Lite 2.3.0",
        ),
        ("litert", "void LiteRtGetRuntimeAbiVersion(){}", "older than LiteRT 2.4.1"),
        (
            "litert",
            'int LiteRtGetRuntimeAbiVersion(char**v){*v="9.0";return 0;}'
            "void LiteRtCompiledModelGetDelegationMetrics(){}",
            "ABI 9.0",
        ),
        (
            "onnxruntime",
            'void*none(){return 0;} char*version(){return "1.2.0";} void*base[]={none,version};'
            "void*OrtGetApiBase(){return base;}",
            "1.2.0",
        ),
        ("ncnn", "void ncnn_net_create(){}", "lacks ncnn_"),
    ],
)
def test_a_library_that_cannot_be_driven_is_refused(runtime, source, cause, net, tmp_path):
    (tmp_path / "old.c").write_text(source)
    compile_c("-shared", "-fPIC", "-o", tmp_path / "libold.so", tmp_path / "old.c")
    row = only_row(net, f"{runtime},libraries={tmp_path}")
    assert row.status == "unsupported" and cause in row.reason, row.reason


def test_the_tflite_api_tells_plain_from_delegated_and_from_absent(net, tmp_path):
    """The GPU delegate is a stand-in that takes one operator. NNAPI is really absent."""
    (library,) = need_test_tool("tflite-c").rglob("*.so")
    (tmp_path / library.name).symlink_to(library)
    compile_c("-shared", "-fPIC", "-o", tmp_path / "libgpu.so", DATA / "negate_delegate.c")
    backends = [f"litert:{name},libraries={tmp_path}" for name in ("builtin", "nnapi", "gpu")]
    assert [row.status for row in quick(net, backends).rows] == ["ok", "fallback", "fallback"]

    model, x = models.chain_tflite(tmp_path / "m.tflite", "ADD", "Negate"), np.arange(16, dtype="f")
    external = f"litert:external,libraries={tmp_path},library={tmp_path}/libgpu.so"
    for row in quick(model, [backends[2], external], inputs=x, expect=-2 * x).rows:
        assert row.check.verdict == "ok", row.reason
        assert (row.applied.delegated_nodes, row.applied.total_nodes) == (1, 2)


def test_install_takes_an_archive_and_a_failure_keeps_the_earlier_one(net, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path / "envs"))
    (library,) = need_test_tool("tflite-c").rglob("*.so")
    with zipfile.ZipFile(tmp_path / "release.aar", "w") as archive:
        archive.write(library, "jni/x86_64/libtensorflowlite_jni.so")
    edgegauge.install("litert", source=tmp_path / "release.aar")

    (tmp_path / "cut.aar").write_bytes((tmp_path / "release.aar").read_bytes()[:1000])
    (tmp_path / "empty").mkdir()
    for name, cause in [("cut.aar", "damaged"), ("empty", "no LiteRT"), ("absent", "not exist")]:
        with pytest.raises(edgegauge.InputError, match=cause):
            edgegauge.install("litert", source=tmp_path / name)
    assert only_row(net, "litert,worker=native").version.startswith("TFLite 2.")

    declared = find_runtime("litert").declared
    other = Platform("android", host_platform().machine)
    with pytest.raises(edgegauge.InputError, match=f"only for {host_platform()}"):
        find_libraries(declared, other, str(tmp_path / "release.aar"))


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_install_fetches_android_archives_and_picks_the_platform(tmp_path, monkeypatch, served):
    """From loopback, since no test may reach the makers' servers."""
    from edgegauge.commands import install

    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path / "envs"))
    (tmp_path / "api.c").write_text("void OrtGetApiBase(){}")
    compile_c(
        "-shared",
        "-nostdlib",
        "-Wl,-soname=libc.so",
        "-o",
        tmp_path / "libc.so",
        tmp_path / "api.c",
    )
    for name, needs in [("bionic", ["-Wl,--no-as-needed", tmp_path / "libc.so"]), ("glibc", [])]:
        (tmp_path / "aar" / name).mkdir(parents=True)
        output = tmp_path / "aar" / name / "libonnxruntime.so"
        compile_c("-shared", "-nostdlib", "-o", output, tmp_path / "api.c", *needs)
    shutil.make_archive(tmp_path / "release", "zip", tmp_path / "aar")
    address = f"{served}/release.zip"
    declared, android = (
        find_runtime("onnxruntime").declared,
        Platform("android", host_platform()[1]),
    )

    def install_from(address):
        pinned = declared._replace(native=declared.native._replace(android_archives=(address,)))
        install._install_libraries(pinned, android, None, True, lambda text, done: None)

    install_from(address)
    with pytest.raises(edgegauge.EdgegaugeError, match="--from"):
        install_from(f"{address}.absent")
    (found,) = find_libraries(declared, android, None)
    kept = found.path_of(found.name).read_bytes()
    assert kept == (tmp_path / "aar/bionic/libonnxruntime.so").read_bytes()
