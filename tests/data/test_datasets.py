"""Data as people keep it gives the same labels and values, or a message that names the cause."""

import gzip
import shutil
import tracemalloc

import numpy as np
import pytest
from labelled import NAMES
from PIL import Image

from edgegauge import InputError
from edgegauge.data.images import load_image
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.classes import label_classes
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.data.preprocessing import PRESETS, Preprocessing
from edgegauge.formats.facts import Quantization, Tensor

PICTURE = Tensor("x", "float32", (1, 24, 24, 3), layout="NHWC")


def read(path, images=None, names=(), column=None, offset=0, classes=10):
    dataset = open_dataset(path, images, for_detector=False)
    return dataset, label_classes(dataset, classes, ClassNames.of(names), column, offset).classes


def fed(dataset, tensor=PICTURE, **options):
    batches = Feeder(dataset, [tensor], Preprocessing(), **options).batches(7, dataset.count)
    return np.concatenate([batch.stacks["x"] for batch in batches])


LISTS = {
    "header": ("file,label\n", "{file},{label}\n"),
    "windows": ("\ufeffFile;Class\r\n", "{file};{label}\r\n"),
    "title and padding": ("sep=;\nMy test set;;\n;;\nfile;label;\n", "{file};{label};\n;;\n"),
    "old mac": ("", "{file}\t{label}\r"),
    "val.txt": ("", "{file} {label}\n"),
    "label first": ("label,file\n", "{label},{file}\n"),
    "quoted": ('"file","label"\n', '"{file}", "{label}"\n'),
    "floats": ("", "{file};{label},00\n"),
    "numpy": ("0,1\n", "{file},{label:e}\n"),
    "kept as text": ("", '{file},="{label}"\n'),
    "pandas": (",file,y\n", "{n},{file},{label}.0\n"),
    "mlperf": ("", "{file},10,{label}\n"),
    "names": ("", "{file},{name}\n"),
    "names after spaces": ("", "{file} {name}\n"),
    "both": ("file,class_id,class_name\n", "{file},{label},{name}\n"),
    "another machine": ("", "C:\\data\\{folder}\\{file},{label}\n"),
    "no suffix": ("id,label\n", "{stem},{label}\n"),
}


@pytest.mark.parametrize("kind", LISTS)
def test_label_lists_as_people_save_them(kind, pictures, tmp_path):
    header, line = LISTS[kind]
    text = header + pictures.listed(line.replace("{folder}", pictures.folder.name))
    (tmp_path / "list.csv").write_bytes(text.encode())
    dataset, classes = read(tmp_path / "list.csv", pictures.folder, NAMES)
    assert classes == pictures.labels
    assert dataset.paths == [str(pictures.folder / name) for name in pictures.files]


FLAWS = {
    "not UTF-8": lambda p: p.listed().encode("utf-16"),
    "line 41.*names no file": lambda p: (p.listed() + "Total,40\n").encode(),
    "line 1.*names no file": lambda p: ("pic 99,1\n" + p.listed()).encode(),
    "on lines 1 and 41": lambda p: (p.listed() + "pic 00.png,1\n").encode(),
    "--label-offset": lambda p: p.listed(shift=5).encode(),
    "--labels": lambda p: p.listed("{file},{name}{n}\n").encode(),
    "--label-column": lambda p: p.listed("{file},{label},3\n").encode(),
    "--images": lambda p: b"gone.png,1\n",
    "no line with a file": lambda p: b"1\n2\n",
}


@pytest.mark.parametrize("message", FLAWS)
def test_a_flawed_list_names_its_cause(message, pictures, tmp_path):
    (tmp_path / "list.csv").write_bytes(FLAWS[message](pictures))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "list.csv", pictures.folder)


def test_a_folder_for_each_class_takes_turns_and_ignores_litter(pictures, tmp_path):
    for name in ("dog", "cat"):
        (tmp_path / name).mkdir()
        for file in pictures.files[:2]:
            shutil.copy(pictures.folder / file, tmp_path / name)
        (tmp_path / name / ".DS_Store").touch()
    assert read(tmp_path, names=NAMES)[1] == [2, 3, 2, 3]
    assert read(tmp_path, classes=2)[1] == [0, 1, 0, 1]
    with pytest.raises(InputError, match="10 classes for 2 labels"):
        read(tmp_path)


def test_class_names_in_their_usual_spellings():
    synsets = ClassNames.of(["n01440764 tench, Tinca tinca", "n02012849 crane", "n03126707 crane"])
    assert [synsets.find(text) for text in ("n03126707", "Tinca_tinca", "crane")] == [
        [2],
        [0],
        [1, 2],
    ]
    assert ClassNames.of(["0  person", "12  stop sign"]).find("Stop Sign") == [12]


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_arrays_and_files_give_the_same_values(pictures, tmp_path):
    labels, expected = (
        np.array(pictures.labels, np.uint8),
        (pictures.pixels / 255).astype("f")[:, None],
    )
    np.savez_compressed(
        tmp_path / "keras.npz", x_train=[1], y_train=[1], x_test=pictures.pixels, y_test=labels
    )
    np.savez(tmp_path / "real.npz", x=expected, labels=np.eye(10)[labels])
    np.savez(tmp_path / "planar.npz", pictures.pixels.transpose(0, 3, 1, 2).copy(), labels)
    (tmp_path / "t-images-idx4-ubyte.gz").write_bytes(gzip.compress(idx(pictures.pixels)))
    (tmp_path / "t-labels-idx1-ubyte").write_bytes(idx(labels))
    for path in (pictures.folder, *tmp_path.glob("*.npz"), *tmp_path.glob("*images*")):
        dataset, classes = read(path)
        assert classes == pictures.labels and np.array_equal(fed(dataset), expected), path


def test_raw_colour_pictures_are_pixels_unless_told_otherwise(pictures, tmp_path):
    pictures.pixels[0].tofile(tmp_path / "a.bin")
    (tmp_path / "y_labels.csv").write_text("a.bin,10,1\n")
    tensor = Tensor("x", "int8", PICTURE.shape, layout="NHWC", quantization=Quantization(1, -128))
    dataset, _ = read(tmp_path)
    assert np.array_equal(fed(dataset, tensor)[0, 0], pictures.pixels[0].astype(int) - 128)
    assert np.array_equal(
        fed(dataset, tensor, raw_type="int8")[0, 0], pictures.pixels[0].view("i1")
    )


def test_a_damaged_archive_is_refused(pictures, tmp_path):
    (tmp_path / "t-images-idx4-ubyte").write_bytes(idx(pictures.pixels)[:-9])
    (tmp_path / "t-labels-idx1-ubyte").write_bytes(idx(np.array(pictures.labels, np.uint8)))
    with pytest.raises(InputError, match="ends early"):
        fed(read(tmp_path)[0])


def test_arrays_are_streamed(tmp_path):
    np.savez_compressed(
        tmp_path / "big.npz", x=np.zeros((20000, 24, 24, 3), "u1"), y=np.zeros(20000, int)
    )
    tracemalloc.start()
    dataset, _ = read(tmp_path / "big.npz")
    count = sum(
        len(b.indices) for b in Feeder(dataset, [PICTURE], Preprocessing()).batches(50, 20000)
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 20000 and peak < 20000 * 24 * 24 * 3 / 5


def test_presets_cut_pad_and_order_channels(tmp_path):
    pixels = np.zeros((24, 48, 3), np.uint8)
    pixels[:, 12:36] = 204, 117, 23
    Image.fromarray(pixels).save(tmp_path / "wide.png")
    assert (load_image(tmp_path / "wide.png", PICTURE, PRESETS["caffe"]) == [-81, 0, 81]).all()
    padded = load_image(tmp_path / "wide.png", PICTURE, Preprocessing(resize="pad"))[0]
    assert not padded[:5].any() and padded[12, 12, 0] == pytest.approx(0.8)
