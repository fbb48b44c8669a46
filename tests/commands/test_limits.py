"""Limits on latency, size, memory and accuracy: as gates, and in `tune`. Times are made up."""

import math
from xml.etree import ElementTree

import models
import numpy as np
import pytest
from support import cli, need_runtime, reloaded

import edgegauge
from edgegauge.engine.limits import check_limit, read_limits
from edgegauge.record.limits import Limits
from edgegauge.report.limits import describe_miss


def failures(record):
    root = ElementTree.fromstring(edgegauge.render(record, "junit").encode())
    return [each.get("message") for each in root.iter("failure")]


def answer(record):
    return " ".join(edgegauge.render(reloaded(record)).split())


def verdicts(row):
    return {each.kind: each.verdict for each in row.limits}


def test_units():
    assert read_limits("20ms", "70MB", "64MiB") == Limits(
        latency_ms=20, size_bytes=70_000_000, memory_bytes=64 * 2**20
    )
    assert read_limits(0.02, None, "64M").memory_bytes == 64 * 2**20
    assert [read_limits(each, None, None).latency_ms for each in (0.02, "1.5 s", "500µs")] == [
        20, 1500, 0.5,
    ]  # fmt: skip
    assert read_limits(None, None, None) is None
    for text in ("20", "20m", "fast", "-1ms"):
        with pytest.raises(edgegauge.InputError, match="with its unit"):
            read_limits(text, None, None)


def test_a_near_miss_gets_the_digits_that_show_it():
    said = describe_miss(check_limit("size", 70e6, 70_020_000, 70_020_000))
    assert said == "has a file of 70.02 MB, over --max-size 70.00 MB"


@pytest.mark.parametrize(
    ("limit", "verdict", "lead"),
    [("13ms", "met", "Within"), ("10.1ms", "unproven", "Not proven"), ("9ms", "missed", "Over")],
)
def test_a_latency_is_met_only_by_its_whole_interval(net, made_up_ms, limit, verdict, lead):
    made_up_ms(lambda setup, generation: 10 * math.exp(0.1 * (-1) ** generation))
    record = edgegauge.run(net, "litert", runs=6, max_latency=limit)
    assert verdicts(record.rows[0]) == {"latency": verdict} and lead in answer(record)
    assert record.succeeded == (not failures(record)) == (verdict == "met")
    assert record.repeat[record.repeat.index("--max-latency") + 1] == limit


def test_one_row_within_the_limits_is_enough_unless_the_others_are_named(net, made_up_ms):
    made_up_ms(lambda setup, generation: 5 if setup.runtime.name == "litert" else 50)
    named = edgegauge.run(net, ["litert", "onnxruntime"], runs=3, max_latency=0.01)
    assert failures(named) == ["it takes 50.0 ms, over --max-latency 10.0 ms"]
    assert "0.01s" in named.repeat
    for row in named.rows:
        row.named = False
    assert named.succeeded and not failures(named)


def test_size_and_memory_set_the_exit_code(net, tmp_path):
    size, flags = net.stat().st_size, ["-r", "litert", "--runs", 2, "--junit", tmp_path / "r.xml"]
    assert cli("run", net, *flags, "--max-size", size, "--max-memory", "4GB").returncode == 0
    done = cli("run", net, *flags, "--max-size", size - 1, "--max-memory", "1kB")
    assert done.returncode == 1 and done.stdout.startswith("Over the limits: ")
    report = (tmp_path / "r.xml").read_text()
    assert 'failures="1"' in report and "--max-size" in report and "--max-memory" in report


def test_the_old_model_of_a_gate_is_held_to_no_limit(net, tmp_path, made_up_ms):
    old = models.classifier_tflite(tmp_path / "old.tflite", output_name="long" * 100)
    made_up_ms(lambda setup, generation: 1)
    flags = {"runs": 3, "fail_if_slower": "5%", "max_size": net.stat().st_size}
    assert edgegauge.run([old, net], **flags).succeeded
    assert not edgegauge.run([net, old], **flags).succeeded


def test_eval_fails_a_less_accurate_model(net, pictures, tmp_path):
    worse = models.classifier_tflite(tmp_path / "worse.tflite", seed=1)
    flags = {"data": pictures.folder, "time": 0.01, "max_accuracy_drop": 1}
    record = edgegauge.evaluate([net, worse], **flags)
    old, new = record.rows
    (check,) = new.limits
    assert not old.limits and not record.succeeded and check.verdict == "missed"
    assert check.value == pytest.approx(100 * (old.accuracy.top1 - new.accuracy.top1))
    assert "over --max-accuracy-drop 1.00 points" in failures(record)[0]
    assert not edgegauge.evaluate(worse, reference=net, **flags).succeeded
    with pytest.raises(edgegauge.InputError, match="something to compare with"):
        edgegauge.evaluate(net, **flags)


def test_an_old_model_that_is_fed_wrongly_proves_no_limit(net, pictures, tmp_path):
    flags = {"data": pictures.folder, "time": 0.01, "max_accuracy_drop": 100}
    picture = pictures.folder / pictures.files[0]
    shipped = edgegauge.run(
        net, "litert", runs=1, inputs=picture, preset="imagenet", export=tmp_path
    )
    record = edgegauge.evaluate([net, shipped.rows[0].exported], **flags)
    assert verdicts(record.rows[1]) == {"accuracy": "unproven"} and not record.succeeded
    assert "only the new model states how images are scaled" in failures(record)[0]


def scaled(path, factor):
    """Whatever the factor, it gives the same classes."""
    graph = "(float[1,4] x) => (float[1,4] logits) { logits = Mul(x, k) }"
    return models.write_onnx(path, graph, {"k": np.float32([factor])})


@pytest.mark.parametrize(
    ("factor", "count", "verdict"), [(1, 40, "met"), (2, 40, "unproven"), (2, 400, "met")]
)
def test_other_outputs_need_enough_samples_to_prove_a_limit(tmp_path, factor, count, verdict):
    x = np.random.default_rng(0).normal(size=(count, 4)).astype("f")
    np.savez(tmp_path / "val.npz", x=x, y=x.argmax(1))
    both = [scaled(tmp_path / "old.onnx", 1), scaled(tmp_path / "new.onnx", factor)]
    record = edgegauge.evaluate(both, data=tmp_path / "val.npz", time=0.01, max_accuracy_drop=1)
    assert verdicts(record.rows[1]) == {"accuracy": verdict}
    assert record.succeeded == (verdict == "met")
    assert ("about 300 could prove it" in answer(record)) == (verdict == "unproven")


def test_tune_meets_a_latency_or_names_the_nearest_row(net, made_up_ms):
    made_up_ms(lambda setup, generation: {1: 10, 2: 6}.get(setup.threads, 20))
    flags = {"runtimes": "litert:builtin", "threads": "1,2", "time": 6, "exhaustive": True}
    fits = edgegauge.tune(net, max_latency="7ms", **flags)
    assert fits.succeeded and fits.rows[0].asked.threads == 2
    assert "It is within the limits: it takes 6.00 ms" in answer(fits)
    none = edgegauge.tune(net, max_latency="5ms", **flags)
    assert not none.succeeded and not none.search.winner and len(failures(none)) == 1
    assert answer(none).startswith("Nothing fits the limits. The nearest, litert:builtin,threads=2")
    assert "takes 6.00 ms, over --max-latency 5.00 ms" in answer(none)


def test_tune_for_size_takes_the_smallest_file_that_is_fast_enough(tmp_path, made_up_ms):
    need_runtime("mnn")
    # The conversion leaves out a weight that nothing uses.
    constants = {"k": np.float32([2]), "unused": np.ones(10_000, "f")}
    graph = "(float[1,64] x) => (float[1,64] y) { y = Mul(x, k) }"
    model = models.write_onnx(tmp_path / "m.onnx", graph, constants)
    made_up_ms(lambda setup, generation: 10 if setup.runtime.name == "mnn" else 1)
    flags = {"runtimes": ["onnxruntime:cpu", "mnn:cpu"], "threads": 1, "time": 1}
    smallest = edgegauge.tune(model, objective="size", **flags)
    assert smallest.rows[0].runtime == "mnn" and "10.0x slower" in answer(smallest)
    in_time = edgegauge.tune(model, objective="size", max_latency="2ms", **flags)
    assert in_time.succeeded and in_time.rows[0].runtime == "onnxruntime"
    assert edgegauge.tune(model, max_size="20kB", **flags).rows[0].runtime == "mnn"
