"""Converters that run at the same time."""

import os
import threading

import models
import pytest
from support import need_runtime, need_tool, quick

from edgegauge.envs.side_by_side import side_by_side
from edgegauge.envs.waiting import wait


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1}, raising=False)


def test_jobs_share_the_cores_unless_memory_is_short():
    meeting = threading.Barrier(2, timeout=30)
    side_by_side([meeting.wait] * 4, job_bytes=1)
    threads = set()
    side_by_side([lambda: threads.add(threading.get_ident())] * 4, job_bytes=2**60)
    assert len(threads) == 1 and not meeting.broken


def test_an_interrupt_stops_the_job_beside_it():
    started, stopped = threading.Event(), []

    def interrupted():
        started.wait(30)
        raise KeyboardInterrupt

    def endless():
        started.set()
        try:
            wait(600)
        except KeyboardInterrupt:
            stopped.append(True)

    with pytest.raises(KeyboardInterrupt):
        side_by_side([interrupted, endless], job_bytes=1)
    assert stopped


def test_real_converters_each_run_once_and_before_any_check(tmp_path, monkeypatch):
    need_runtime("mnn", "ncnn")
    need_tool("pnnx")
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    said = []
    model = models.classifier_onnx(tmp_path / "net.onnx")
    record = quick(model, ["mnn", "ncnn"], progress=lambda text, done: said.append(text))
    steps = [text.split()[1] for text in said if "converting" in text or "checking" in text]
    assert steps[:3] == ["converting:", "converting:", "checking"] and record.succeeded
    assert steps.count("converting:") == 2
