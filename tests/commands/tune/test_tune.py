"""`tune` on real runtimes. Nothing here asserts which of two real settings is faster."""

import os
import subprocess
import sys

import models
import numpy as np
import pytest
from support import cli, need_runtime, need_test_tool, need_tool, need_vulkan, time_emulated_devices

import edgegauge
from edgegauge.check.probe import probing
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.session import open_session
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.runtimes.snippets.compose import snippet_for
from edgegauge.search.budget import MIN_DEFAULT_SECONDS
from edgegauge.sources.resolve import resolve
from edgegauge.targets.local import LocalTarget

CALL_IT = """
import numpy, sys
numpy.savez(sys.argv[2], *run(dict(numpy.load(sys.argv[1]))))
"""


def run_snippet(snippet, inputs, folder, python=None):
    np.savez(folder / "in.npz", **inputs)
    command = [python or sys.executable, "-c", snippet + CALL_IT, "in.npz", "out.npz"]
    subprocess.run(command, cwd=folder, check=True)
    return list(np.load(folder / "out.npz").values())


def test_the_winner_is_confirmed_against_the_default_and_its_snippet_runs(net, tmp_path):
    done = cli("tune", net, "-r", "litert", "--time", 6, "--json", tmp_path / "r.json")
    record = edgegauge.load_record(tmp_path / "r.json")
    winner, search = record.rows[0], record.search
    assert done.returncode == 0 and winner.id == search.winner and winner.trial.stage == "confirmed"
    default = next(row for row in record.rows if row.id == search.default)
    assert (default.runtime, default.asked.threads) == ("litert", "auto")
    assert winner is default or winner.versus.verdict == "faster"
    assert ("No option beats the default" in done.stdout) == (winner is default)
    assert f"-r {winner.candidate}" in done.stdout and search.front
    assert sum(bool(row.versus) for row in record.rows) <= 1, "the race's ratios are not reported"
    picture = np.random.default_rng(0).random((1, models.SIDE, models.SIDE, 3), np.float32)
    (logits,) = run_snippet(search.snippet, {"picture": picture}, tmp_path)
    assert np.allclose(logits, models.classifier_in_numpy(picture), atol=0.02)


def test_progress_has_a_fraction_and_the_pair_has_one_ratio(net):
    said = []
    record = edgegauge.tune(
        net, "litert:builtin", threads=1, progress=lambda *each: said.append(each)
    )
    phases = ("checking", "the budget is", "racing", "confirming")
    shown = [(text, done) for text, done in said if any(phase in text for phase in phases)]
    assert all(any(phase in text for text, _ in shown) for phase in phases)
    assert all(0 <= done <= 1 for _, done in shown)
    assert record.models[0].budget_seconds >= MIN_DEFAULT_SECONDS
    rows, search = {row.id: row for row in record.rows}, record.search
    challenger, default = rows[search.challenger], rows[search.default]
    if challenger is not default:
        quotient = challenger.trial.relative / default.trial.relative
        assert quotient == pytest.approx(challenger.versus.ratio)


def test_a_row_that_was_only_screened_has_its_notes(net):
    def stop_at_the_race(text, done):
        if "racing" in text:
            raise KeyboardInterrupt

    threads = os.cpu_count() + 1
    with pytest.raises(edgegauge.Interrupted) as stopped:
        edgegauge.tune(net, "litert:builtin", threads=threads, progress=stop_at_the_race)
    row = next(row for row in stopped.value.record.rows if row.asked.threads == threads)
    assert not row.generations and any("threads share" in note for note in row.notes)


def test_the_headline_names_what_a_short_budget_left_untried(net):
    done = cli("tune", net, "-r", "litert:xnnpack", "--threads", "1,2", "--time", 0.01)
    said = " ".join(done.stdout.split())
    assert "Time ran out with 2 configurations untried" in said and "Allow more with --time" in said


SNIPPETS = [
    "litert:builtin,threads=2",
    "litert:xnnpack,cache=on",
    "litert:gpu",
    "onnxruntime,optimize=basic,threads=2",
    "onnxruntime:webgpu",
    "openvino,threads=2",
    "mnn,winograd=off,threads=2",
    "ncnn,winograd=off",
    "ncnn:vulkan,precision=fp16",
    "armnn:CpuRef",
    "onert",
    "paddle-lite",
]


@pytest.mark.parametrize("text", SNIPPETS)
def test_a_snippet_gives_the_outputs_of_its_row(text, net, tmp_path):
    (candidate,) = parse_candidates([text], [1])
    need_runtime(candidate.runtime.name)
    need_tool(*["pnnx"] * text.startswith("ncnn"))
    if candidate.backends[0].device == "gpu":
        need_vulkan()
    model = tmp_path / 'it\'s "a" {model}.tflite'
    model.write_bytes(net.read_bytes())
    with open_session(LocalTarget()) as session:
        read = ModelUnderTest(resolve(model), "net", ModelOptions())
        workload = TensorWorkload(session, read, [candidate])
        workload.compute_reference()
        setup, sample = workload.check_candidates()[0].setup, workload.reference.samples[0]
        with probing(session.pool, setup, sample, None) as probe:
            (expected,) = probe.stored_outputs(sample).values()
    snippet = snippet_for(setup, str(setup.artifact.model.path))
    (found,) = run_snippet(
        snippet, setup.artifact.translate(sample), tmp_path, setup.runtime.python
    )
    assert np.array_equal(found.ravel(), expected.ravel())


def test_an_overflow_in_fp16_is_rejected_with_its_reason(tmp_path, monkeypatch):
    need_runtime("ncnn"), need_tool("pnnx"), need_vulkan()
    time_emulated_devices(monkeypatch)
    model = models.overflowing_tflite(tmp_path / "overflowing.tflite", side=8)
    fixed = "ncnn:vulkan,winograd=on,sgemm=on,packing=on"
    record = edgegauge.tune(model, fixed, exhaustive=True, time=3)
    (halved,) = (row for row in record.rows if row.trial.changes == {"precision": "fp16"})
    assert (halved.status, halved.trial.stage, halved.latency_ms.median) == (
        "wrong",
        "rejected",
        None,
    )
    assert halved.reason in " ".join(edgegauge.render(record).split())
    assert record.rows[0].check.verdict == "ok"


def test_a_wrong_answer_cannot_win_however_fast_it_is(net):
    record = edgegauge.tune(
        net,
        ["faulty:xnnpack,fault=garbage", "faulty:xnnpack,fault=none,slower=9"],
        threads=1,
        time=3,
    )
    assert [row.status for row in record.rows if "garbage" in row.id] == ["wrong"]
    assert record.rows[0].id == record.search.default and record.rows[0].runtime == "litert"


def test_nothing_wins_beyond_the_memory_limit(net):
    done = cli(
        "tune", net, "-r", "litert:xnnpack", "--threads", 1, "--max-memory", "1K", "--time", 2
    )
    assert done.returncode == 1
    assert done.stdout.startswith("Nothing fits") and "over --max-memory" in done.stdout


@pytest.mark.parametrize("objective", ["p90", "cold"])
def test_other_objectives_on_a_phone(objective, net, phone):
    scope = "litert:xnnpack,precision=fp32"
    record = edgegauge.tune(net, scope, target=phone.target, objective=objective, time=3)
    assert record.succeeded and record.rows[0].worker == "native"
    assert any("cpus" in row.trial.changes for row in record.rows), "its kinds of core are tried"


def test_the_knobs_of_execute_network_are_swept(net, program):
    scope = f"armnn:CpuRef,{program('execute_network')}"
    record = edgegauge.tune(net, scope, threads=1, time=2, exhaustive=True)
    swept = [row for row in record.rows if row.program and row.status == "ok"]
    assert any("--fp16-turbo-mode" in row.program.command for row in swept)


def test_the_knobs_of_cpuacc_are_swept_through_pyarmnn(net):
    scope = f"armnn:CpuAcc,python={need_test_tool('armnn/arm64/python')},precision=fp32"
    record = edgegauge.tune(net, scope, threads=1, time=3, exhaustive=True)
    swept = {row.applied.options["fast_math"] for row in record.rows if row.runtime == "armnn"}
    assert swept == {"on", "off"}


def test_an_unknown_objective_is_refused(net):
    with pytest.raises(edgegauge.InputError, match="median, p90, cold"):
        edgegauge.tune(net, objective="mean")
