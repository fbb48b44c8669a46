"""The example's steps give the very values that edgegauge's own give. No runtime is started."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from feeding import read, recording, tone, written
from models import write_onnx
from shipping import photo

from edgegauge.accuracy.objects import objects_in
from edgegauge.contract.outputs.detector import Detector
from edgegauge.convert.binding import bind
from edgegauge.data.image_shapes import in_own_shape
from edgegauge.data.images import ImageInput, image_layout
from edgegauge.data.preprocessing import LineSides, Preprocessing
from edgegauge.engine.tensors.row_file import _input
from edgegauge.engine.tensors.usage import GivenByData, _class_names
from edgegauge.exporting.description import input_changes
from edgegauge.exporting.example import answers, audio, images, tensors
from edgegauge.exporting.example.script import Script
from edgegauge.formats.contract import TaskMeaning
from edgegauge.formats.facts import Facts, Quantization, Tensor
from edgegauge.record.export import ImageSteps, Port, RowFile, SourceTensor, Usage
from edgegauge.worker.pytorch.resizing import Sides

PLANAR = Tensor("x", "float32", (1, 3, 20, 20), layout="NCHW")


def file_for(*bindings, declared=(), outputs=None):
    facts = Facts(format="onnx", inputs=list(declared), outputs=[], operators={})
    taken = [
        Port(name=n, dtype="float32", shape=v.shape, source=n) for n, v in (outputs or {}).items()
    ]
    for port in taken:
        port.source_tensor = SourceTensor(dtype=port.dtype, shape=port.shape)
    given = [_input(each, facts, facts) for each in bindings]
    return RowFile(files=[], format="onnx", inputs=given, outputs=taken, backend="", threads=1)


def as_they_are(*inputs, **others):
    return file_for(*(bind(each, each, None) for each in inputs), **others)


def loaded(script, **names):
    exec("\n".join([*script.import_lines(), *script.blocks()]), names)
    return SimpleNamespace(**names)


def prepared(tensor, used, path, **others):
    mean, std = used.normalisation(tensor) or ((), ())
    chosen = {key: getattr(used, key) for key in ("bgr", "crop", "resize", "filter", "resize_as")}
    steps = ImageSteps(
        input="x", layout=image_layout(tensor), mean=mean, std=std, **chosen, **others
    )
    file, script = as_they_are(tensor), Script()
    images.write_prepare(script, steps, file, any_size=bool(others), with_view=True)
    inputs, (_, view, _) = loaded(script).prepare(path)
    return inputs["x"], view


def assert_same_image(tensor, used, path):
    ours = ImageInput(tensor, used)
    pixels, view = ours.read(path)
    found, found_view = prepared(tensor, used, path)
    np.testing.assert_array_equal(found, ours.values(pixels[None])[0], strict=True)
    assert found.flags.c_contiguous and found_view == pytest.approx(view[:4])


@pytest.mark.parametrize("library", [None, "timm", "transformers"])
@pytest.mark.parametrize("resize", ["stretch", "crop", "pad", "letterbox", "line"])
def test_each_way_to_resize(resize, library, tmp_path):
    paths = [photo(tmp_path / f"{n}.png", *size) for n, size in enumerate([(53, 37), (15, 44)])]
    crops = [None] if resize == "letterbox" else [None, 0.875]
    wide = Tensor("x", "float32", (1, 14, 25, 3), layout="NHWC")
    filters = "nearest", "bilinear", "bicubic"
    for tensor, path, crop, method in itertools.product([PLANAR, wide], paths, crops, filters):
        scaling = (120.5, 116, 103), (58, 57.1, 57.3)
        used = Preprocessing(*scaling, True, crop, resize, method, resize_as=library)
        assert_same_image(tensor, used, path)


@pytest.mark.parametrize("used", [Preprocessing(), Preprocessing((127.5,), (127.5,), bgr=True)])
@pytest.mark.parametrize(
    "tensor",
    [
        Tensor("x", "int8", (1, 12, 12, 3), layout="NHWC", quantization=Quantization(0.007, -3)),
        Tensor("x", "uint8", (1, 1, 12, 9), layout="NCHW"),
        Tensor("x", "float16", (2, 4, 12, 9), layout="NCHW"),
        Tensor("x", "float32", (3, 12, 9), layout="CHW"),
        Tensor("x", "float32", (1, 12, 9)),
    ],
    ids=Tensor.describe,
)
def test_each_kind_of_image_input(tensor, used, tmp_path):
    assert_same_image(tensor, used, photo(tmp_path / "a.png"))


def test_an_image_may_keep_its_proportions(tmp_path):
    path = photo(tmp_path / "a.png")
    for used, facts in [
        (Preprocessing(resize_as="transformers", sides=Sides(16, 40)), {"sides": (16, 40, 1)}),
        (Preprocessing(resize="line", sides=LineSides(20, 20)), {"least_width": 20}),
    ]:
        expected = in_own_shape(path, (53, 37), PLANAR, used)
        np.testing.assert_array_equal(
            prepared(PLANAR, used, path, **facts)[0], expected, strict=True
        )


@pytest.mark.parametrize(
    ("inputs", "facts", "any_length"),
    [
        ("float[1,80,3000] x", "", False),
        ("float[1,40,23] x", 'features = "kaldi"\nnormalize = true', False),
        ("float[1,time,23] x", 'features = "kaldi"', True),
        ("int16[1,4000,1] x", 'features = "waveform"', False),
        ("float[1,time] x, int64[1] length", 'features = "waveform"', True),
        ("float[1,4000] x, int64[1,4000] attention_mask", 'features = "waveform"', False),
    ],
)
def test_each_kind_of_sound_input(inputs, facts, any_length, tmp_path):
    graph = f"({inputs}) => (float[a,b] y) {{ y = Cast<to = 1>(x) }}"
    contract = f'[inputs.x]\nkind = "audio"\nsample_rate = 16000\n{facts}'
    sound = recording(tmp_path / "a.wav", tone(15000, 22050) + tone(15000, 22050, 3000), 22050)
    model = read(
        write_onnx(tmp_path / "m.onnx", graph),
        inputs=sound,
        contract=written(tmp_path / "c.toml", contract),
    )
    steps, script = model.known_encoder().steps(), Script()
    file = as_they_are(*model.fixed.tensors, declared=model.facts.inputs)
    assert audio.takes_any_length(steps, file) == any_length
    audio.write_prepare(script, steps, file, any_length=any_length)
    for found, expected in zip(loaded(script).prepare(sound), model.user_samples, strict=True):
        assert found.keys() == {tensor.name for tensor in model.fixed.tensors}
        for name, values in found.items():
            np.testing.assert_array_equal(values, expected[name], strict=True)


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        (PLANAR, PLANAR, None),
        (
            PLANAR,
            Tensor("y", "int8", (1, 20, 20, 3), quantization=Quantization(0.25, -3)),
            "float32 became int8 (scale 0.25, zero point -3); NCHW[1,3,20,20] became "
            'NHWC[1,20,20,3]; it is now named "y"',
        ),
        (PLANAR, Tensor("x", "float32", (3, 20, 20)), "NCHW[1,3,20,20] became CHW[3,20,20]"),
        (Tensor("x", "int64", (1, 8)), Tensor("x", "int32", (1, 8)), "int64 became int32"),
        (
            Tensor("x", "uint8", (1, 8), quantization=Quantization(0.5, 9)),
            Tensor("x", "float32", (1, 8)),
            "uint8 (scale 0.5, zero point 9) became float32",
        ),
    ],
)
def test_a_changed_input_is_said_and_handled(source, target, said):
    binding, script = bind(source, target, None), Script()
    file = file_for(binding)
    assert input_changes(file) == ([f'"x": {said}'] if said else [])
    values, given = np.random.default_rng(0).uniform(0, 50, source.shape).astype(source.dtype), {}
    tensors.write_infer(script, file, [])
    loaded(script, run=given.update).infer({"x": values})
    np.testing.assert_array_equal(given[target.name], binding.translate(values), strict=True)


RANDOM = np.random.default_rng(0)
HEAD = np.hstack([RANDOM.uniform(4, 16, (40, 4)), RANDOM.uniform(0, 1, (40, 4))])[None]
LIST = {"b": HEAD[..., :4], "s": HEAD[..., 4], "c": HEAD[..., 0].round(), "n": np.array([9.0])}
APART = {"b": HEAD[..., :4], "s": 8 * HEAD[..., 4:] - 4}


@pytest.mark.parametrize(
    ("outputs", "facts"),
    [
        ({"o": HEAD}, {"boxes": "o[0:4]", "objectness": "o[4]", "scores": "o[5:8]"}),
        ({"o": HEAD.swapaxes(1, 2)}, {"boxes": "o[0:4]", "scores": "o[4:8]", "transposed": True}),
        (LIST, {"boxes": "b", "scores": "s", "classes": "c", "count": "n", "box_format": "yxyx"}),
        (APART, {"boxes": "b", "scores": "s", "activation": "sigmoid"}),
        (
            APART,
            {"boxes": "b", "scores": "s", "activation": "softmax", "background": 3, "max_iou": 1},
        ),
    ],
)
def test_each_layout_of_a_detector(outputs, facts):
    facts = {"box_format": "cxcywh", "box_units": "pixels", "max_iou": 0.4, **facts}
    task, script = TaskMeaning(name="detection", **facts), Script()
    usage = Usage(source_name="", source_path="")
    answers.write_decode(script, task, usage, as_they_are(PLANAR, outputs=outputs))
    # The image is large enough that no box is clipped.
    found = loaded(script).decode(outputs, (20, 10), (5, 5, 6, 6), (99, 99))
    objects = objects_in(Detector(task, outputs), outputs, (10, 20))
    expected = sorted(objects[objects[:, 4] > 0.25].tolist(), key=lambda each: -each[4])
    rows = [[*(n - 5 for n in each["box"]), each["score"], each["class"]] for each in found]
    assert len(rows) > 3
    np.testing.assert_allclose(rows, expected, atol=1e-9)


def test_ctc_spells_its_classes(tmp_path):
    scores = {"y": np.eye(4)[[1, 1, 0, 1, 3, 3, 2, 0]][None]}
    task = TaskMeaning(name="sequence", output="y", class_axis=-1, decoding="ctc", blank=0)
    usage, script = Usage(source_name="", source_path="", class_names=[""]), Script()
    answers.write_decode(script, task, usage, as_they_are(PLANAR, outputs=scores))
    script.require("json")
    written(tmp_path / "contract.json", '{"class_names": ["", "a", "b", " "]}')
    assert loaded(script, HERE=tmp_path).decode(scores) == [
        {"text": "aa b", "classes": [1, 1, 3, 2]}
    ]


@pytest.mark.parametrize(
    ("facts", "labels", "expected"),
    [
        ({"scores": "o[4:6]"}, ["a", "b"], ["a", "b"]),
        ({"scores": "o[4:7]"}, ["a", "b"], []),
        (
            {"scores": "o[4]", "classes": "o[5]", "box_format": "yxyx"},
            ["???", "a", "b"],
            ["a", "b"],
        ),
        ({"scores": "o[4]", "classes": "o[5]", "box_format": "xyxy"}, ["background", "a"], []),
    ],
)
def test_names_that_may_be_shifted_are_left_out(facts, labels, expected):
    task = TaskMeaning(name="detection", boxes="o[0:4]", **facts)
    assert _class_names(task, {"o": HEAD}, labels, GivenByData()) == expected
