"""Images with more than 8 bits give the right values, or are refused by their pixels' type."""

import models
import numpy as np
import pytest
from PIL import Image
from support import cli

from edgegauge import InputError
from edgegauge.data.images import load_image
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.formats.facts import Tensor

GREY = Tensor("x", "float32", (1, 1, 16, 16), layout="NCHW")
LEVELS = np.arange(256).reshape(16, 16)


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")]
)
def test_16_bits_span_black_to_white(name, dtype, tmp_path):
    Image.fromarray((LEVELS * 257).astype(dtype)).save(tmp_path / name)
    found = load_image(tmp_path / name, GREY, Preprocessing())
    np.testing.assert_allclose(found[0, 0], LEVELS / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "dtype", "tags", "kind"),
    [
        ("a.tif", "f4", {}, "32-bit floating-point"),
        ("a.pfm", "f4", {}, "32-bit floating-point"),
        ("a.tif", "i4", {}, "32-bit signed"),
        ("a.tif", "u2", {339: 2}, "16-bit signed"),
    ],
)
def test_pixels_without_a_known_range_are_refused(name, dtype, tags, kind, tmp_path):
    Image.fromarray(LEVELS.astype(dtype)).save(tmp_path / name, tiffinfo=tags)
    with pytest.raises(InputError, match=f"has {kind} pixels"):
        load_image(tmp_path / name, GREY, Preprocessing())


def test_the_command_line_names_the_type_for_an_input_and_a_data_set(tmp_path):
    model = models.classifier_onnx(tmp_path / "net.onnx")
    for label in "01":
        (tmp_path / "set" / label).mkdir(parents=True)
        Image.fromarray(LEVELS.astype("f4") / 255).save(tmp_path / "set" / label / "scan.tif")
    for command, flag, path in (("run", "--input", "set/0/scan.tif"), ("eval", "--data", "set")):
        finished = cli(command, model, flag, tmp_path / path)
        assert finished.returncode == 2 and "floating-point pixels" in finished.stderr
