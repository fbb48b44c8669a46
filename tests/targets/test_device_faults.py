"""However a run on a device ends: a named cause, finished rows kept, and no process left."""

import shutil
import signal
import subprocess

import models
import pytest
from rigs.rig import BIG_KHZ, CORES, LOWEST_KHZ, wait_for
from support import COMMAND, quick

import edgegauge
from edgegauge.targets.remote import RemoteTarget


def run_with_fault(device, net, tmp_path, fault):
    """It strikes while the second model is being timed."""
    pending = [fault]

    def progress(text, done):
        if text == "second.tflite: timing" and done and pending:
            pending.pop()()

    second = shutil.copy(net, tmp_path / "second.tflite")
    candidates = ["litert", "litert:builtin"]
    record = quick([net, second], candidates, target=device.target, runs=3, progress=progress)
    assert [row.status for row in record.rows] == ["ok", "ok", "interrupted", "interrupted"]
    assert [len(row.generations) for row in record.rows] == [3, 3, 1, 1]
    assert not record.succeeded and edgegauge.load_record(record.path).rows == record.rows
    assert record.errors[0].startswith(record.rows[-1].reason)
    return record.errors[0]


def test_a_cut_link(device, net, tmp_path):
    cause = run_with_fault(device, net, tmp_path, device.cut_connection)
    assert f"the link to {device.target} was cut" in cause
    assert wait_for(lambda: not device.ours())


def test_a_frozen_daemon(device, net, tmp_path, monkeypatch):
    frozen = []

    def freeze():
        assert device.ours()
        frozen.extend(device.processes(device.daemon))
        for process in frozen:
            process.suspend()

    edgegauge.inspect(net, target=device.target)
    monkeypatch.setattr(RemoteTarget, "controller_patience", 4)
    monkeypatch.setattr(RemoteTarget, "supervisor_patience", 5)
    try:
        assert "frozen" in run_with_fault(device, net, tmp_path, freeze)
        # While it is still frozen, so only the supervisor's own deadline can have done this.
        assert wait_for(lambda: not device.ours())
    finally:
        for process in frozen:
            process.resume()


def test_a_full_disk_costs_the_rows_that_do_not_fit(device, net, tmp_path):
    other = models.classifier_tflite(tmp_path / "other.tflite", seed=7)
    quick(net, "litert", target=device.target)
    assert device.shell(f"cat /dev/zero >{device.files}/filler").returncode
    try:
        kept, refused = quick([net, other], "litert", target=device.target).rows
        assert (kept.status, refused.status) == ("ok", "failed")
        assert "no space left" in refused.reason and "edgegauge clean" in refused.reason
        assert ".part" not in device.shell(f"find {device.files}").stdout

        device.shell(f"rm -r {device.files}/supervisors; cat /dev/zero >>{device.files}/filler")
        with pytest.raises(edgegauge.TargetError, match="no space left"):
            quick(net, "litert", target=device.target)
        assert wait_for(lambda: not device.ours())
    finally:
        edgegauge.clean(device.target)
    assert quick(other, "litert", target=device.target).succeeded


@pytest.mark.parametrize("victim", ["controller", "supervisor"])
def test_kill_9_leaves_no_process_and_restores_the_clocks(victim, device, net):
    arguments = ["-r", "litert", "-r", "onnxruntime", "--time=600", "--lock-clocks=50"]
    command = [*COMMAND, "run", net, "--target", device.target, *arguments]
    controller = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    assert any("timing" in line for line in controller.stderr)
    assert wait_for(lambda: len(device.ours()) > 2)
    assert device.clock_limits(CORES[-1]) == [BIG_KHZ // 2] * 2
    (controller if victim == "controller" else device.processes(" supervisor ")[0]).kill()
    assert "Traceback" not in controller.communicate(timeout=60)[1]
    assert wait_for(lambda: not device.ours() and not device.processes("read line"))
    assert device.clock_limits(CORES[-1]) == [LOWEST_KHZ, BIG_KHZ]


def test_ctrl_c_stops_every_target(phone, board, net):
    targets = ["--target", phone.target, "--target", board.target]
    command = [*COMMAND, "run", net, *targets, "-r", "litert", "--time=600"]
    controller = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert any("timing" in line for line in controller.stderr)
    controller.send_signal(signal.SIGINT)
    table, errors = controller.communicate(timeout=60)
    assert controller.returncode == 130 and "interrupted" in table and "Traceback" not in errors
    assert wait_for(lambda: not phone.ours() and not board.ours())
