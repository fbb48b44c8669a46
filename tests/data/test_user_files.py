"""`--input` and `--expect`: files as people really save them."""

import models
import numpy as np
import onnx
import pytest
from PIL import Image
from support import only_row, quick

from edgegauge import InputError, limits
from edgegauge.data.images import Preprocessing
from edgegauge.data.supplied import Supplied
from edgegauge.formats.facts import Quantization, Tensor

VALUES = np.array([[0.5, -1.25, 3], [4, 1e-3, 1000.5]], np.float32)
FLOATS = Tensor("x", "float32", (1, 2, 3))
QUANTISED = Tensor("x", "int8", (1, 3), quantization=Quantization(0.5, 10))
PICTURE = Tensor("x", "float32", (1, 2, 4, 3), layout="NHWC")
PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10


def read(given, tensor=FLOATS, **preprocessing):
    samples = Supplied(given, [tensor], "input").samples([tensor], Preprocessing(**preprocessing))
    assert all((s["x"].dtype, s["x"].shape) == (tensor.dtype, tensor.shape) for s in samples)
    return np.concatenate([sample["x"] for sample in samples])


def text_file(folder, text):
    (folder / "x.csv").write_bytes(text.encode())
    return folder / "x.csv"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", lambda path: np.save(path, VALUES[None])),
        ("no batch.npy", lambda path: np.save(path, VALUES)),
        ("wide.npy", lambda path: np.save(path, np.asfortranarray(VALUES.astype(">f8")))),
        ("x.npz", lambda path: np.savez_compressed(path, x=VALUES, label=3)),
        ("unnamed.npz", lambda path: np.savez(path, VALUES)),
        ("a=b.BIN", lambda path: VALUES.tofile(path)),
        ("x.pb", lambda path: onnx.save_tensor(onnx.numpy_helper.from_array(VALUES), path)),
        ("x.txt", lambda path: np.savetxt(path, VALUES)),
    ],
)
def test_every_kind_of_tensor_file_gives_the_same_values(name, save, tmp_path):
    save(tmp_path / name)
    np.testing.assert_array_equal(read(str(tmp_path / name))[0], VALUES)
    np.testing.assert_array_equal(read(f"x={tmp_path / name}")[0], VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25,3\n4,0.001,1000.5",
        "\ufeffa,b,c\r\n0.5, -1.25, 3,\r\n\r\n4, 1E-3, 1000.5,\r\n",
        "Export of 3 channels\n\nsep=;\n0,5;-1,25;3\n4;0,001;1000,5\n",
        '"0,5","-1,25","3"\n"4","0,001","1000,5"\n',
        "# values\n0.5\t\N{MINUS SIGN}1.25\t3\n4\t.001\t+1000.5",
        "[[0.5, -1.25, 3],\n [4, 0.001, 1000.5]]",
        "########\n#values (1)\nspeed (1),b,c\n(0.5, -1.25, 3) # not #REF!\n(4, 0.001, 1000.5)",
        "0.5\n-1.25\n3\n4\n0.001\n1000.5\n",
    ],
)
def test_numbers_as_people_save_them(text, tmp_path):
    np.testing.assert_array_equal(read(text_file(tmp_path, text))[0], VALUES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,234;2;3\n4;5;6", 'has "1,234" on line 1'),
        ("1.234;2,5;3\n4;5;6", "decimals or thousands"),
        ("1,2,3\n4,n/a,6", 'has "n/a" on line 2'),
        ("1,x,3\n1,2,3\n4,5,6", 'has "x" on line 1'),
        ("1,2,3\n4,,6", "empty cell in column 2 of line 2"),
        ("a,b,c\n#DIV/0!,1,2\n1,2,3\n4,5,6", 'has "#DIV/0!" on line 2'),
        ("1,2,3,#N/A\n4,5,6", 'has "#N/A" on line 1'),
        ("1\n2\n3\n#NV\n4\n5\n6", 'has "#NV" on line 4'),
        ("#¡VALOR!;1;2\n1;2;3\n4;5;6", "a formula failed"),
        ("Err:502,Err:502,1\n1,2,3\n4,5,6", "a formula failed"),
        ("1,2,3,####\n4,5,6", "a formula failed"),
        ("1;2;3\n4;1 000,5", "may mark thousands"),
        ("1\n2\n3\n4\n1\N{NO-BREAK SPACE}000", "may mark thousands"),
        ("NA,NA,3\n1,2,3\n4,5,6", 'has "NA" on line 1'),
        ("1,(3.5),3\n4,5,6", "may be a negative number"),
        ("1;(3,5);3\n4;5;6", "may be a negative number"),
        ('1,"(3,5)",3\n4,5,6', "may be a negative number"),
        ("0,1,2,3,4,5\n9,8,7,6,5,4", "may be column names"),
        ("1,2,3\n4,nan,6", "NaN"),
        ("a,b,c\n", "holds no numbers"),
    ],
)
def test_ambiguous_or_flawed_text_is_refused_with_the_place(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text_file(tmp_path, text))


def test_floats_are_quantised_and_integers_are_taken_as_stored(tmp_path):
    assert read(np.array([1.0, -2.5, 500]), QUANTISED).tolist() == [[12, 5, 127]]
    assert read(text_file(tmp_path, "1, -2, 127"), QUANTISED).tolist() == [[1, -2, 127]]
    with pytest.raises(InputError, match="holds 200"):
        read(text_file(tmp_path, "1, 2, 200"), QUANTISED)
    with pytest.raises(InputError, match="holds uint8"):
        read(np.array([1, 2, 3], np.uint8), QUANTISED)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.npy", lambda p: np.save(p, np.eye(49, 40)), r"\[1,2,3\], but .*\[49,40\]"),
        ("a.npy", lambda p: np.save(p, VALUES.T), r"holds float32\[3,2\]"),
        ("a.npy", lambda p: np.save(p, np.array([{}])), "never unpickles"),
        ("a.npy", lambda p: p.write_bytes(b"\x93NUMPY\x01"), "cannot be read as a .npy"),
        ("a.npz", lambda p: np.savez(p, a=VALUES, b=VALUES), 'none is named "x"'),
        ("a.bin", lambda p: VALUES.astype("d").tofile(p), "holds 12 values"),
        ("a.csv", lambda p: p.write_text("1 2 3 4 5 6", "utf-16"), "not UTF-8"),
        ("a.png", lambda p: p.write_bytes(b"\x89PNG\r\n"), "cannot be decoded"),
        ("a.npy", lambda p: p.touch(), "is empty"),
        ("a.npy", lambda p: None, "does not exist"),
        ("folder", lambda p: p.mkdir(), "holds no tensor or image file"),
    ],
)  # fmt: skip
def test_a_file_that_does_not_fit_is_refused_with_the_cause(name, save, message, tmp_path):
    save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def rotated_with_exif(image):
    turned = image.transpose(Image.Transpose.ROTATE_90)
    exif = turned.getexif()
    exif[274] = 6
    turned.info["exif"] = exif.tobytes()
    return turned


@pytest.mark.parametrize(
    "change",
    [lambda i: i, lambda i: i.convert("RGBA"), lambda i: i.quantize(), rotated_with_exif],
    ids=["plain", "alpha", "palette", "exif"],
)
def test_images_give_the_same_pixels_however_they_are_stored(change, tmp_path):
    image = change(Image.fromarray(PIXELS))
    image.save(tmp_path / "a.png", exif=image.info.get("exif"))
    np.testing.assert_allclose(read(tmp_path / "a.png", PICTURE)[0], PIXELS / 255, atol=1e-7)


@pytest.mark.parametrize("grey", [PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 257])
def test_grey_images_fill_every_channel(grey, tmp_path):
    Image.fromarray(grey).save(tmp_path / "a.png")
    np.testing.assert_allclose(
        255 * read(tmp_path / "a.png", PICTURE)[0], PIXELS[..., [0, 0, 0]], atol=1e-4
    )


def test_preprocessing_comes_from_flags_then_metadata_then_the_type(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.png")
    planar = Tensor("x", "float32", (1, 3, 2, 4), layout="NCHW", mean=(100.0,), std=(2.0,))
    np.testing.assert_allclose(read(path, planar)[0].transpose(1, 2, 0), (PIXELS - 100.0) / 2)
    flagged = read(path, planar, mean=(1, 2, 3), bgr=True)[0].transpose(1, 2, 0)
    np.testing.assert_allclose(flagged, PIXELS[..., ::-1] - np.array([1, 2, 3]))
    signed = Tensor("x", "int8", (1, 2, 4, 3), layout="NHWC")
    np.testing.assert_array_equal(read(path, signed)[0], PIXELS.astype(int) - 128)


def test_a_folder_is_read_in_natural_order_without_its_clutter(tmp_path):
    for number in range(limits.USER_SAMPLES + 5):
        np.save(tmp_path / f"{number}.npy", VALUES + number)
    for clutter in ("._1.npy", ".DS_Store", "labels.txt"):
        (tmp_path / clutter).write_text("not a tensor")
    assert read(tmp_path)[:, 1, 0].tolist() == [4 + n for n in range(limits.USER_SAMPLES)]


def test_saved_outputs_read_back_as_expectations(net, tmp_path):
    quick(net, "litert", save_outputs=tmp_path)
    given = {"inputs": tmp_path / "inputs", "expect": tmp_path / "litert"}
    row = only_row(net, "onnxruntime", **given)
    assert (row.check.verdict, row.check.reference) == ("ok", "--expect")
    other = models.classifier_tflite(tmp_path / "other.tflite", seed=1)
    assert only_row(other, "litert", **given).status == "wrong"
    with pytest.raises(InputError, match="5 samples and --expect 1"):
        quick(net, "litert", inputs=tmp_path / "inputs", expect=tmp_path / "litert/sample_00.npz")
    with pytest.raises(InputError, match="Add --input"):
        quick(net, "litert", expect=tmp_path / "litert")
