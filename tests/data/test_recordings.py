"""Recordings reach a model at its rate and in its form, and no other file passes for raw."""

import gzip
import json
import pickle

import numpy as np
import onnx
import pytest
from feeding import data_for, read, recording, saved, tone, written
from models import write_onnx
from PIL import Image
from support import need_runtime, need_zig, quick

import edgegauge
from edgegauge import InputError, limits
from edgegauge.formats.tflite.writer import TfliteWriter


def taking(folder, declared, name="audio", more="", **metadata):
    kind = declared.partition("[")[0]
    graph = f"({declared} {name}{more}) => ({kind}[{declared.partition('[')[2]} y) "
    path = write_onnx(folder / "m.onnx", graph + f"{{ y = Identity({name}) }}")
    if metadata:
        model = onnx.load(path)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)
    return path


def test_a_wav_is_its_samples_and_an_unknown_rate_is_said(tmp_path):
    model, path = taking(tmp_path, "float[1,n]"), recording(tmp_path / "a.wav", tone(8000))
    record = quick(model, "onnxruntime", inputs=path, save_outputs=tmp_path / "out")
    np.testing.assert_allclose(saved(tmp_path / "out/inputs")["audio"][0, 0], tone(8000), atol=4e-5)
    (run,), (row,) = record.models, record.rows
    assert "rate is unknown: set it with --sample-rate" in run.inputs[0].values
    assert run.audio_seconds == 0.5
    assert row.real_time_factor == pytest.approx(row.latency_ms.typical / 500)
    assert "real-time factor" in edgegauge.render(record, "markdown")


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.flac", "PCM_24"), ("a.wav", "FLOAT"), ("A.WAV", "PCM_16")]
)
def test_channels_are_mixed_and_resampled_without_aliasing(tmp_path, name, subtype):
    left = 2 * tone(44100, 44100)
    right = tone(44100, 44100, hertz=12000)
    path = recording(tmp_path / name, np.stack([left, right], 1), 44100, subtype=subtype)
    (sample,) = read(taking(tmp_path, "float[1,n]"), inputs=path, sample_rate=16000).user_samples
    np.testing.assert_allclose(sample["audio"][0, 50:-50], tone(16000)[50:-50], atol=2e-3)


def test_a_fixed_length_gets_frames(tmp_path):
    path = recording(tmp_path / "a.wav", tone(2500))
    samples = read(taking(tmp_path, "int16[1,1000,1]"), inputs=path).user_samples
    whole = np.concatenate([sample["audio"].ravel() for sample in samples])
    np.testing.assert_allclose(whole, np.pad(tone(2500), (0, 500)) * 2**15, atol=1.01)


def test_the_rate_comes_from_evidence_and_the_flag_wins(tmp_path):
    path = recording(tmp_path / "a.wav", tone(4800, 48000), 48000)
    told = taking(tmp_path, "float[1,n]", "x", ", int64 sr")
    for flag, rate in ((None, 16000), (8000, 8000)):
        (sample,) = read(told, inputs=path, sample_rate=flag).user_samples
        assert (sample["x"].size, sample["sr"]) == (rate // 10, rate)
    found = read(taking(tmp_path, "float[1,n]", "x", sample_rate="24000"), inputs=path)
    assert found.fixed.shapes == {"x": (1, 2400)}
    assert found.contract.input("x").basis["sample_rate"].source == "metadata"


@pytest.mark.parametrize("declared", ["float[1,49,10,1]", "float[1,1960]", "float[1,t,80]"])
def test_unknown_features_are_refused(tmp_path, declared):
    with pytest.raises(InputError, match=r"unknown which features.*\.npy.*--contract"):
        read(taking(tmp_path, declared, "x"), inputs=recording(tmp_path / "a.wav", tone(16000)))


def test_flawed_recordings_are_named(tmp_path, monkeypatch):
    model = taking(tmp_path, "float[1,n]")
    first, second = (recording(tmp_path / f"{n}.wav", tone(900), n) for n in (8000, 16000))
    for inputs, message in (
        ([first, second], r"8000 Hz and .* 16000 Hz.*--sample-rate"),
        (written(tmp_path / "text.wav", "no sound"), "cannot be read as sound"),
        (recording(tmp_path / "empty.wav", tone(0)), "holds no sound"),
    ):
        with pytest.raises(InputError, match=message):
            read(model, inputs=inputs)
    monkeypatch.setattr(limits, "RECORDING_SAMPLES", 1000)
    with pytest.raises(InputError, match="longer than the limit"):
        read(model, inputs=first, sample_rate=16000)


@pytest.mark.parametrize("name", ["a.raw", "a.bin", "a.xyz"])
def test_content_is_not_raw_whatever_its_name(tmp_path, name):
    model, path = taking(tmp_path, "float[1,n]"), tmp_path / name
    for kind in ("WAV", "FLAC", "MP3", "OGG"):
        recording(tmp_path / "made", tone(8000), format=kind).rename(path)
        values = read(model, inputs=path).user_samples[0]["audio"][0]
        np.testing.assert_allclose(values[2000:6000], tone(8000)[2000:6000], atol=0.03)
    path.write_text("0.5, 1.5, 2.5, 4\n")
    assert read(model, inputs=path).user_samples[0]["audio"].tolist() == [[0.5, 1.5, 2.5, 4]]
    for content, message in ((gzip.compress(b"1"), "archive"), (pickle.dumps([1], 4), "pickle")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read(model, inputs=path)
    for kind in ("BMP", "GIF", "TIFF", "WEBP", "PPM"):
        Image.new("RGB", (8, 8)).save(path, kind)
        with pytest.raises(InputError, match="image"):
            read(model, inputs=path)


def test_an_unknown_name_is_raw_only_at_the_exact_size(tmp_path):
    model, path = taking(tmp_path, "float[1,n]"), tmp_path / "input.f32"
    np.arange(4, dtype="f").tofile(path)
    found = read(model, inputs=path, shapes={"audio": (1, 4)})
    assert found.user_samples[0]["audio"].tolist() == [[0, 1, 2, 3]]
    assert "read as raw" in found.describe().notes[0]
    with pytest.raises(InputError, match=r"no kind that edgegauge knows.*\.bin"):
        read(model, inputs=path)
    assert read(model, inputs=path.rename(tmp_path / "a.bin")).fixed.shapes == {"audio": (1, 4)}


def loudness(path, length="n"):
    """Class 1 is a mean size above 0.1, so that padding with zeros turns it into class 0."""
    return write_onnx(
        path,
        f"""(float[1,{length}] audio) => (float[1,2] logits) {{
            size = Abs(audio)
            mean = ReduceMean<axes = [1]>(size)
            logits = Gemm(mean, weights, bias)
        }}""",
        {"weights": np.array([[0, 10]], "f"), "bias": np.array([1, 0], "f")},
    )


@pytest.fixture
def classes(tmp_path):
    for length in (1000, 2000, 8000):
        recording(tmp_path / f"set/0/{length}.wav", 0.1 * tone(length))
        recording(tmp_path / f"set/1/{length}.flac", tone(length))
    return tmp_path / "set"


def test_each_recording_runs_at_its_own_length(tmp_path, classes):
    need_runtime("openvino", "mnn")
    need_zig()
    runtimes = ["onnxruntime", "openvino", "mnn", "onnxruntime,worker=native"]
    record = edgegauge.evaluate(loudness(tmp_path / "m.onnx"), runtimes, data=classes, time=0.1)
    assert [row.accuracy.top1 for row in record.rows] == [1] * 4
    assert record.models[0].inputs[0].shape == [1, 8000]
    assert "each at its own length" in record.models[0].data.preprocessing


def test_a_conversion_that_fixes_the_length_is_padded_and_says_so(tmp_path, classes):
    writer, model = TfliteWriter("loudness"), tmp_path / "m.tflite"
    shapes = {"audio": (1, 1), "size": (1, 1), "mean": (1, 1), "scaled": (1, 2), "logits": (1, 2)}
    audio, size, mean, scaled, logits = (writer.tensor(*t, "float32") for t in shapes.items())
    for each in (audio, size):
        writer.graph.tensors[each].shapeSignature = [1, -1]
    writer.operator("ABS", [audio], [size])
    axis = writer.constant("axis", np.array([1], "i"))
    writer.operator("MEAN", [size, axis], [mean], "ReducerOptions", keepDims=True)
    writer.operator("MUL", [mean, writer.constant("weights", np.array([[0, 10]], "f"))], [scaled])
    writer.operator("ADD", [scaled, writer.constant("bias", np.array([[1, 0]], "f"))], [logits])
    model.write_bytes(writer.finish([audio], [logits]))
    record = edgegauge.evaluate(model, ["litert", "onnxruntime"], data=classes, time=0.1)
    assert [row.accuracy.top1 for row in record.rows] == [1, 4 / 6]
    (warning,) = (each for each in record.warnings if "padded" in each)
    assert "onnxruntime takes one length only, so 4 shorter" in warning


def test_a_fixed_length_cuts_and_says_so(tmp_path, classes):
    listed = written(classes / "list.csv", "file,label\n0/8000.wav,0\n1/2000.flac,1\n")
    record = edgegauge.evaluate(loudness(tmp_path / "m.onnx", 2000), data=listed, time=0.1)
    assert record.rows[0].accuracy.top1 == 1
    assert any("Only the first 0.125 s" in warning for warning in record.warnings)


SAID = ['\'TIS "SO", HE SAID', "007"]
NEMO = [
    {"audio_filepath": f"/data/clips/{n}.wav", "text": t} for n, t in zip("ab", SAID, strict=True)
]
TRANSCRIPTS = {
    "metadata.csv": 'file_name,transcription\nclips/a.wav,"\'TIS ""SO"", HE SAID"\nclips/b.wav,007\n',
    "test.tsv": "client_id\tpath\tsentence\tage\nx\ta.wav\t{}\t\ny\tb.wav\t{}\t\n".format(*SAID),
    "manifest.json": "\n".join(map(json.dumps, NEMO)),
    "rec_gt.txt": "clips/a.wav\t{}\nclips/b.wav\t{}\n".format(*SAID),
    "clips/1-2.trans.txt": "a {}\nb {}\n".format(*SAID),
}


@pytest.mark.parametrize("name", [*TRANSCRIPTS, "beside"])
def test_transcripts_arrive_as_they_were_written(tmp_path, name):
    model = write_onnx(
        tmp_path / "m.onnx",
        "(float[1,n] audio) => (float[1,t,4] y) { y = Reshape(audio, shape) }",
        {"shape": [1, -1, 4]},
    )
    folder = tmp_path / "set"
    for stem, text in zip("ab", SAID, strict=True):
        recording(folder / f"clips/{stem}.wav", tone(400))
        if name == "beside":
            written(folder / f"clips/{stem}.txt", f"{text}\n")
    named = [] if name == "beside" else [written(folder / name, TRANSCRIPTS[name])]
    for path in (folder, *named):
        dataset = data_for(model, path).feeder.dataset
        assert dataset.paths == [str(folder / f"clips/{stem}.wav") for stem in "ab"]
        heading = {"metadata.csv": "transcription", "test.tsv": "sentence"}.get(name, "text")
        assert dataset.columns[heading] == SAID
