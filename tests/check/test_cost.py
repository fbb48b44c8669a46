"""What the output check spends, in calls and in memory. No test here asserts a time."""

import errno
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import models
import numpy as np
import pytest
from support import cli, only_row, quick, verdicts

from edgegauge import limits
from edgegauge.check import effort, reductions, spool
from edgegauge.check.compare import compare_outputs
from edgegauge.check.effort import CallCost, effort_for
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.probe import Probe
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.session import open_session, silent
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.reference import store as reference_cache
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.errors import EdgegaugeError
from edgegauge.record.timing import Timing
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.targets.local import LocalTarget

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / reference_cache.FOLDER


@pytest.fixture
def calls(monkeypatch):
    """One entry for each call that the reference and the check make."""
    made, start, infer = [], Probe.__init__, ResidentWorker.infer
    monkeypatch.setattr(Probe, "__init__", lambda *a: (made.append("load"), start(*a))[1])
    monkeypatch.setattr(
        ResidentWorker, "infer", lambda *a, **k: (made.append("infer"), infer(*a, **k))[1]
    )
    return made


@pytest.fixture
def call_takes(monkeypatch):
    """Makes a small model count as a slow one."""
    return lambda seconds: monkeypatch.setattr(Probe, "call_seconds", seconds)


def dense(path, gain=1.0, name="x", size=16):
    weights = gain * np.random.default_rng(1).normal(size=(size, 8)).astype("f")
    graph = f"(float[1,{size}] {name}) => (float[1,8] y) {{ y = MatMul({name}, w) }}"
    return models.write_onnx(path, graph, {"w": weights})


def wide(path, channels, side=512):
    graph = f"(float[1,3,{side},{side}] x) => (float[1,{channels},{side},{side}] y) "
    weights = RANDOM.normal(size=(channels, 3, 1, 1)).astype("f")
    return models.write_onnx(path, graph + "{ y = Conv(x, w) }", {"w": weights})


def reference_of(model, options=None, seconds=None, progress=silent, like=None):
    (read,) = read_models(model, options or ModelOptions(), None)
    with open_session(LocalTarget(), Timing(time=seconds), progress) as session:
        workload = TensorWorkload(session, read)
        workload.compute_reference(like and SimpleNamespace(reference=like))
        return workload.reference


def same_values(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return all(np.array_equal([*a.values()], [*b.values()]) for a, b in pairs)


@pytest.mark.parametrize(
    ("cost", "operations", "expected"),
    [
        (CallCost(0.001, 4000), None, effort.FULL),
        (CallCost(0.1, 4000), 3e8, effort.FULL),
        (CallCost(0.1, 4000), None, effort.REDUCED),
        (CallCost(0.01, 4000), 4e9, effort.REDUCED),
        (CallCost(0.01, 22e6), 2e7, effort.LOW),
        (CallCost(3, 4000), 1e6, effort.MINIMAL),
    ],
)
def test_the_effort_follows_the_clock_the_graph_and_the_outputs(cost, operations, expected):
    assert effort_for(cost, operations) is expected


def test_a_slow_model_is_checked_in_few_calls_and_a_fault_is_still_found(
    tmp_path, calls, call_takes
):
    call_takes(3.0)
    graph = "(float[16] x) => (float[16] y) {{ y = {}(x) }}"
    source = models.write_onnx(tmp_path / "source.onnx", graph.format("Sin"))
    assert verdicts(quick(source, "onnxruntime")) == [("ok", "ok")]
    assert len(calls) == 6
    calls.clear()
    broken = models.write_onnx(tmp_path / "broken.onnx", graph.format("Tanh"))
    assert only_row(broken, "onnxruntime", reference=source).status == "wrong"
    assert len(calls) <= 6


@pytest.mark.parametrize("seconds", [0.3, 3.0])
@pytest.mark.parametrize("model", ["zoo:mobilenet_v1_0.25_96", "zoo:mobilenet_v2_0.35_96_int8"])
def test_planted_faults_are_caught_with_less_effort(model, seconds, call_takes):
    call_takes(seconds)
    faults = [f"faulty,fault={fault}" for fault in ("swapped_channels", "zeroed_layer")]
    record = quick(model, ["litert", *faults])
    assert verdicts(record) == [("ok", "ok"), ("wrong", "wrong"), ("wrong", "wrong")]
    assert record.models[0].samples == 2


def test_a_close_miss_on_a_rough_noise_floor_is_judged_again(tmp_path, call_takes):
    call_takes(3.0)
    source, texts = dense(tmp_path / "source.onnx"), []
    tolerance = only_row(source, "onnxruntime").check.tolerance
    close = dense(tmp_path / "close.onnx", gain=1 + 1.02 * tolerance)
    quick(close, "onnxruntime", reference=source, progress=lambda text, _: texts.append(text))
    assert any("to confirm a difference" in text for text in texts)


def test_the_estimate_comes_right_after_the_first_call(tmp_path, call_takes):
    call_takes(3.1)
    reports = []
    model = models.write_onnx(tmp_path / "m.onnx", "(float[8] x) => (float[8] y) { y = Sin(x) }")
    reference_of(model, seconds=10, progress=lambda *report: reports.append(report))
    texts, fractions = zip(*reports, strict=True)
    assert texts[2] == "m.onnx: one call takes 3.1 s, so this will take about 37 s"
    assert fractions == (None, 0, 0.25, 0.5, 0.75)


def test_a_warm_cache_needs_no_worker_and_gives_the_same(tmp_path, calls):
    model = dense(tmp_path / "m.onnx")
    cold = reference_of(model)
    calls.clear()
    warm = reference_of(model)
    assert not calls
    assert same_values(cold.samples, warm.samples)
    assert same_values(cold.expectation.outputs, warm.expectation.outputs)
    for name in ("label", "confirmed", "values"):
        assert getattr(cold, name) == getattr(warm, name)
    assert cold.expectation.noise == warm.expectation.noise


def test_the_cache_tells_models_seeds_and_inputs_apart(tmp_path):
    model, ones = tmp_path / "m.onnx", np.ones((1, 16), "f")
    first = reference_of(dense(model))
    assert not same_values(first.samples, reference_of(model, ModelOptions(seed=1)).samples)
    for gain, value in [(1, 1), (1, 2), (3, 2)]:
        record = quick(dense(model, gain), "onnxruntime", inputs=[value * ones, -ones])
        assert verdicts(record) == [("ok", "ok")]


def test_a_damaged_entry_is_computed_again(tmp_path, cache):
    model = dense(tmp_path / "m.onnx")
    sound = reference_of(model)
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-4] + b"\x7f" * 4)
    assert same_values(sound.expectation.outputs, reference_of(model).expectation.outputs)


def test_the_cache_is_bounded(cache, monkeypatch):
    monkeypatch.setattr(limits, "REFERENCE_CACHE_BYTES", 30_000)
    for key in range(10):
        reference_cache.write(str(key), key, [{"y": np.zeros(1000)}])
    assert len([*cache.iterdir()]) == 3


def test_two_models_share_their_inputs_where_they_fit(tmp_path):
    first = reference_of(dense(tmp_path / "a.onnx"), ModelOptions(seed=7))
    renamed = reference_of(dense(tmp_path / "b.onnx", 100, name="z"), like=first)
    assert renamed.shares_inputs and same_values(first.samples, renamed.samples)
    assert renamed.values == first.values and list(renamed.samples[0]) == ["z"]
    assert not reference_of(dense(tmp_path / "c.onnx", size=4), like=first).shares_inputs


def test_all_the_users_samples_are_checked_unless_a_note_says_otherwise(tmp_path, call_takes):
    call_takes(3.0)
    model, samples = dense(tmp_path / "m.onnx"), list(RANDOM.normal(size=(12, 1, 16)).astype("f"))
    options = ModelOptions(inputs=samples)
    short, long = reference_of(model, options, seconds=10), reference_of(model, options, seconds=60)
    assert len(short.samples) == 5 and "first 5 of your 12" in short.notes[0]
    assert len(long.samples) == 12 and not long.notes


def test_chunked_reductions_agree_with_numpy():
    stack = RANDOM.normal(100, 1, (3, 300, 200)).astype("f")
    stack[0, 0, 0] = np.inf
    finite = np.nan_to_num(stack.astype("d"), posinf=0)
    assert reductions.largest_finite(stack) == finite.max()
    (variation,) = reductions.variations({"y": each.T} for each in stack).values()
    assert variation == pytest.approx(np.sqrt(finite.var(axis=0).mean()), rel=1e-5)
    errors = np.abs(finite[0] - finite[1]).ravel()[1:]
    for quantile in (None, 0.75):
        capped = np.minimum(errors, np.quantile(errors, quantile or 1))
        found = reductions.Differences(quantile).add(stack[0].T, stack[1].T).summary()
        assert (found.largest, found.rms) == pytest.approx(
            (capped.max(), np.mean(capped**2) ** 0.5)
        )


def test_judging_holds_a_few_outputs_however_many_samples_there_are():
    size, store = 4 * limits.MIB, spool.Spool()
    expected = store.put_all({"y": RANDOM.random(size, "f")} for _ in range(6))
    actual = store.put_all({"y": each["y"] + np.float32(1e-5)} for each in expected)
    tracemalloc.start()
    finding = compare_outputs(ExpectedOutputs(expected), actual, "fp32", {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not finding.problem and peak < 3.5 * 4 * size


def test_a_full_disk_is_an_error_with_its_cause(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spool, "_temporary_file", full)
    with pytest.raises(EdgegaugeError, match=r"No space left.*EDGEGAUGE_CACHE_DIR"):
        spool.Spool().put({"y": np.zeros(spool.MAX_RESIDENT_BYTES)})


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_controllers_memory_does_not_grow_with_the_candidates(tmp_path):
    script = (
        "import sys, edgegauge\n"
        "rows = edgegauge.run(sys.argv[1], sys.argv[2:], runs=1, warmup=0).rows\n"
        "assert all(row.check.verdict == 'ok' for row in rows)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    def peak(model, count):
        command = [sys.executable, "-c", script, model, *["onnxruntime"] * count]
        return int(subprocess.check_output(command)) * 1024

    size, large = 20 * limits.MIB, wide(tmp_path / "large.onnx", 20)
    assert peak(large, 4) - peak(dense(tmp_path / "small.onnx"), 1) < 8 * size


def test_large_outputs_are_saved_and_a_local_fault_in_them_is_found(tmp_path):
    source = wide(tmp_path / "source.onnx", 9)
    quick(source, "onnxruntime", save_outputs=tmp_path / "saved")
    inputs, expected = tmp_path / "saved/inputs", tmp_path / "saved/expected"
    assert only_row(source, "onnxruntime", inputs=inputs, expect=expected).check.verdict == "ok"
    last = sorted(expected.iterdir())[-1]
    values = np.load(last)["y"]
    values[0, -1, -1, -1] += 1
    np.savez(last, y=values)
    assert only_row(source, "onnxruntime", inputs=inputs, expect=expected).status == "wrong"


def test_outputs_beyond_the_limit_are_refused_before_any_call(tmp_path):
    finished = cli("run", wide(tmp_path / "m.onnx", 4096), "-r", "onnxruntime")
    said = " ".join((finished.stdout + finished.stderr).split())
    assert finished.returncode and "take 4 GiB" in said and "smaller --shape" in said


def test_outputs_of_an_open_size_are_refused_after_one_call(tmp_path, calls, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 1000)
    graph = "(float[N] x) => (float[N] y) { y = Sin(x) }"
    row = only_row(models.write_onnx(tmp_path / "m.onnx", graph), "onnxruntime", dims={"N": 1024})
    assert row.status == "unsupported" and "take 4 KiB" in row.reason
    assert calls == ["load"]


def test_running_out_of_memory_keeps_what_was_measured(tmp_path, monkeypatch):
    admit, seen = CandidateChecker.check, []

    def admit_once(*arguments, **options):
        if seen:
            raise MemoryError
        seen.append(None)
        return admit(*arguments, **options)

    monkeypatch.setattr(CandidateChecker, "check", admit_once)
    record = quick([dense(tmp_path / "a.onnx"), dense(tmp_path / "b.onnx")], "onnxruntime")
    assert [row.status for row in record.rows] == ["ok", "interrupted"]
    assert "ran out of memory" in record.errors[0]
