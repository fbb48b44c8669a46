"""`--fail-if-slower` and `compare`. Slowdowns here are so large that no machine hides them."""

import copy
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import models
import msgspec
import numpy as np
import onnx
import pytest
import yaml
from support import ROOT, cli, quick

import edgegauge
from edgegauge.engine.gate import judge_latency
from edgegauge.record.schema import Versus
from edgegauge.stats.separate import across_runs


def test_two_models_take_turns_and_the_slower_fails(tmp_path, clock_by_size):
    old, new = (models.chain_tflite(tmp_path / f"{n}.tflite", *["TANH"] * n) for n in (1, 12))
    record = edgegauge.run([old, new], fail_if_slower="3%", runs=6)
    first, second = record.rows
    assert not record.succeeded and "Regression: 12.tflite" in edgegauge.render(record)
    assert (second.versus.baseline, second.gate.verdict, first.gate) == (first.id, "fail", None)
    assert [g.index for g in first.generations] == [g.index for g in second.generations]
    assert len(ElementTree.fromstring(edgegauge.render(record, "junit")).findall(".//failure")) == 1
    assert quick([new, old], fail_if_slower=0.03).succeeded


def test_a_gate_needs_two_sound_rows(net):
    record = quick(net, ["litert", "faulty,fault=nan"], fail_if_slower="3%")
    assert record.rows[1].gate.reason == "is wrong" and not record.succeeded
    for limit, message in (("3%", "two models"), ("0.5", "percentage")):
        with pytest.raises(edgegauge.InputError, match=message):
            quick(net, fail_if_slower=limit)


@pytest.mark.parametrize(
    ("ratio", "low", "verdict"),
    [(1.02, 1.01, "pass"), (1.05, 1.01, "fail"), (1.05, 0.9, "unclear")],
)
def test_a_gate_fails_only_beyond_doubt(ratio, low, verdict):
    versus = Versus(baseline="", ratio=ratio, low=low, high=2, verdict="unclear")
    assert judge_latency(versus, 0.03).verdict == verdict


def test_a_pace_that_wanders_between_runs_rarely_alarms():
    chance = random.Random(0)

    def run():
        pace = chance.gauss(1, 0.02)
        return [pace * chance.gauss(1, 0.01) for _ in range(10)]

    assert sum(across_runs(run(), run()).verdict == "slower" for _ in range(400)) <= 20


@pytest.fixture(scope="module")
def before(net):
    record = quick(net, ["litert", "litert:builtin", "onnxruntime"], runs=6)
    for generation in (g for row in record.rows for g in row.generations):
        generation.turns_ns, generation.load_ns, generation.prepare_ns = [[1000]], 1000, 0
    return record


def test_compare_covers_latency_load_memory_and_correctness(before, tmp_path):
    after = copy.deepcopy(before)
    slower, heavier, broken = after.rows
    for ours, theirs in zip(slower.generations, heavier.generations, strict=True):
        ours.turns_ns, theirs.load_ns = [[2000]], 3000
    heavier.memory_bytes += 2**30
    broken.status, broken.generations = "wrong", []
    after.machines[0].cpu = "other"
    after.settings = msgspec.structs.replace(after.settings, seed=7)
    for name, record in (("old.json", before), ("new.json", after)):
        (tmp_path / name).write_bytes(edgegauge.to_json(record))
    done = cli("compare", "old.json", "new.json", "--markdown", "-", cwd=tmp_path)
    assert done.returncode == 1 and done.stdout.startswith("**Regression")
    assert all(
        text in done.stdout
        for text in ("100.0% slower", "ok to wrong", "now other", "--seed: 0, now 7")
    )
    assert [row.gate.verdict for row in edgegauge.compare(before, after).rows] == [
        "fail",
        "pass",
        "fail",
    ]
    strict = edgegauge.compare(before, after, fail_if_load_slower="10%", fail_if_larger="10%")
    assert re.fullmatch("loads 200% slower and needs .* more memory", strict.rows[1].gate.reason)
    assert edgegauge.compare(before, before).succeeded


def test_a_pass_says_what_the_noise_could_hide(before):
    noisy = copy.deepcopy(before)
    noisy.rows[0].generations[0].turns_ns = [[3000]]
    assert "noise" not in edgegauge.render(edgegauge.compare(before, before, fail_if_slower="9%"))
    assert "could hide one up to" in edgegauge.render(edgegauge.compare(before, noisy))


def test_rows_are_matched_whatever_their_order_and_the_lone_models_name(before):
    after = copy.deepcopy(before)
    after.rows = after.rows[:0:-1]
    for row in after.rows:
        row.model = "renamed"
    found = edgegauge.compare(before, after)
    assert [row.versus.baseline for row in found.rows] == [row.id for row in before.rows[:0:-1]]
    assert found.gone == [before.rows[0].id]
    after.rows = []
    with pytest.raises(edgegauge.InputError, match="no row in common"):
        edgegauge.compare(before, after)


def sorter(path, products=1, sign=1, notes=0):
    """Names the largest of its inputs, after some matrix products that change nothing."""
    steps = "\n".join(f"h{n + 1} = MatMul(h{n}, eye)" for n in range(products))
    graph = f"""(float[1,10] x) => (float[1,10] logits) {{
        h0 = MatMul(x, wide)
        {steps}
        logits = MatMul(h{products}, narrow) }}"""
    eye = np.eye(400, dtype="f")
    models.write_onnx(path, graph, {"wide": eye[:10], "eye": eye, "narrow": sign * eye[:, :10]})
    model = onnx.load(path)
    model.doc_string = " " * notes
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({}, None),
        ({"products": 50}, "slower"),
        ({"notes": 6_000_000}, "--max-size"),
        ({"sign": -1}, "--max-accuracy-drop"),
    ],
)
def test_the_github_workflow_of_the_manual(tmp_path, change, failure):
    manual = (ROOT / "docs" / "reports.md").read_text()
    steps = yaml.safe_load(re.search("```yaml\n(.*?)```", manual, re.S)[1])["jobs"]["gate"]["steps"]
    commands = [step["run"] for step in steps if "pip" not in step.get("run", "pip")]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "BASE": "HEAD", "GITHUB_STEP_SUMMARY": "summary.md"}

    def shell(command):
        return subprocess.run(["sh", "-ec", command], cwd=tmp_path, env=environment).returncode

    sorter(tmp_path / "model.onnx")
    shell("git init -q; git add .; git -c user.name=t -c user.email=t@example.invalid commit -qm m")
    x = np.random.default_rng(0).normal(size=(40, 10)).astype("f")
    np.savez(tmp_path / "val.npz", x=x, y=x.argmax(1))
    sorter(tmp_path / "model.onnx", **change)
    statuses = [*map(shell, commands)]

    reports = (ElementTree.parse(each) for each in tmp_path.glob("gate*.xml"))
    said = " ".join(each.get("message") for report in reports for each in report.iter("failure"))
    assert max(statuses) == bool(said) and (tmp_path / "gate.html").exists()
    assert failure in said if failure else "--max" not in said
