"""`eval` on real runtimes: known answers, published figures, and hints."""

import json
import math
import random
import shutil

import models
import numpy as np
import pytest
from labelled import NAMES
from support import cli, need_runtime, need_test_tool

import edgegauge
from edgegauge.commands.tune import tuner
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.stats.proportions import paired_shares, share_interval


def evaluate(model, data, runtimes=(), **options):
    return edgegauge.evaluate(model, runtimes, data=data, time=0.01, **options)


def top1(record):
    return [row.accuracy.top1 for row in record.rows]


def test_candidates_get_the_known_accuracy_beside_their_latency(net, onnx_net, pictures, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    done = cli("eval", net, onnx_net, "--data", pictures.folder, "--labels", tmp_path / "names.txt",
               "--time", 0.01, "--json", tmp_path / "r.json")  # fmt: skip
    record = edgegauge.load_record(tmp_path / "r.json")
    first, second = (row.accuracy for row in record.rows)
    assert (
        done.returncode == 0 and top1(record) == [0.8, 0.8] and "80.00% [65.2, 89.5]" in done.stdout
    )
    assert first.outcomes == "01111" * 8 and first.top5 >= 0.8
    assert (second.versus.baseline, second.versus.wins, second.versus.losses) == (
        record.rows[0].id,
        0,
        0,
    )
    assert {each.sample for each in first.mistakes} == set(pictures.files[::5])
    assert sum(each.samples for each in first.classes) == 40 and first.classes[0].name in NAMES
    assert all(row.latency_ms.median for row in record.rows) and not record.models[0].data.hints


def test_converted_native_and_wrong_candidates(net, pictures, phone):
    need_runtime("mnn")
    record = evaluate(net, pictures.folder, ["mnn", "faulty,fault=garbage"])
    spoiled = record.rows[1]
    assert top1(record)[0] == 0.8 and spoiled.accuracy.versus.verdict == "worse"
    assert (spoiled.status, spoiled.latency_ms.median) == ("wrong", None)
    (row,) = evaluate(net, pictures.folder, "litert", target=phone.target).rows
    assert (row.worker, row.accuracy.outcomes) == ("native", "01111" * 8)


def test_a_makers_program(net, pictures, program):
    record = evaluate(net, pictures.folder, f"onert,{program('onert_run')}", limit=3)
    assert record.rows[0].accuracy.outcomes == "011"


def test_unreadable_samples_are_counted_and_named(net, pictures, tmp_path):
    folder = shutil.copytree(pictures.folder, tmp_path / "data")
    (folder / "pic 00.png").write_bytes(b"\x89PNG but no more")
    (folder / "pic 05.png").unlink()
    (folder / "labels.csv").write_text(
        pictures.listed().replace(f"10.png,{pictures.labels[10]}", "10.png,")
    )
    done = cli("eval", net, "--data", folder, "--limit", 20, "--time", 0.01, "--json", "-")
    record = json.loads(done.stdout)
    assert [each["sample"] for each in record["models"][0]["data"]["unreadable"]] == pictures.files[
        :11:5
    ]
    assert record["rows"][0]["accuracy"]["top1"] == 16 / 17 and "3 of 20 samples" in done.stderr


@pytest.mark.parametrize(
    ("mistake", "flag"),
    [
        ({"bgr": True}, "no --bgr"),
        ({"preset": "signed"}, "--mean 0 --std 255"),
        ({}, "--label-offset 1"),
    ],
)
def test_a_wrong_setting_is_named(mistake, flag, net, pictures, tmp_path):
    shift = 0 if mistake else -1
    rows = [(f, p + shift) for f, p in zip(pictures.files, pictures.predicted, strict=True) if p]
    (tmp_path / "list.csv").write_text("".join(f"{file},{label}\n" for file, label in rows))
    record = evaluate(net, tmp_path / "list.csv", images=pictures.folder, **mistake)
    assert flag in record.models[0].data.hints[0]


@pytest.mark.parametrize("worker", ["python", "native"])
def test_state_is_reset_between_samples(worker, tmp_path):
    runtime = "litert" if worker == "python" else f"litert,libraries={need_test_tool('tflite-c')}"
    model, x = (
        models.accumulator_tflite(tmp_path / "m.tflite"),
        np.random.default_rng(2).normal(size=(30, 8)),
    )
    weights = np.random.default_rng(0).normal(0, 1, (8, 8))
    np.savez(tmp_path / "d.npz", x=x, y=(x @ weights.T).argmax(1))
    assert top1(evaluate(model, tmp_path / "d.npz", runtime)) == [1]


def test_tune_rejects_a_leader_that_loses_accuracy(net, pictures, monkeypatch):
    # A default that is slow for certain, so that the spoiled candidate leads.
    (default,) = parse_candidates(["faulty,slower=20"], [1])
    monkeypatch.setattr(tuner, "own_settings", lambda *given: default)
    gates = {"data": pictures.folder, "max_accuracy_drop": 0.5, "tolerance": 100}
    record = edgegauge.tune(net, "faulty:xnnpack,fault=garbage", threads=1, time=3, **gates)
    (quick,) = (row for row in record.rows if "garbage" in row.id)
    assert "--max-accuracy-drop" in quick.trial.reason and record.rows[0].accuracy.top1 == 0.8


def test_the_paired_test_keeps_its_level_and_the_intervals_cover():
    chance, false_verdicts, covered = random.Random(0), 0, 0
    for _ in range(1000):
        flips = [chance.random() for _ in range(300)]
        wins, losses = sum(f < 0.04 for f in flips), sum(f > 0.96 for f in flips)
        false_verdicts += paired_shares(wins, losses, 300).verdict in ("better", "worse")
        low, high = share_interval(wins, 300)
        covered += low <= 0.04 <= high
    assert false_verdicts <= 50 and covered >= 930
    assert math.isclose(paired_shares(9, 1, 100).p, 22 / 1024)
    assert paired_shares(2, 2, 5000).verdict == "same"


def test_published_keyword_spotting_and_float_against_int8(corpus, datasets):
    names = [corpus / "tflite" / f"kws_ref_model{end}.tflite" for end in ("", "_float32")]
    record = evaluate(names, datasets / "kws01", ["litert:builtin", "litert:xnnpack"])
    assert top1(record)[:2] == [0.901, 0.902] and abs(top1(record)[3] - 0.9) < 0.003
    assert record.rows[3].accuracy.versus.verdict == "unclear"


def test_published_mnist(corpus, datasets):
    names = [corpus / "onnx" / "mnist-8.onnx", corpus / "tflite" / "trained_lstm.tflite"]
    assert top1(evaluate(names, datasets / "mnist")) == [0.989, 0.9853]


def test_map_equals_pycocotools(corpus, datasets, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    (model,) = (corpus / "tflite").glob("coco_ssd*")
    record = evaluate(
        model, datasets / "coco_val2017", ["litert", "litert:builtin"], detections=tmp_path
    )
    truth = COCO(datasets / "coco_val2017" / "instances.json")
    truth.dataset.setdefault("info", {})
    judge = COCOeval(truth, truth.loadRes(str(tmp_path / "row1.json")), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    found = record.rows[0].accuracy
    assert [found.map, found.map50, found.map75] == pytest.approx(judge.stats[:3], abs=1e-9)
    assert found.map_low < found.map < found.map_high and found.map > 0.2
    assert record.rows[1].accuracy.versus.verdict in ("same", "unclear")
