"""Real public models. benchmarks/corpus_sweep.py takes all of them through all runtimes."""

import numpy as np
import pytest
from support import need_runtime, need_tool, only_row, quick, sound_int8, verdicts

import edgegauge

SIX = ["litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite-micro"]


def test_six_checked_rows(corpus):
    need_runtime(*SIX)
    need_tool("pnnx")
    assert verdicts(quick(corpus / "tflite/vww_96_float.tflite", SIX)) == [("ok", "ok")] * 6


def test_nine_runtimes_in_one_table(corpus):
    nine = [*SIX, "armnn", "paddle-lite", "onert"]
    need_runtime(*nine)
    need_tool("pnnx")
    record = quick(corpus / "tflite/pretrainedResnet.tflite")
    assert [row.runtime for row in record.rows] == nine
    assert verdicts(record) == [("ok", "ok")] * 9


@pytest.mark.parametrize("name", ["resnet8_x86.nb", "resnet8.pdmodel"])
def test_paddles_own_files_agree_with_their_source(name, corpus):
    need_runtime("paddle-lite")
    source = corpus / "tflite/pretrainedResnet.tflite"
    assert (
        only_row(corpus / "paddle-lite" / name, "paddle-lite", reference=source).check.verdict
        == "ok"
    )


@pytest.mark.parametrize("name", ["resnet8_arm.nb", "mask_detector.nb"])
def test_a_nb_for_another_target_is_refused(name, corpus):
    need_runtime("paddle-lite")
    row = only_row(corpus / "paddle-lite" / name, "paddle-lite:x86")
    assert row.status == "unsupported" and "made for arm" in row.reason


def test_the_face_detector_runs_on_four_runtimes_and_repaired(corpus):
    need_runtime(*SIX)
    need_tool("pnnx")
    people = corpus.parent / "datasets/coco_val2017/images"
    record = quick(corpus / "onnx/version-RFB-320.onnx", SIX[1:5], inputs=people, preset="signed")
    assert verdicts(record) == [("ok", "ok")] * 5
    assert [row.repaired for row in record.rows] == [False, True, False, False, False]


@pytest.mark.parametrize("name", ["mnn/RFB-320.mnn", "ncnn/RFB-320.param"])
def test_upstreams_own_conversions_agree_in_their_scores_only(name, corpus):
    runtime = name.partition("/")[0]
    need_runtime(runtime)
    source = corpus / "onnx/version-RFB-320.onnx"
    assert only_row(corpus / name, runtime, reference=source).check.output == "boxes"
    assert (
        only_row(corpus / name, runtime, reference=source, outputs="scores").check.verdict == "ok"
    )


@pytest.mark.parametrize("name", ["tflite/vww_96_int8.tflite", "mnn/MobileNetV2_224.mnn"])
def test_mnn_is_not_timed_on_garbage_or_without_weights(name, corpus):
    need_runtime("mnn")
    row = only_row(corpus / name, "mnn")
    assert row.status in ("wrong", "failed", "unsupported") and row.latency_ms.median is None
    assert "int8" in row.reason or "without its weights" in row.reason


@pytest.mark.parametrize(
    "name",
    [
        "tflite/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite",
        "tflite/dynamic_shapes.bin",
        "tflite/hand_landmark_lite.tflite",
        "tflite/kws_ref_model_float32.tflite",
        "tflite/multi_subgraphs_while.bin",
        "tflite/okay_nabu.tflite",
        "tflite/selfie_segmentation.tflite",
        "tflite/string_input_model.bin",
        "tflite/test_model_nl_classifier_with_regex_tokenizer.tflite",
        "tflite/torchaudio_conformer.tflite",
        "tflite/trained_lstm_int8.tflite",
        "onnx/SqueezeNet_fp16.onnx",
        "onnx/mnist-external/mnist.onnx",
        "onnx/shufflenet-v2-12-int8/model.onnx",
        "onnx/tiny-random-gpt2-past.onnx",
        "circle/test_onnx.circle",
        "ncnn/mobilenet_int8.param",
        "ncnn/mobilenet_ssd.param",
    ],
)
def test_awkward_models_run_in_their_own_runtime_without_flags(name, corpus):
    runtime = {"tflite": "litert", "onnx": "onnxruntime", "ncnn": "ncnn", "circle": "onert"}[
        name.partition("/")[0]
    ]
    need_runtime(runtime)
    row = only_row(corpus / name, runtime)
    assert row.status == "ok", row.reason


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("audio_preprocessor_int8.tflite", "SignalWindow"),
        ("mobilenet_v1_0.25_128_quant_edgetpu.tflite", "Edge TPU"),
        ("multi_add_flex.bin", "FlexAddV2"),
    ],
)
def test_a_refusal_names_the_operator(name, cause, corpus):
    row = only_row(corpus / "tflite" / name, "litert")
    assert row.status == "unsupported" and cause in row.reason


def test_person_detect_runs_where_it_can_and_repaired_elsewhere(corpus):
    need_runtime("tflite-micro")
    record = quick(corpus / "tflite/person_detect.tflite", ["litert", "tflite-micro"])
    assert verdicts(record) == [("unsupported", "unchecked"), ("ok", "ok"), ("ok", "ok")]
    assert "quantized_dimension" in record.rows[0].reason


def test_a_sound_pose_model_is_not_wrong_for_points_that_it_did_not_find(corpus):
    model = corpus / "tflite/movenet_single_pose_lightning_ptq.tflite"
    photographs = corpus.parent / "datasets/coco_val2017/images"
    row = only_row(model, sound_int8("onnxruntime"), inputs=photographs)
    assert row.status == "ok" and row.check.agreement.value > 0.8


def test_silero_asks_for_its_shape(corpus):
    model = corpus / "onnx/silero_vad_16k_op15.onnx"
    assert "--shape input=" in only_row(model, "onnxruntime").reason
    # Generated noise is never speech.
    check = only_row(model, "onnxruntime", shapes={"input": (1, 576)}).check
    assert check.verdict == "unchecked" and "above 0.5" in check.reason


def test_upstream_expected_outputs_match(corpus):
    seanet, embedding = corpus / "tflite/seanet_conv0", corpus / "onnx/test_Embedding"
    files = {
        "inputs": seanet / "conv0_input0_int16.csv",
        "expect": seanet / "conv0_golden_int16.csv",
    }
    for row in (
        only_row(seanet / "conv0.tflite", "litert", **files),
        only_row(embedding / "model.onnx", "onnxruntime", expect=embedding / "test_data_set_0"),
    ):
        assert (row.check.verdict, row.check.reference, row.check.error) == ("ok", "--expect", 0)


@pytest.mark.parametrize(
    "name",
    [
        "vww_96_float",
        "face_detection_short_range",
        "vww_96_int8",
        "pretrainedResnet_quant",
        "mobilenet_v1_0.25_128_quant",
        "mobilenet_v1_0.75_192_quant",
        "mobilenet_v2_1.0_224_quant",
    ],
)
def test_planted_faults_are_caught_and_litert_kernels_agree(name, corpus):
    faults = ["swapped_channels", "transposed", "zeroed_layer"]
    faults += ["zero_point"] * name.endswith(("int8", "quant"))
    candidates = ["litert:xnnpack", "litert:builtin", *(f"faulty,fault={f}" for f in faults)]
    record = quick(corpus / f"tflite/{name}.tflite", candidates)
    assert verdicts(record) == [("ok", "ok")] * 2 + [("wrong", "wrong")] * len(faults)


def test_an_image_is_preprocessed_as_the_metadata_says(corpus, tmp_path):
    model = corpus / "tflite/mobilenet_v1_0.25_224_1_metadata_1.tflite"
    photo = corpus.parent / "datasets/imagenet_smoke/burger.jpg"
    quick(model, "litert", inputs=photo, save_outputs=tmp_path)
    (scores,) = np.load(tmp_path / "litert/sample_00.npz").values()
    assert edgegauge.inspect(model).facts.labels[scores.argmax()] == "cheeseburger"
