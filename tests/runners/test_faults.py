"""A misbehaving worker costs one row, and no worker outlives the controller."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest
from support import COMMAND, quick


@pytest.mark.parametrize("after", [1, 12], ids=["at once", "while timed"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("segfault", "SIGSEGV"), ("hang", "--timeout"), ("flood", "flooded"), ("exit", "status 0")],
)
def test_a_lost_worker_costs_one_row(fault, cause, after, net):
    candidates = ["litert", f"faulty,fault={fault},after={after}", "litert:builtin"]
    before, lost, behind = quick(net, candidates, runs=120, timeout=1.5).rows
    assert (before.status, lost.status, behind.status) == ("ok", "failed", "ok")
    assert cause in lost.reason
    assert lost.latency_ms.median is None and lost.versus is None
    assert behind.versus.baseline == before.id


def test_printing_to_stdout_does_no_harm(net):
    (row,) = quick(net, "faulty,fault=chatter").rows
    assert (row.status, row.check.verdict) == ("ok", "ok")


@pytest.mark.parametrize(("fault", "cause"), [("nan", "NaN"), ("garbage", "is off by")])
def test_outputs_that_go_wrong_during_timing_are_caught(fault, cause, net):
    (row,) = quick(net, f"faulty,fault={fault},after=12", runs=120).rows
    assert (row.status, row.check.verdict, row.latency_ms.median) == ("wrong", "wrong", None)
    assert "after the timed calls" in row.reason and cause in row.reason


def start_timing(*arguments, paused):
    """The controller, once it is timing, and its descendants at a moment when some are paused."""
    controller = subprocess.Popen(
        [*COMMAND, "run", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    assert any("timing" in line for line in controller.stderr)
    return controller, wait_until_paused(controller, paused)


def wait_until_paused(controller, count, besides=()):
    """Its descendants, once that many are paused which are not among `besides`."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            family = psutil.Process(controller.pid).children(recursive=True)
            new = (process for process in family if process not in besides)
            if sum(process.status() == psutil.STATUS_STOPPED for process in new) >= count:
                return family
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.01)
    raise AssertionError("no worker was ever paused")


def survivors(family):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 10
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(is_alive, family))


@pytest.mark.parametrize("victim", ["controller", "supervisor"])
def test_kill_9_leaves_no_worker_running_or_paused(victim, net):
    candidates = ["-r", "litert", "-r", "onnxruntime", "-r", "faulty,fault=hang,after=40"]
    controller, family = start_timing(net, *candidates, "--time", 60, paused=2)
    (controller if victim == "controller" else psutil.Process(controller.pid).children()[0]).kill()
    _, errors = controller.communicate(timeout=30)
    assert survivors(family) == []
    assert "Traceback" not in errors


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_what_was_measured(number, net, tmp_path):
    result = tmp_path / "result.json"
    arguments = [net, net, "-r", "litert", "-r", "litert", "--time", 40, "--json", result]
    controller, first_generation = start_timing(*arguments, paused=2)
    # The first generation is complete once two more sets of workers have followed it.
    family = first_generation + wait_until_paused(controller, 2, first_generation)
    family += wait_until_paused(controller, 2, family)
    os.killpg(controller.pid, number)
    table, errors = controller.communicate(timeout=30)

    assert controller.returncode == 130 and "Traceback" not in errors
    assert survivors(family) == []
    record = json.loads(result.read_text())
    assert [row["status"] for row in record["rows"]] == ["interrupted"] * 4
    assert [bool(row["latency_ms"]["median"]) for row in record["rows"]] == [
        True,
        True,
        False,
        False,
    ]
    assert "interrupted" in table
    with open(record["path"]) as saved:
        assert json.load(saved) == record
