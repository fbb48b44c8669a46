"""The check on real runtimes, with small models of the kinds that have misled it."""

import models
import numpy as np
import pytest
from support import cli, need_runtime, need_tool, only_row, quick

from edgegauge.check.noise import sample_moves
from edgegauge.check.parts import Part
from edgegauge.formats.facts import Facts, Role, Tensor

RANDOM = np.random.default_rng(0)


def detector(path, gain=1.0, bias=0.0, step=None):
    rounding = "q = QuantizeLinear(head, step) output0 = DequantizeLinear(q, step)"
    graph = f"""(float[1,3,64,64] images) => (float[1,10,64] output0) {{
        b0 = Conv<strides=[8,8]>(images, box_weights) b1 = Sigmoid(b0) boxes = Mul(b1, side)
        c0 = Conv<strides=[8,8]>(images, class_weights, bias) c1 = Sigmoid(c0)
        scores = Mul(c1, gain) both = Concat<axis=1>(boxes, scores)
        head = Reshape(both, flat) {rounding if step else "output0 = Identity(head)"} }}"""
    random = np.random.default_rng(1)
    constants = {
        "box_weights": random.normal(0, 1 / 8, (4, 3, 8, 8)).astype("f"),
        "class_weights": random.normal(0, 1 / 8, (6, 3, 8, 8)).astype("f"),
        "bias": np.full(6, bias, "f"),
        "side": np.float32(640),
        "gain": np.float32(gain),
        "flat": np.array([1, 10, 64]),
        "step": np.float32(step or 1),
    }
    return models.write_onnx(path, graph, constants)


@pytest.mark.parametrize("bias", [0, -8])
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino,precision=bf16"])
def test_a_detector_without_scores_is_wrong(tmp_path, runtime, bias):
    need_runtime(runtime.partition(",")[0])
    source = detector(tmp_path / "source.onnx", bias=bias)
    row = only_row(detector(tmp_path / "dead.onnx", 0, bias), runtime, reference=source)
    assert row.status == "wrong" and "channels 4 to 9" in row.reason
    assert only_row(source, runtime).status == "ok"


def test_a_detector_whose_boxes_set_the_step_of_its_scores_is_wrong(tmp_path):
    quantised = detector(tmp_path / "quantised.onnx", step=640 / 255)
    row = only_row(quantised, "onnxruntime", reference=detector(tmp_path / "source.onnx"))
    assert row.status == "wrong" and "channels 4 to 9" in row.reason


def against_source(tmp_path, graph, constants, **changed):
    """Return the row of a model with changed constants, checked against the unchanged one."""
    source, model = (
        models.write_onnx(tmp_path / name, graph, {n: np.float32(v) for n, v in values.items()})
        for name, values in (("source.onnx", constants), ("changed.onnx", constants | changed))
    )
    return only_row(model, "onnxruntime", reference=source)


def test_the_same_class_does_not_excuse_another_output(tmp_path):
    graph = """(float[1,16] x) => (float[1,4] logits, float[1,16] offsets) {
        logits = MatMul(x, w) offsets = Mul(x, gain) }"""
    constants = {"w": np.random.default_rng(4).normal(size=(16, 4)), "gain": 5}
    row = against_source(tmp_path, graph, constants, gain=10)
    assert row.check.agreement.agrees and (row.status, row.check.output) == ("wrong", "offsets")


def test_a_high_cosine_excuses_nothing_where_all_inputs_have_one(tmp_path):
    graph = """(float[1,16] x) => (float[1,64] embedding) {
        own = MatMul(x, w) embedding = Add(own, common) }"""
    random = np.random.default_rng(5)
    constants = {"w": random.normal(0, 2e-4, (16, 64)), "common": random.normal(size=64)}
    row = against_source(tmp_path, graph, constants, w=constants["w"][::-1])
    assert row.status == "wrong" and row.check.agreement.value > 0.99


def test_a_regressor_with_small_outputs_keeps_its_own_scale(tmp_path):
    graph = "(float[1,16] x) => (float[1,8] y) { z = Abs(x) y = MatMul(z, w) }"
    weights = np.random.default_rng(6).uniform(0, 1e-6, (16, 8))
    assert against_source(tmp_path, graph, {"w": weights}, w=1.01 * weights).status == "wrong"


def test_a_constant_reference_does_not_excuse_a_nan(tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "ZEROS_LIKE")
    sound, broken = quick(model, ["faulty:builtin", "faulty:builtin,fault=nan"]).rows
    assert (sound.outcome, broken.outcome) == ("unchecked", "wrong")


def test_the_next_class_number_is_as_wrong_as_any(tmp_path):
    graph = """(float[1,64,16] x) => (int64[1,64] y) {
        z = MatMul(x, w) y = ArgMax<axis=2, keepdims=0>(z) }"""
    weights = np.random.default_rng(7).normal(size=(16, 500))
    row = against_source(tmp_path, graph, {"w": weights}, w=np.roll(weights, 1, axis=1))
    assert row.status == "wrong" and "100% of its labels" in row.reason


def test_faint_scores_make_no_runtime_wrong(tmp_path):
    graph = "(float[1,3,34,34] x) => (float[1,16,32,32] y) { z = Conv(x, w, b) y = Sigmoid(z) }"
    constants = {
        "w": RANDOM.normal(0, 1 / 8, (16, 3, 3, 3)).astype("f"),
        "b": np.full(16, -13, "f"),
    }
    runtimes = ["onnxruntime", "openvino", "mnn"]
    need_runtime(*runtimes)
    record = quick(models.write_onnx(tmp_path / "m.onnx", graph, constants), runtimes)
    assert [row.status for row in record.rows] == ["ok"] * 3


def test_an_encoder_may_differ_at_its_padding_alone(tmp_path):
    def encoder(name, changed):
        graph = f"""(int64[1,T] input_ids, int64[1,T] attention_mask) => (float[1,T,8] y) {{
            found = Gather(table, input_ids) kept = Cast<to=1>(attention_mask)
            padded = Sub(one, kept) where = Unsqueeze({changed}, last) noise = Mul(where, size)
            y = Add(found, noise) }}"""
        constants = {"table": table, "one": np.float32(1), "last": np.array([2])}
        constants["size"] = np.linspace(-9, 9, 8, dtype="f") * (name != "source.onnx")
        return models.write_onnx(tmp_path / name, graph, constants)

    table = RANDOM.normal(size=(50, 8)).astype("f")
    source = encoder("source.onnx", "padded")
    row = only_row(encoder("padded.onnx", "padded"), "onnxruntime", reference=source)
    assert row.outcome == "ok"
    assert only_row(encoder("kept.onnx", "kept"), "onnxruntime", reference=source).status == "wrong"


@pytest.mark.parametrize("quantised", [True, False])
def test_other_padding_shows_the_rounding_of_a_quantised_encoder(quantised):
    roles = {"input_ids": Role("index", 50), "attention_mask": Role("mask")}
    tensors = [Tensor(name, "int64", (1, "T"), role=role) for name, role in roles.items()]
    outputs, arithmetic = [Tensor("y", "float32", (1, "T", 8))], "hybrid" if quantised else "fp32"
    facts = Facts(
        format="onnx", inputs=tensors, outputs=outputs, operators={}, arithmetic=arithmetic
    )
    table = RANDOM.normal(size=(50, 8)) * np.linspace(1, 4, 50)[:, None]

    def run(sample):
        values = table[sample["input_ids"]]
        step = np.abs(values).max() / 127
        return {"y": np.round(values / step) * step}

    sample = {"input_ids": np.arange(12)[None], "attention_mask": 1 * (np.arange(12)[None] < 6)}
    moves = sample_moves(run, facts, tensors, [Part("y")], sample, run(sample), 4, RANDOM)
    # A step at most: the padding's own positions, which change wholly, do not count.
    assert (0 < moves["y"].largest < np.abs(table).max() / 127) == quantised


@pytest.mark.parametrize("fault", ["saturated", "slightly_off"])
def test_a_late_fault_of_a_quantised_detector_is_wrong(corpus, fault):
    model = corpus / "tflite" / "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
    row = only_row(model, f"faulty,fault={fault},after=13", warmup=15)
    assert row.status == "wrong" and row.reason.startswith("after the timed calls")


def test_a_late_fault_is_wrong_however_wide_the_first_tolerance(tmp_path):
    row = only_row("zoo:mobilenet_v2_0.35_96_int8", "faulty,fault=slightly_off,after=13", warmup=15)
    assert row.status == "wrong" and row.check.reference == "its own earlier outputs"


def test_the_gate_says_that_outputs_changed_and_can_fail_on_it(tmp_path):
    good, dead = detector(tmp_path / "good.onnx"), detector(tmp_path / "dead.onnx", 0)
    flags = ["-r", "onnxruntime", "--runs", "20", "--fail-if-slower", "900%"]
    told = cli("run", good, dead, *flags)
    assert told.returncode == 0 and "outputs changed" in " ".join(told.stdout.split())
    assert cli("run", good, dead, *flags, "--fail-if-changed").returncode == 1
    same = detector(tmp_path / "same.onnx")
    assert cli("run", good, same, *flags, "--fail-if-changed").returncode == 0


@pytest.mark.parametrize("broken", ["then", "else"])
def test_each_branch_of_a_flag_is_checked_and_the_timed_one_is_named(tmp_path, broken):
    def model(name, **operators):
        ops = {"then": "Tanh", "else": "Abs"} | operators
        graph = f"""(float[1,16] x, bool[1] cached) => (float[1,16] y) {{ y = If(cached) <
            then_branch = a () => (float[1,16] p) {{ p = {ops["then"]}(x) }},
            else_branch = b () => (float[1,16] q) {{ q = {ops["else"]}(x) }}> }}"""
        return models.write_onnx(tmp_path / name, graph)

    source = model("source.onnx")
    row = only_row(model("broken.onnx", **{broken: "Neg"}), "onnxruntime", reference=source)
    assert row.status == "wrong"
    row = only_row(source, "onnxruntime")
    assert row.outcome == "ok"
    assert any("timed with cached=True; checked also with cached=False" in n for n in row.notes)


@pytest.mark.parametrize(
    ("case", "model", "runtime", "outcome"),
    [
        ("branch_flag_always_true", "broken.onnx", "onnxruntime", "wrong"),
        ("mnn_nms_false_wrong", "model.onnx", "mnn", "ok"),
        ("mnn_control_flow", "model.onnx", "mnn", "ok"),
    ],
)
def test_models_that_once_misled_the_check(test_data, case, model, runtime, outcome):
    need_runtime(runtime)
    folder = test_data / "cases" / case
    source = next(folder.glob("source.onnx"), None)
    assert only_row(folder / model, runtime, reference=source).outcome == outcome


def test_mnn_gives_the_same_outputs_through_both_apis_at_any_batch(tmp_path):
    need_runtime("mnn")
    graph = "(float[batch,3,8,8] x) => (float[batch,4,6,6] y) { z = Conv(x, w) y = Relu(z) }"
    weights = {"w": RANDOM.normal(size=(4, 3, 3, 3)).astype("f")}
    model = models.write_onnx(tmp_path / "m.onnx", graph, weights)
    record = quick(model, ["mnn,api=session", "mnn,api=module"], dims={"batch": 4})
    assert [row.outcome for row in record.rows] == ["ok", "ok"]


def test_a_scale_of_the_outputs_length_is_positive_and_named(tmp_path):
    graph = """(float[1,1,50] x, float[1] length_scale) => (float[1,1,T] y) {
        scales = Concat<axis=0>(ones, length_scale) y = Resize(x, , scales) }"""
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"ones": np.ones(2, "f")})
    record = quick(model, "onnxruntime", save_outputs=tmp_path / "saved")
    assert {np.load(path)["y"].size for path in tmp_path.glob("saved/expected/*.npz")} == {50}
    assert any(
        '"length_scale" decides how much' in warning for warning in record.models[0].warnings
    )


def test_an_input_that_decides_the_outputs_size_is_named(tmp_path):
    graph = """(float[12] x, float[12] other) => (int64[1,N] y, float[12] z) {
        above = Greater(x, half) y = NonZero(above) z = Neg(other) }"""
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"half": np.float32(0.5)})
    (warning,) = (w for w in quick(model, "onnxruntime").models[0].warnings if '"y" has from' in w)
    assert "--input x=FILE" in warning and '"other"' not in warning


def encoder(path, gains):
    graph = """(int64[1,12] input_ids, int64[1,12] token_type_ids)
        => (float[1,12,32] last_hidden_state) {
        w = Gather(words, input_ids) t = Gather(types, token_type_ids) both = Add(w, t)
        last_hidden_state = Mul(both, gains) }"""
    random = np.random.default_rng(2)
    tables = {"words": random.normal(size=(50, 32)), "types": random.normal(size=(2, 32))}
    constants = {name: v.astype("f") for name, v in {**tables, "gains": gains}.items()}
    return models.write_onnx(path, graph, constants)


def test_features_that_training_switched_off_need_no_proof(tmp_path):
    model = encoder(tmp_path / "m.onnx", np.where(np.arange(32) % 16, 1, 1e-30))
    assert only_row(model, "onnxruntime").outcome == "ok"


def test_a_table_of_two_token_types_reaches_ncnn(tmp_path):
    need_runtime("ncnn")
    need_tool("pnnx")
    assert only_row(encoder(tmp_path / "m.onnx", np.ones(32)), "ncnn").outcome == "ok"


def test_a_model_that_is_off_and_agrees_is_timed_and_marked(tmp_path):
    source = encoder(tmp_path / "source.onnx", np.ones(32))
    off = encoder(tmp_path / "off.onnx", np.linspace(0.99, 1.01, 32))
    row = only_row(off, "onnxruntime", reference=source)
    assert row.outcome == "inexact" and row.latency_ms.median
    assert row.check.agreement.task == "embedding" and 0.999 < row.check.agreement.value < 1
    assert only_row(off, "onnxruntime", reference=source, task="none").status == "wrong"


def test_a_runtime_that_approximates_a_function_is_reported_as_that(tmp_path):
    need_runtime("mnn")
    graph = """(float[1,16,64] x) => (float[1,16,64] y) {
        z = MatMul(x, w) d = Div(z, root) e = Erf(d) s = Add(e, one) p = Mul(z, s)
        g = Mul(p, half) r = Relu(z) y = Sub(g, r) }"""
    constants = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    constants["w"] = np.random.default_rng(3).normal(0, 0.2, (64, 64)).astype("f")
    model = models.write_onnx(tmp_path / "m.onnx", graph, constants)
    exact, mnn = quick(model, ["onnxruntime", "mnn"]).rows
    assert (exact.outcome, exact.check.approximates) == ("ok", [])
    assert (mnn.outcome, mnn.check.approximates) == ("ok", ["GELU"])


def test_a_state_that_survives_its_reset_is_wrong(tmp_path):
    model = models.accumulator_tflite(tmp_path / "m.tflite")
    assert only_row(model, "faulty:builtin,fault=state_kept").status == "wrong"
