"""A capture in `run`, the gate, `tune` and `quantize`, on real runtimes."""

import json
import math
import sys
from pathlib import Path

import captures
import models
import numpy as np
import onnxruntime
import pytest
from captures import images, sequences, write_capture
from support import cli, need_runtime, need_tool, need_zig, reloaded, repeat_of

import edgegauge
from edgegauge.data.capture.script import TURNS
from edgegauge.envs.folders import cache_folder
from edgegauge.exporting.choice import recommended_rows
from edgegauge.timing.turns import QueuedTurn

BOTH = ["onnxruntime", "openvino"]
PROGRAM = """
import time, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads, options.enable_cpu_mem_arena = 2, False
smoother, tagger = (ort.InferenceSession(f"{n}.onnx", options) for n in ("smoother", "tagger"))
random = np.random.default_rng(0)
for side in (16, 24, 20):
    smoother.run(None, {"image": random.random((1, 3, side, side), "f") + np.float32(0.31415)})
    time.sleep(0.02)
    for length in (side, side + 1):
        tagger.run(None, {"x": random.normal(size=(2, length, 24)).astype("f")})
"""


@pytest.fixture
def tagger(tmp_path):
    return captures.tagger_onnx(tmp_path / "tagger.onnx")


@pytest.fixture
def job(tmp_path, tagger):
    """Three pages, each with one call of a model of images and two of a model of sequences."""
    smoother = captures.smoother_onnx(tmp_path / "smoother.onnx")
    lines = iter(sequences(5, 9, 5, 7, 12, 3))
    calls = []
    for page in images(16, 24, 20):
        calls += [(smoother, page, 60_000_000), *((tagger, next(lines), 10**7) for _ in range(2))]
    return write_capture(tmp_path / "job", calls)


@pytest.fixture
def made_up_times(monkeypatch):
    """The real calls are made, and each is said to take what `cost` gives, in milliseconds."""
    record = QueuedTurn.record

    def use(cost):
        def with_made_up_times(turn, played):
            setup, index = turn.owner.measurement.setup, turn.owner.result.index
            ms = cost(setup.artifact.model.path, setup.runtime.name, turn.sample >= TURNS)
            jitter = 1 + 0.002 * math.sin(index + turn.sample + len(setup.runtime.name))
            record(turn, played._replace(times=[round(1e6 * ms * jitter)] * len(played.times)))

        monkeypatch.setattr(QueuedTurn, "record", with_made_up_times)

    return use


def by_id(record):
    return {row.id: row for row in record.rows}


def test_an_unmodified_program_is_captured_and_ranked_as_it_ran(tmp_path, tagger):
    need_runtime("openvino", "mnn", "ncnn")
    captures.smoother_onnx(tmp_path / "smoother.onnx")
    (tmp_path / "app.py").write_text(PROGRAM)
    quiet = {"cwd": tmp_path, "ORT_DISABLE_TELEMETRY": "1"}
    assert (
        cli("capture", "--output", "app", "--", sys.executable, "app.py", **quiet).returncode == 0
    )
    for name in ("smoother.onnx", "tagger.onnx"):
        (tmp_path / name).unlink()
    files = ["--json", "r.json", "--html", "r.html", "--csv", "r.csv", "--junit", "r.xml"]
    finished = cli("run", "app", "--runs", "2", *files, cwd=tmp_path)

    assert finished.returncode == 0, finished.stdout
    record = edgegauge.load_record(tmp_path / "r.json")
    whole, smoother, tagger = record.models
    assert (whole.name, whole.job.models) == ("app (whole job)", ["smoother", "tagger"])
    assert (smoother.captured.calls, tagger.captured.calls, tagger.captured.shapes) == (3, 6, 6)
    assert 30 < whole.job.outside_ms < whole.job.span_ms < whole.job.run_ms
    rows = {row.candidate: row for row in record.rows if row.model == whole.name}
    own = "onnxruntime,arena=off,threads=2"
    assert whole.captured.candidate == own
    for text in (own, "onnxruntime,threads=2", "openvino,threads=2", "mnn,threads=2"):
        assert (rows[text].outcome, rows[text].applied.threads) == ("ok", 2)
        assert rows[text].replay.repeated.latency_ms.typical
    fixed = rows["ncnn,threads=2"]
    assert fixed.status == "unsupported" and not fixed.latency_ms.typical
    assert "pnnx converts for one shape, and the calls have 3" in fixed.reason
    for said in ("outside the models", "first pass", "repeated", "share in the program"):
        assert said in finished.stdout and said in (tmp_path / "r.html").read_text()
    assert repeat_of(record)[:3] == ["edgegauge", "run", str(tmp_path / "app")]
    assert not [*cache_folder().glob("calls/*")]


def test_the_job_is_the_sum_of_its_models_and_the_mix_takes_the_best_of_each(job, made_up_times):
    need_runtime("openvino")
    costs = {
        "smoother": {"onnxruntime": 10, "openvino": 4},
        "tagger": {"onnxruntime": 1, "openvino": 3},
    }
    # OpenVINO is twice as quick on shapes that it knows, which would make it win both.
    made_up_times(
        lambda path, runtime, again: (
            costs[path.stem][runtime] / (4 if again and runtime == "openvino" else 1)
        )
    )
    record = reloaded(edgegauge.run(job, BOTH, runs=4))
    rows = by_id(record)

    times = {name: row.latency_ms.typical for name, row in rows.items()}
    expected = {"smoother/onnxruntime": 30, "smoother/openvino": 12, "tagger/onnxruntime": 6}
    expected |= {"tagger/openvino": 18, "job (whole job)/onnxruntime": 36}
    assert times == pytest.approx(expected | {"job (whole job)/openvino": 30}, rel=0.005)
    second = rows["job (whole job)/openvino"]
    assert second.latency_ms.typical == times["smoother/openvino"] + times["tagger/openvino"]
    assert second.versus.ratio == pytest.approx(times[second.id] / times[second.versus.baseline])
    assert second.versus.verdict == "faster" and second.latency_ms.low < 30 < second.latency_ms.high
    assert second.replay.repeated.versus.ratio == pytest.approx(7.5 / 36, rel=0.005)
    mix = record.models[0].job.mix
    assert mix.rows == ["smoother/openvino", "tagger/onnxruntime"]
    assert (mix.latency_ms.typical, mix.versus.ratio) == pytest.approx((18, 0.6), rel=0.005)
    assert record.models[0].job.outside_ms == 8
    answer = edgegauge.render(record).splitlines()[0]
    assert answer.startswith("openvino runs job (whole job) in 30.0 ms, 1.20x as fast as the next")
    assert "mix takes 18.0 ms, 1.67x faster" in answer


def test_every_worker_makes_each_call_once_a_pass_in_order_with_no_warm_up(tmp_path, tagger):
    lengths = [5, 9, 5, 7]
    folder = write_capture(tmp_path / "c", [(tagger, each, 10**8) for each in sequences(*lengths)])
    # Workers are programs of their own, so the runtime's library is watched from inside them.
    (tmp_path / "sitecustomize.py").write_text(f"""
import os, sys
if "worker" in sys.orig_argv:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    run = onnxruntime.InferenceSession.run
    def watched(self, names, feed):
        with open({str(tmp_path)!r} + f"/{{os.getpid()}}.calls", "a") as file:
            print(feed["x"].shape[1], file=file)
        return run(self, names, feed)
    onnxruntime.InferenceSession.run = watched
""")
    finished = cli("run", folder, "-r", "onnxruntime", "--runs", "5", PYTHONPATH=str(tmp_path))
    assert finished.returncode == 0, finished.stdout
    seen = [[*map(int, path.read_text().split())] for path in tmp_path.glob("*.calls")]
    # The last call is the check after the timing.
    assert (seen.count([*lengths, *lengths, 5]), seen.count([*lengths, 5])) == (4, 1)


def test_a_fault_that_shows_at_one_shape_only_costs_the_row_and_the_job(tmp_path, job):
    """The new file is right for sequences of up to ten positions."""
    weights = {
        t.name: models.onnx.numpy_helper.to_array(t)
        for t in models.onnx.load(tmp_path / "tagger.onnx").graph.initializer
    }
    graph = """(float[batch,length,24] x) => (float[batch,length,12] logits) {
        hidden = MatMul(x, first)
        bent = Tanh(hidden)
        right = MatMul(bent, second)
        size = Size(x)
        is_long = Greater(size, most)
        negated = Neg(right)
        logits = Where(is_long, negated, right) }"""
    new = models.write_onnx(tmp_path / "new.onnx", graph, weights | {"most": np.int64(240)})
    record = edgegauge.run(
        new, "onnxruntime", inputs=job, reference=tmp_path / "tagger.onnx", runs=1
    )
    (row,) = record.rows
    assert row.status == "wrong" and not row.latency_ms.typical
    gated = edgegauge.run([job, new], fail_if_changed=True, runs=1)
    assert [row.model for row in gated.rows] == ["tagger", "new.onnx"]
    assert gated.rows[1].gate.verdict == "fail" and not gated.succeeded


def test_no_value_of_the_users_reaches_a_record_or_a_page(tmp_path):
    path = models.write_onnx(tmp_path / "m.onnx", "(int64[n] ids) => (int64[n] y) { y = Neg(ids) }")
    calls = [(path, {"ids": np.full(n, 7_654_321 + n)}) for n in (1, 2, 3)]
    record = edgegauge.run(write_capture(tmp_path / "c", calls), "onnxruntime", runs=1)
    assert record.succeeded
    for kind in ("json", "text", "html", "csv", "markdown", "junit"):
        assert "765432" not in edgegauge.render(record, kind)


@pytest.mark.parametrize(("slowdown", "verdict"), [(1.0, "pass"), (1.3, "fail")])
def test_the_gate_between_captures_judges_the_whole_job(
    tmp_path, job, tagger, made_up_times, slowdown, verdict
):
    """The new program has one model less, and makes more calls of the other."""
    new = write_capture(
        tmp_path / "new", [(tagger, each, 2 * 10**7) for each in sequences(*range(3, 15))]
    )
    made_up_times(
        lambda path, runtime, again: (
            3 * slowdown if "new" in path.parts else {"smoother": 10, "tagger": 1}[path.stem]
        )
    )
    record = edgegauge.run([job, new], fail_if_slower="5%", runs=4)

    gated = by_id(record)["new (whole job)/onnxruntime"]
    assert [row for row in record.rows if row.gate] == [gated]
    assert gated.versus.baseline == "job (whole job)/onnxruntime"
    assert gated.versus.ratio == pytest.approx(slowdown, rel=0.005)
    assert (gated.gate.verdict, record.succeeded) == (verdict, verdict == "pass")
    part = by_id(record)["new/tagger/onnxruntime"]
    assert part.latency_ms.typical == pytest.approx(gated.latency_ms.typical)
    assert ("Regression: new (whole job)" in edgegauge.render(record)) == (verdict == "fail")


def test_compare_takes_whole_first_passes(job, tagger, made_up_times):
    records = []
    for first, repeated in ((2, 2), (3, 1)):
        made_up_times(lambda path, runtime, again, costs=(first, repeated): costs[again])
        records.append(edgegauge.run(job / "models/tagger", "onnxruntime", runs=3))
    (row,) = edgegauge.compare(*records).rows
    assert row.versus.ratio == pytest.approx(1.5, rel=0.01) and row.gate.verdict == "fail"
    with pytest.raises(edgegauge.InputError, match="no row in common"):
        edgegauge.compare(records[0], edgegauge.run(tagger, "onnxruntime", runs=1))


def test_a_gate_between_captures_stops_when_it_is_precise(job, made_up_times):
    made_up_times(lambda path, runtime, again: 2)
    record = edgegauge.run([job, job], fail_if_slower="5%", until="2%", time=100)
    (gated,) = (row for row in record.rows if row.gate)
    assert gated.gate.verdict == "pass" and gated.versus.high < 1.02
    assert len(gated.generations) <= 10


def test_a_model_that_could_take_two_places_is_asked_about(tmp_path, tagger):
    twin, new = (
        captures.tagger_onnx(tmp_path / f"{n}.onnx", seed)
        for seed, n in enumerate(["twin", "new"], 1)
    )
    calls = [
        (model, each)
        for model, lengths in ((tagger, (2, 3)), (twin, (4, 5, 6)))
        for each in sequences(*lengths)
    ]
    folder = write_capture(tmp_path / "c", calls)
    with pytest.raises(edgegauge.InputError, match="c/models/tagger or c/models/twin"):
        edgegauge.run(new, inputs=folder)
    for model, inputs in (
        (new, folder / "models/twin"),
        (twin, folder),
        (folder / "models/twin", folder),
    ):
        record = edgegauge.run(model, "onnxruntime", inputs=inputs, runs=1)
        assert record.succeeded and record.models[0].captured.calls == 3


def test_what_cannot_be_replayed_is_named_and_the_rest_is_not_called_the_whole(job):
    (job / "models/smoother/smoother.onnx").write_bytes(b"")
    with (job / "calls/1.jsonl").open("a") as file:
        print(
            json.dumps({"kind": "skipped", "reason": "it is odd", "start_ns": 10**10, "ns": 5}),
            file=file,
        )
    (job / "capture.json").write_text('{"format": 1}')
    whole = edgegauge.run(job, "onnxruntime", runs=1).models[0]
    assert (whole.name, whole.job.models) == ("job (replayable calls)", ["tagger"])
    killed, unreadable, skipped = whole.warnings[:3]
    assert "was killed" in killed and "smoother, with 75%" in unreadable and "is odd" in skipped


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "job", "--rate", "5"], "--rate does not go with a capture"),
        (["run", "job", "--dim", "length=3"], "--dim does not go with a capture"),
        (["run", "job", "job", "--fail-if-changed"], "needs the same calls on both sides"),
        (["run", "job", "--fail-if-slower", "5%"], "Give two captures"),
        (["run", "job", "--json", "job/capture.json"], "is also an input"),
        (["run", "job", "--csv", "job/calls/1.jsonl"], "is also an input"),
        (["run", "empty"], "holds no call"),
        (["tune", "job", "--objective", "p90"], "--objective does not go with a capture"),
        (["quantize", "job"], "job/models/smoother, job/models/tagger"),
        (["profile", "job"], "is a capture"),
    ],
)
def test_misuse_names_the_cause(tmp_path, job, words, said):
    write_capture(tmp_path / "empty", [])
    before = {path: path.read_bytes() for path in job.rglob("*") if path.is_file()}
    finished = cli(*words, cwd=tmp_path)
    assert finished.returncode == 2 and said in finished.stderr, finished.stderr
    assert {path: path.read_bytes() for path in before} == before


def test_ctrl_c_keeps_the_passes_that_were_finished(job, monkeypatch):
    record = QueuedTurn.record

    def until_the_third(turn, played):
        if turn.owner.result.index == 2 and turn.sample:
            raise KeyboardInterrupt
        record(turn, played)

    monkeypatch.setattr(QueuedTurn, "record", until_the_third)
    with pytest.raises(edgegauge.Interrupted) as stopped:
        edgegauge.run(job, ["onnxruntime", "onnxruntime,optimize=basic"], runs=5)
    kept = reloaded(stopped.value.record)
    assert {(row.status, row.latency_ms.count) for row in kept.rows} == {("interrupted", 2)}
    assert "It was interrupted" in edgegauge.render(kept, "html")


def test_a_job_that_no_candidate_runs_whole_may_still_have_a_mix(tmp_path, tagger):
    """LiteRT cannot take the many shapes of one model, nor ONNX Runtime those of the other."""
    tanh, random = models.chain_tflite(tmp_path / "tanh.tflite", "TANH"), np.random.default_rng(0)
    calls = [(tanh, {"x": random.normal(size=(n, 16)).astype("f")}) for n in (1, 4)]
    calls += [(tagger, each) for each in sequences(2, 3)]
    record = edgegauge.run(write_capture(tmp_path / "c", calls), ["litert", "onnxruntime"], runs=2)
    assert [row.status for row in record.rows[:2]] == ["unsupported"] * 2
    mix = record.models[0].job.mix
    assert mix.rows == ["tanh/litert", "tagger/onnxruntime"] and not mix.versus
    assert "tanh on litert; tagger on onnxruntime" in edgegauge.render(record)


def test_other_commands_take_the_calls_of_one_shape(job, tagger):
    record = edgegauge.profile(tagger, inputs=job, time=0.2)
    (model,) = record.models
    assert record.succeeded and (model.samples, model.inputs[0].shape) == (2, [1, 5, 24])


@pytest.mark.parametrize(
    "runtime", ["litert", "openvino", "mnn", "mnn,api=module", "litert,worker=native"]
)
def test_a_size_that_the_file_fixes_follows_the_program(tmp_path, runtime):
    need_runtime(runtime.partition(",")[0])
    need_zig()
    path, random = models.chain_tflite(tmp_path / "tanh.tflite", "TANH"), np.random.default_rng(0)
    calls = [(path, {"x": random.normal(size=(n, 16)).astype("f")}) for n in (1, 4, 2, 4)]
    row = edgegauge.run(write_capture(tmp_path / "c", calls), runtime, runs=1).rows[1]
    assert row.outcome == "ok", row.reason


@pytest.mark.parametrize(
    ("rig", "target", "worker"),
    [("phone", "adb", "native"), ("board", "ssh:bare", "native"), ("board", "ssh:board", "python")],
)
def test_a_device_replays_the_job(job, request, rig, target, worker):
    request.getfixturevalue(rig)
    record = edgegauge.run(job, "onnxruntime", target=target, runs=2)
    assert [(row.outcome, row.worker) for row in record.rows] == [("ok", worker)] * 3
    assert all(len(row.generations) == 2 for row in record.rows)
    assert record.rows[0].replay.repeated.latency_ms.typical


def test_tune_searches_each_model_on_its_calls(job, made_up_times):
    need_runtime("openvino")
    made_up_times(
        lambda path, runtime, again: (
            1 if (path.stem == "smoother") == (runtime == "openvino") else 5
        )
    )
    record = reloaded(
        edgegauge.tune(
            job, ["onnxruntime,optimize=all", "openvino,precision=fp32"], threads=1, time=6
        )
    )
    rows, searches = by_id(record), [record.search, *record.more_searches]
    winners = [rows[each.winner] for each in searches]
    assert [(row.model, row.runtime) for row in winners] == [
        ("smoother", "openvino"),
        ("tagger", "onnxruntime"),
    ]
    assert [row.latency_ms.typical for row in winners] == pytest.approx([3, 6], rel=0.01)
    assert all(each.snippet for each in searches) and record.succeeded
    answer = edgegauge.render(record).splitlines()[0]
    assert answer.startswith("smoother: openvino") and " tagger: " in answer


def test_quantize_reports_the_agreement_that_the_program_gets(tmp_path, tagger, made_up_times):
    need_tool("quantizers")
    made_up_times(lambda path, runtime, again: 5 if path.stem == "tagger" else 1)
    batches = sequences(*range(20, 32), batch=4)
    folder = write_capture(tmp_path / "c", [(tagger, each) for each in batches])
    flags = {"recipes": "static-int8", "max_accuracy_drop": 20, "time": 3, "task": "sequence"}
    record = edgegauge.quantize(
        tagger, "onnxruntime", calibration=folder, export=tmp_path / "out", **flags
    )

    winner = by_id(record)[record.advice.winner]
    assert (record.advice.calibration_samples, winner.accuracy.samples) == (12, 36)
    assert winner.latency_ms.typical == pytest.approx(12, rel=0.01)
    exported = Path(winner.exported)
    calibrated = {
        values.shape[1] for values in np.load(exported.with_name("calibration.npz")).values()
    }
    old, new = (onnxruntime.InferenceSession(path) for path in (tagger, exported))
    same = [
        (old.run(None, each)[0].argmax(-1) == new.run(None, each)[0].argmax(-1)).mean()
        for each in batches
        if each["x"].shape[1] not in calibrated
    ]
    assert len(same) == 9 and 0.5 < np.mean(same) < 1
    assert winner.accuracy.agreement == pytest.approx(np.mean(same), abs=0.005)


def test_a_gate_refuses_a_capture_whose_program_failed(tmp_path, job, tagger):
    cut = write_capture(tmp_path / "cut", [(tagger, each) for each in sequences(3, 4)])
    header = json.loads((cut / "capture.json").read_text())
    (cut / "capture.json").write_text(json.dumps(header | {"ending": "failed"}))
    with pytest.raises(edgegauge.InputError, match=r"failed, so cut has only.*capture it again"):
        edgegauge.run([job, cut], fail_if_slower="5%", runs=2)


def test_a_repaired_model_gives_the_job_a_repaired_row(tmp_path, tagger):
    flawed = models.classifier_onnx(tmp_path / "flawed.onnx", weights_as_inputs=True)
    (name,) = (each.name for each in edgegauge.inspect(flawed).facts.inputs)
    picture = {name: np.random.default_rng(0).random((1, 3, models.SIDE, models.SIDE), "f")}
    calls = [(flawed, picture), *((tagger, each) for each in sequences(3, 4))]
    record = edgegauge.run(write_capture(tmp_path / "c", calls), "onnxruntime", runs=2)
    rows = by_id(record)
    parts = rows["flawed/onnxruntime repaired"], rows["tagger/onnxruntime"]
    whole = rows["c (whole job)/onnxruntime repaired"].latency_ms
    assert whole.typical == pytest.approx(sum(part.latency_ms.typical for part in parts))
    record.models[0].job.mix, whole.time = None, 1e-6
    assert recommended_rows(record) == [*parts]


def test_a_capture_of_one_model_is_held_to_a_size(tmp_path, tagger, job):
    folder = write_capture(tmp_path / "one", [(tagger, each) for each in sequences(3, 4)])
    size = tagger.stat().st_size
    assert edgegauge.run(folder, "onnxruntime", runs=1, max_size=size).succeeded
    assert not edgegauge.run(folder, "onnxruntime", runs=1, max_size=size - 1).succeeded
    with pytest.raises(edgegauge.InputError, match="has several"):
        edgegauge.run(job, "onnxruntime", max_size=size)


def test_reference_kernels_replay_only_when_named(tmp_path):
    need_runtime("tflite-micro")
    path = models.chain_tflite(tmp_path / "tanh.tflite", "TANH")
    calls = [(path, {"x": np.linspace(-n, n, 16, dtype="f")[None]}) for n in (1, 2)]
    folder = write_capture(tmp_path / "c", calls) / "models/tanh"
    (row,) = (r for r in edgegauge.run(folder, runs=1).rows if r.runtime == "tflite-micro")
    assert row.status == "unsupported" and "Name it with -r" in row.reason
    assert edgegauge.run(folder, "tflite-micro", runs=1).succeeded
