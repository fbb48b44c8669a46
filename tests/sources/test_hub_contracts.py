"""What repositories, side files and PyTorch modules declare, against the real libraries."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from msgspec import convert
from onnx import TensorProto, helper, numpy_helper
from support import FIXTURES, ROOT, cli, need_tool, quick

from edgegauge import InputError
from edgegauge.data.images import load_image
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.labelled.files import CONFINED_TO
from edgegauge.engine.options import model_options
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.envs.tools import PYTORCH
from edgegauge.formats.contract import Basis, InputMeaning
from edgegauge.formats.facts import Tensor
from edgegauge.sources import repository
from edgegauge.sources.resolve import resolve

pytestmark = pytest.mark.xdist_group("hub_contracts")
# Their settings are read even without the real processor.
READ = ["ViT", "ViT_bare", "ViT_nearest", "DeiT", "Beit", "Siglip", "Segformer", "RTDetr",
        "MobileNetV1", "MobileNetV2", "MobileViT", "CLIP", "CLIP_bare", "Bit", "DINOv2",
        "ConvNext", "ResNet", "Detr", "Detr_bare"]  # fmt: skip
PROBED = [*READ, "Levit", "PoolFormer", "Yolos", "EfficientNet", "EfficientNet_offset",
          "timm_center", "timm_squash", "timm_border", "timm_oblong"]  # fmt: skip
PICTURES = ("wide", "tall")
TOKENS = {"input_ids": ["batch", "length"], "attention_mask": ["batch", "length"]}
IMAGE = {"pixel_values": ["batch", "channels", "height", "width"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_tool("pytorch")
    made = tmp_path_factory.mktemp("hub")
    start = "import runpy, sys; sys.path += sys.argv[2:]; runpy.run_path(sys.argv[1])"
    script = [PYTORCH.python, "-c", start, FIXTURES / "torch_hub.py", ROOT / "src", *sys.path]
    subprocess.run(script, cwd=made, check=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    return made


@pytest.fixture
def exported(folder, monkeypatch):
    """The same folder, whose repositories resolve to the exports that are already made."""

    def export(name, find):
        return folder / "exports" / os.path.basename(name) / "model.pt2"

    monkeypatch.setattr(repository, "export", export)
    return folder


def under_test(path, **flags):
    return ModelUnderTest(resolve(path), "model", model_options(**flags))


def graph_with(path, inputs, outputs, rows=9):
    """Write an ONNX file with these names and shapes, which looks its tokens up in a table."""

    def ports(shapes):
        return [
            helper.make_tensor_value_info(
                name, TensorProto.INT64 if name in TOKENS else TensorProto.FLOAT, shape
            )
            for name, shape in shapes.items()
        ]

    source, nodes, tables = next(iter(inputs)), [], []
    if source == "input_ids":
        tables = [numpy_helper.from_array(np.ones((rows, 2), np.float32), "table")]
        source, nodes = "found", [helper.make_node("Gather", ["table", source], ["found"])]
    nodes += [helper.make_node("Head", [source], [name], domain="test") for name in outputs]
    graph = helper.make_graph(nodes, "graph", ports(inputs), ports(outputs), tables)
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("test", 1)]
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=sets), path)
    return path


def write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def assert_same_pixels(ours, theirs, std):
    assert ours.shape == (1, *theirs.shape)
    levels = np.abs(ours[0] - theirs) * np.reshape(std, (-1, 1, 1))
    assert levels.max() < 2.1 and levels.mean() < 0.02


@pytest.mark.parametrize("family", PROBED)
def test_probed_settings_give_the_real_processors_pixels(family, folder):
    facts, size, _ = json.loads((folder / "processors.json").read_text())[family]
    meaning = convert(facts, InputMeaning)
    steps = model_options().preprocessing.completed_by(meaning)
    for picture, theirs in np.load(folder / f"processors/{family}.npz").items():
        if steps.sides:
            size = steps.sides.size_for({"wide": (451, 300), "tall": (233, 500)}[picture])
        scaling = {"mean": meaning.mean, "std": meaning.std}
        tensor = Tensor("x", "float32", (1, 3, *size[::-1]), layout="NCHW", **scaling)
        ours = load_image(folder / f"{picture}.png", tensor, steps)
        assert_same_pixels(ours, theirs, meaning.std)


@pytest.mark.parametrize("family", READ)
def test_settings_beside_an_onnx_file_give_the_real_processors_pixels(family, folder, tmp_path):
    home = shutil.copytree(folder / "processors" / family, tmp_path / "model")
    path = graph_with(home / "onnx/model.onnx", IMAGE, {"logits": ["batch", 2]})
    for picture, theirs in np.load(folder / f"processors/{family}.npz").items():
        model = under_test(path, inputs=folder / f"{picture}.png")
        std = model.contract.input("pixel_values").std
        assert_same_pixels(model.user_samples[0]["pixel_values"], theirs, std)
        assert not model.describe().warnings


@pytest.mark.parametrize(
    ("family", "shape", "cause"),
    [
        ("EfficientNet", ["batch", 3, 224, 224], "whose steps edgegauge does not know"),
        ("padding", ["batch", 3, 64, 64], "cannot reproduce"),
        ("ViT", ["batch", 3, 96, 96], r"makes float32[1,3,224,224]"),
    ],
)
def test_other_image_settings_stay_unknown(family, shape, cause, folder, tmp_path):
    home = shutil.copytree(folder / "processors" / family, tmp_path / "model")
    source = resolve(graph_with(home / "model.onnx", {"pixel_values": shape}, {"y": [1, 2]}))
    assert not source.model.facts.declared.inputs and cause in source.warnings[0]


def test_images_are_refused_where_the_processor_cannot_be_reproduced(exported):
    path, image = exported / "padded", exported / "wide.png"
    with pytest.raises(InputError, match=r"MobileViTImageProcessor resizes in a way.*--resize"):
        under_test(path, inputs=image)
    assert under_test(path).fixed.shapes == {"pixel_values": (1, 3, 64, 64)}
    assert under_test(path, inputs=image, resize="pad").user_samples
    assert under_test(path, inputs=image, preset="unit").user_samples


def test_a_detector_gives_transformers_own_boxes_at_the_images_shape(exported):
    model = under_test(exported / "detector", inputs=exported / "tall.png")
    pixels = model.user_samples[0]["pixel_values"]
    assert_same_pixels(pixels, np.load(exported / "detector_pixels.npy"), 58)
    assert pixels.shape == (1, 3, 160, 75) and not model.describe().warnings
    # The export was made with another shape.
    for ours, theirs in np.load(exported / "detected.npz").values():
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert [tensor.name for tensor in model.facts.outputs] == ["logits", "pred_boxes"]
    facts = resolve(exported / "detector").model.facts
    assert (facts.declared.task.background, facts.labels) == (3, ["ant", "bee", "cat"])
    both = under_test(exported / "detector", inputs=[exported / f"{n}.png" for n in PICTURES])
    assert "1 of your 2 images were stretched to 144x96" in both.describe().warnings[0]


def test_a_data_sets_images_keep_their_own_shapes(exported):
    model = under_test(exported / "detector")
    paths = [str(exported / "tall.png")]
    dataset = Dataset("set", 1, paths=paths, names=paths)
    (batch,) = Feeder(dataset, model.fixed.tensors, model.options.preprocessing).batches(1, 1)
    assert batch.own_shapes == {0: {"pixel_values": (1, 3, 160, 75)}}
    theirs = np.load(exported / "detector_pixels.npy")
    assert_same_pixels(batch.own_samples[0]["pixel_values"], theirs, 58)


def test_a_vocabulary_becomes_the_real_tokenizer(exported):
    from tokenizers import Tokenizer

    facts = resolve(exported / "sentences").model.facts
    assert (facts.declared.task.name, facts.labels) == ("classification", ["bad", "good"])
    assert facts.declared.task.basis["name"] == Basis("metadata", "config.json")
    for name, theirs in json.loads((exported / "pair.json").read_text()).items():
        meaning = facts.declared.input(name)
        pair = Tokenizer.from_file(meaning.tokenizer).encode("A film", "Good films")
        ours = {"ids": pair.ids, "mask": pair.attention_mask, "type_ids": pair.type_ids}
        assert (ours[meaning.field], meaning.max_tokens) == (theirs, 32)


def test_both_answers_are_kept_and_their_task_is_unknown(exported):
    facts = resolve(exported / "answers").model.facts
    assert [tensor.name for tensor in facts.outputs] == ["start_logits", "end_logits"]
    assert not facts.declared.task.facts and not facts.part


@pytest.mark.parametrize("is_onnx", [False, True])
def test_a_ctc_heads_labels_spell_what_its_tokenizer_decodes(is_onnx, exported, tmp_path):
    path = exported / "speech"
    if is_onnx:
        home = shutil.copytree(path, tmp_path / "model")
        path = graph_with(home / "a.onnx", {"input_values": [1, "n"]}, {"logits": [1, "t", 5]})
    facts = resolve(path).model.facts
    assert "".join(facts.labels[n] for n in (0, 0, 2, 1)) == (exported / "decoded.txt").read_text()
    assert (facts.declared.task.decoding, facts.declared.task.blank) == ("ctc", 4)
    audio = {"kind": "audio", "sample_rate": 8000, "features": "waveform", "normalize": True}
    assert facts.declared.input("input_values").facts == audio


@pytest.mark.parametrize(
    ("head", "settings", "outputs", "expected"),
    [
        ("ForSequenceClassification", {}, {"logits": [1, 2]}, ("classification", "best", -1)),
        ("ForSequenceClassification", {"id2label": {0: "a"}}, {"logits": [1, 1]}, None),
        ("ForSequenceClassification", {"problem_type": "regression"}, {"logits": [1, 2]}, None),
        (
            "ForSequenceClassification",
            {"problem_type": "multi_label_classification"},
            {"logits": [1, 2]},
            ("classification", "threshold", -1),
        ),
        ("ForTokenClassification", {}, {"logits": [1, "n", 2]}, ("sequence", "best", -1)),
        ("ForMaskedLM", {}, {"logits": [1, "n", 9]}, ("sequence", "best", -1)),
        ("ForMaskedLM", {}, {"last_hidden_state": [1, "n", 4]}, ("embedding", None, None)),
        ("ForSemanticSegmentation", {}, {"logits": [1, 2, 8, 8]}, ("segmentation", "best", -3)),
        ("ForMultipleChoice", {}, {"logits": [1, 2]}, None),
        ("ForObjectDetection", {}, {"logits": [1, 5, 3], "pred_boxes": [1, 5, 4]}, None),
    ],
)
def test_the_task_follows_from_the_class(head, settings, outputs, expected, tmp_path):
    config = {"architectures": [f"Bert{head}"], "model_type": "bert", "vocab_size": 9}
    write(tmp_path, config=config | settings)
    source = resolve(graph_with(tmp_path / "model.onnx", TOKENS, outputs))
    task = source.model.facts.declared.task
    assert (task.name, task.decoding, task.class_axis) == (expected or (None,) * 3)
    assert not source.warnings


@pytest.fixture
def sentences(folder, tmp_path):
    """An ONNX classifier with a repository's files one level up."""
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / "exports/sentences" / name, tmp_path)
    return graph_with(tmp_path / "onnx/model.onnx", TOKENS, {"logits": [1, 2]})


@pytest.mark.parametrize(
    ("rows", "classes", "cause"),
    [(50, 2, "9 tokens, and the model has 50"), (9, 7, "2 classes, and the model has 7")],
)
def test_another_models_files_are_not_believed(rows, classes, cause, sentences):
    source = resolve(graph_with(sentences, TOKENS, {"logits": [1, classes]}, rows))
    facts = source.model.facts
    assert not (facts.declared.inputs or facts.declared.task.facts or facts.labels)
    assert cause in source.warnings[0]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("content", [b"", b"[1]", b'{"model": ', b"\xff\xfe"])
def test_a_damaged_file_is_named_and_left_out(name, content, sentences):
    assert resolve(sentences).model.facts.declared.input("input_ids").kind == "text"
    (sentences.parent.parent / name).write_bytes(content)
    source = resolve(sentences)
    assert not source.model.facts.declared.inputs and f"{name} is damaged" in source.warnings[0]


def test_a_side_file_is_never_overwritten(sentences):
    finished = cli("inspect", sentences, "--json", sentences.parent.parent / "tokenizer.json")
    assert finished.returncode == 2 and "is also an input" in finished.stderr


def test_a_lab_reads_nothing_outside_the_upload(sentences):
    token = CONFINED_TO.set(sentences.parent.resolve())
    try:
        facts = resolve(sentences).model.facts
    finally:
        CONFINED_TO.reset(token)
    assert not facts.declared.inputs and not facts.labels


def test_a_file_from_the_hub_comes_with_its_tokenizer():
    try:
        source = resolve("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    except InputError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("needs the Hugging Face Hub")
    declared = source.model.facts.declared
    assert [each.field for each in declared.inputs.values()] == ["ids", "mask", "type_ids"]
    assert declared.task.name == "embedding" and not source.warnings


def test_keys_name_the_tensors_and_the_example_is_the_input(folder):
    model = under_test(folder / "keyed.pt2", outputs="softmax")
    assert [tensor.name for tensor in model.facts.outputs] == ["scores", "parts_0"]
    assert model.counted_outputs == ["scores"]
    for name, values in np.load(folder / "keyed.npz").items():
        np.testing.assert_array_equal(model.user_samples[0][name], values)
    record = quick(folder / "keyed.pt2", "onnxruntime")
    assert record.rows[0].outcome == "ok"
    assert [(each.name, each.values) for each in record.models[0].inputs] == [
        ("Image", "the example that it was exported with, then generated images"),
        ("offset", "the example that it was exported with"),
    ]


def test_an_example_is_not_used_if_it_is_zeros_or_the_user_gives_inputs(folder):
    assert not under_test(folder / "zeros.pt2").user_samples
    given = {"offset": np.ones((1, 4), np.float32)}
    assert [*under_test(folder / "keyed.pt2", inputs=given).user_samples[0]] == ["offset"]


@pytest.mark.parametrize("name", ["live.pt2", "model_output.pt2"])
def test_a_transformers_module_keeps_its_names_and_its_tokens(name, folder):
    model = under_test(folder / name)
    assert [t.name for t in model.facts.outputs] == ["last_hidden_state", "pooler_output"]
    (sample,) = model.user_samples
    tokens = {key: values[0].tolist() for key, values in sample.items()}
    assert tokens == json.loads((folder / "pair.json").read_text())


def test_a_file_that_names_a_model_output_loads_in_a_fresh_process(folder):
    code = (
        "import sys; sys.path += sys.argv[1:]; from edgegauge.worker.pytorch import loading; "
        "loading.load_program('live.pt2'); assert 'transformers' not in sys.modules; "
        "loading.load_program('model_output.pt2')"
    )
    subprocess.run([PYTORCH.python, "-c", code, ROOT / "src", *sys.path], cwd=folder, check=True)
