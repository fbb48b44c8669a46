"""`validate` and `score`."""

import math

import models
import pytest
from support import cli

import edgegauge
from edgegauge.commands.challenge.frontier import find_frontier
from edgegauge.commands.challenge.rules import Rules, read_rules
from edgegauge.commands.challenge.scoring import Stopwatch

RULES = """
formats = ["tflite"]
ms_per_image = {budget}
[[inputs]]
dtype = ["float32"]
shape = [1, "8..32", "any", 3]
[[outputs]]
shape = [1, 10]
"""


def rules_file(folder, budget=1000, first="", last=""):
    (folder / "cup.toml").write_text(first + RULES.format(budget=budget) + last)
    return folder / "cup.toml"


def test_all_violations_come_at_once(tmp_path):
    model = models.chain_tflite(tmp_path / "m.lite", "ADD", shape=(1, 1, 1, 1001))
    done = cli("validate", model, "--rules", "ovic-classify")
    assert done.returncode == 1 and "breaks 3 of" in done.stdout
    assert "expected [1,1001], found [1,1,1,1001]" in done.stdout
    assert "expected uint8, found float32" in done.stdout


def test_a_model_that_cannot_run_fails_its_trial(tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "NoSuchOperator")
    record = edgegauge.validate(model, rules=rules_file(tmp_path))
    (trial,) = (each for each in record.models[0].requirements if "trial" in each.rule)
    assert not trial.met and "NoSuchOperator" in trial.found and not record.succeeded


def test_a_picture_must_get_its_label(net, pictures, tmp_path):
    scores = models.classifier_in_numpy(pictures.pixels[1] / 255)[0]
    for label, passes in ((scores.argmax(), True), (scores.argmin(), False)):
        image = pictures.folder / pictures.files[1]
        record = edgegauge.validate(net, rules=rules_file(tmp_path), image=image, label=label)
        assert record.succeeded == passes


def test_mobilenet_passes_ovic_and_gets_all_nine(corpus, datasets, tmp_path):
    model, rules = (
        corpus / "tflite" / "mobilenet_v2_1.0_224_quant.tflite",
        tmp_path / "patient.toml",
    )
    rules.write_text('extends = "ovic-classify"\nms_per_image = 10000')
    record = edgegauge.score(model, rules=rules, data=datasets / "imagenet_smoke")
    assert record.succeeded and all(each.met for each in record.models[0].requirements)
    assert (record.rows[0].score.correct, record.rows[0].score.value) == (9, 1)


def test_the_first_time_is_left_out_and_the_image_that_crosses_the_budget_counts():
    watch = Stopwatch(100)
    assert (watch.admit([5000, 40, 40]), watch.admit([40, 40]), watch.spent) == (3, 1, 120)


def test_metrics_within_and_past_the_budget(net, pictures, tmp_path):
    rules = rules_file(tmp_path, first='metric = "frontier"', last="[frontier]\nk = 2\na0 = 50")
    (row,) = edgegauge.score(net, rules=rules, data=pictures.folder).rows
    score, (generation,) = row.score, row.generations
    assert (score.classified, score.within_budget, score.per_time) == (40, 0.8, 0.8 / 40000)
    assert score.mean_ms == pytest.approx(sum(generation.turns_ns[0]) / 39e6)
    assert score.value == pytest.approx(80 - 2 * math.log(score.mean_ms) - 50)
    assert len(generation.cores) == 1 and row.applied.threads == 1
    score = (
        edgegauge.score(net, rules=rules_file(tmp_path, 1e-9), data=pictures.folder).rows[0].score
    )
    assert (score.classified, score.within_budget, score.on_classified) == (2, 1 / 40, 0.5)


def test_a_model_that_breaks_the_rules_gets_no_score(net, pictures):
    done = cli("score", net, "--rules", "ovic-classify", "--data", pictures.folder)
    assert done.returncode == 1 and "BROKEN" in done.stdout and "scores" not in done.stdout


def test_a_frontier_is_fitted_to_the_rows_that_nothing_beats(tmp_path):
    rows = "".join(f"m;{ms};{40 + 9 * math.log(ms):.4f}%\r\n" for ms in (10, 20, 80))
    text = (
        "\ufeffBaselines\r\nmodel;Latency (ms);Top-1\r\n" + rows.replace(".", ",") + "bad;90;10\r\n"
    )
    (tmp_path / "t.csv").write_bytes(text.encode())
    found = find_frontier(Rules(), tmp_path / "t.csv")
    assert (found.k, found.a0) == pytest.approx((9, 40), abs=1e-3)
    assert not any(
        find_frontier(read_rules(name), None) for name in ("ovic-classify", "ovic-detect")
    )


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("[[outputs]]\nshap = [1]", 'line 10: there is no key "shap". Did you mean "shape"'),
        ("[frontier]\nk = 1", "line 9: give both k and a0"),
        ("[preprocessing]\ncrop = '1'", "line 10: crop: expected float, got str"),
        ("name = “x”", "not valid TOML"),
    ],
)
def test_flawed_rules_name_their_line(last, message, tmp_path):
    with pytest.raises(edgegauge.InputError, match=message):
        read_rules(rules_file(tmp_path, last=last))


def test_empty_rules_pass_nobody(net, tmp_path):
    (tmp_path / "cup.toml").touch()
    with pytest.raises(edgegauge.InputError, match="states no rule"):
        edgegauge.validate(net, rules=tmp_path / "cup.toml")
