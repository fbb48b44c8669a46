"""Every command over a real adbd and a real sshd."""

import json
import shutil
import subprocess

import models
import pytest
from rigs.rig import CORES, wait_for, write_script
from support import COMMAND, cli, need_program, only_row, quick, verdicts

import edgegauge
from edgegauge.engine.session import open_session
from edgegauge.errors import VersionsWarning
from edgegauge.targets.choice import choose_target

CORPUS = [
    "tflite/vww_96_float.tflite",
    "tflite/kws_ref_model.tflite",
    "tflite/face_detection_short_range.tflite",
    "onnx/mnist-external/mnist.onnx",
]
LOGCAT = "".join(
    f"06-01 10:00:00.123  4321  4321 I tflite  : {line}\n"
    for line in (
        "STARTING!",
        "Use xnnpack: [1]",
        "Created TensorFlow Lite XNNPACK delegate for CPU.",
        "Inference timings in us: Init: 900, First inference: 5000, Inference (avg): 4000",
    )
)


@pytest.fixture
def fresh_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path / "envs"))


@pytest.mark.parametrize(("rig", "target"), [("phone", "adb"), ("board", "ssh:bare")])
def test_corpus_models_pass_the_check_through_the_native_worker(rig, target, corpus, request):
    request.getfixturevalue(rig)
    record = quick([corpus / name for name in CORPUS], ["litert", "onnxruntime"], target=target)
    assert set(verdicts(record)) == {("ok", "ok")}, [row.reason for row in record.rows]
    assert {(row.worker, row.context) for row in record.rows} == {("native", "shell")}


@pytest.mark.usefixtures("fresh_environments")
def test_the_aarch64_build_under_qemu(board, corpus):
    need_program("qemu-aarch64-static")
    model = corpus / "tflite/pretrainedResnet.tflite"
    assert "install litert --target ssh:arm" in only_row(model, "litert", target="ssh:arm").reason
    assert cli("install", "litert", "onnxruntime", "--target", "ssh:arm").returncode == 0
    record = quick(model, target="ssh:arm")
    assert verdicts(record) == [("ok", "ok")] * 2
    assert record.machines[0].architecture == "aarch64" and "emulator" in record.warnings[0]


def test_install_sets_up_the_python_worker_on_a_board(board, net):
    row = only_row(net, "onnxruntime,worker=python", target="ssh:fresh")
    assert "`edgegauge install onnxruntime --target ssh:fresh`" in row.reason
    version = edgegauge.install("onnxruntime", target="ssh:fresh")
    row = only_row(net, "onnxruntime", target="ssh:fresh")
    assert (row.check.verdict, row.worker, row.version) == ("ok", "python", version)
    assert edgegauge.install("onnxruntime", target="ssh:fresh") == version

    with open_session(choose_target("ssh:fresh")) as session:
        marker = f"{session.connection.site.packages}/onnxruntime/complete"
        assert session.connection.execute(["rm", marker], 60).status == 0
    with pytest.warns(VersionsWarning, match="`edgegauge install onnxruntime --target ssh:fresh`"):
        assert only_row(net, "onnxruntime", target="ssh:fresh").check.verdict == "ok"
    assert edgegauge.install("onnxruntime", target="ssh:fresh") == version
    found = edgegauge.doctor("onnxruntime:cpu", target="ssh:fresh")
    assert "onnxruntime" not in [row.runtime for row in found.untested_versions]
    assert edgegauge.clean("ssh:fresh") > 10 << 20


def test_files_are_pushed_once_by_content_and_can_be_cleaned(device, net, tmp_path):
    def pushed(model):
        record = quick(model, "litert", target=device.target)
        assert verdicts(record) == [("ok", "ok")]
        return record.machines[0].pushed_bytes

    edgegauge.clean(device.target)
    assert pushed(net) > net.stat().st_size
    assert pushed(shutil.copy(net, tmp_path)) == 0
    assert "removed" in cli("clean", "--target", device.target).stdout
    assert device.shell(f"ls {device.files}").returncode != 0


def test_awkward_names_stay_text_on_the_device(device, net, tmp_path):
    model = shutil.copy(net, tmp_path / "it's a $(touch x) `y`; *é\".tflite")
    script = tmp_path / "a b; $HOME's"
    write_script(script, 'echo "Failed to load $1"; exit 1')
    plain, program = quick(model, ["litert", f"litert,program={script}"], target=device.target).rows
    assert plain.check.verdict == "ok"
    assert program.reason.endswith("/it's a $(touch x) `y`; *é\".tflite)")


def test_several_targets_land_in_one_record(phone, board, net, tmp_path):
    targets = [phone.target, "ssh:stranger", board.target, "local"]
    record = quick(net, ["litert", "litert:builtin"], target=targets, save_outputs=tmp_path)
    reached = [phone.target, board.target, "local"]
    assert [machine.target for machine in record.machines] == reached
    assert [row.target for row in record.rows[::2]] == reached
    assert set(verdicts(record)) == {("ok", "ok")} and len({row.id for row in record.rows}) == 6
    assert [row.versus.baseline for row in record.rows[1::2]] == [r.id for r in record.rows[::2]]
    assert "Host key verification failed" in record.errors[0] and not record.succeeded
    assert len(list(tmp_path.iterdir())) == 3


def test_a_busy_device_makes_another_process_wait_and_holds_up_no_other(phone, board, net):
    def start(*arguments):
        command = [*COMMAND, "run", net, "-r", "litert", "--json=-", *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    first = start("--target", phone.target, "--time=600")
    assert any("timing" in line for line in first.stderr)
    second = start("--target", phone.target, "--target", board.target, "--runs=1")
    said = []
    for line in second.stderr:
        said.append(line)
        if line.startswith(board.target) and "timing" in line:
            break
    assert wait_for(lambda: not board.ours())
    assert second.poll() is None
    first.terminate()
    first.communicate()
    output, errors = second.communicate(timeout=60)
    assert "waiting for another edgegauge job" in "".join([*said, errors])
    assert [row["status"] for row in json.loads(output)["rows"]] == ["ok", "ok"]


def test_doctor_and_inspect(phone, net):
    (listed,) = edgegauge.doctor().devices
    assert (listed.target, listed.state) == (phone.target, "device")
    supports = {row.runtime: row for row in listed.runtimes}
    assert supports["litert"].status == "untried" and "program=" in supports["mnn"].remedy

    found = edgegauge.doctor("litert", target="adb")
    statuses = {row.backend: row.status for row in found.rows}
    assert (statuses["xnnpack"], statuses["nnapi"]) == ("ok", "unusable")
    assert (found.machines[0].device, found.machines[0].python) == ("Test phone", None)
    assert "runs on xnnpack" in cli("inspect", net, "--target", "adb").stdout


@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [
        ("adb:other", 1, "adb lists 127.0.0.1:5555"),
        ("ssh:-oProxyCommand=x", 2, "is no host"),
        ("ssh:a b", 2, "is no host"),
        ("usb", 2, "Write local, adb"),
    ],
)
def test_a_target_that_cannot_be_had_is_named(target, status, cause, phone, net):
    finished = cli("run", net, f"--target={target}")
    assert finished.returncode == status and cause in finished.stderr


def test_a_program_goes_with_its_libraries_or_stays_where_it_is(phone, net, tmp_path):
    summary = "Inference timings in us: Init: 900, First inference: 5000, Inference (avg): 4000"
    write_script(tmp_path / "benchmark", 'cat "$LD_LIBRARY_PATH/libsaid.so"')
    (tmp_path / "benchmark").chmod(0o644)
    (tmp_path / "libsaid.so").write_text(summary)
    write_script(phone.programs / "theirs", f"echo '{summary}'")
    # With a comma in its input's name, the program is asked for no outputs.
    model = models.chain_tflite(tmp_path / "m.tflite", "ADD", name="a,b")
    programs = [tmp_path / "benchmark", "target:/system/bin/theirs", "target:/absent"]
    candidates = [f"litert:builtin,program={path}" for path in programs]
    pushed, present, absent = quick(model, candidates, target="adb", cpus="big").rows
    assert (pushed.latency_ms.mean, present.latency_ms.mean) == (4, 4), pushed.reason
    assert pushed.applied.cores == CORES[1:]
    assert "/absent cannot be read" in absent.reason


def test_the_benchmark_app_on_recorded_output(phone, net, tmp_path):
    apk, calls = tmp_path / "benchmark.apk", "/data/local/tmp/calls"
    apk.write_bytes(b"PK")
    assert "--target adb" in only_row(net, f"litert,program={apk}").reason
    for name, said in {"pm": "Success", "am": "", "pidof": "4321", "logcat": LOGCAT}.items():
        (phone.programs / name).unlink(missing_ok=True)
        write_script(phone.programs / name, f"echo {name} \"$@\" >>{calls}; echo '{said}'")
    shell, app = quick(net, ["litert", f"litert,program={apk}"], target="adb").rows
    assert (shell.context, app.context) == ("shell", "app")
    assert (app.latency_ms.mean, app.check.verdict) == (4, "unchecked")
    install, start, _, reading, *_, last = phone.shell(f"cat {calls}").stdout.splitlines()
    assert install.startswith("pm install -r") and install.endswith("/benchmark.apk")
    assert "BenchmarkModelActivity --es args --graph=/data/local/tmp/edgegauge/" in start
    assert "--pid=4321" in reading and last.startswith("am force-stop")
