"""A streaming model starts from a state of zeros, and gets its own state back."""

import numpy as np
import onnxruntime
import pytest
import soundfile
from feeding import data_for, read, recording, saved, tone, written
from models import write_onnx
from support import need_runtime, need_tool, quick

import edgegauge
from edgegauge import InputError, limits
from edgegauge.commands.quantize.samples import gather_samples
from edgegauge.contract.inputs import with_input_evidence
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Facts, Tensor

RANDOM = np.random.default_rng(0)
WEIGHTS = np.random.default_rng(1).normal(0, 0.2, (8, 4)).astype("f")


def recurrent(path, state="state", new="stateN", frame="input", keep=0.8):
    return write_onnx(
        path,
        f"""(float[1,8] {frame}, float[1,4] {state}) => (float[1,4] output, float[1,4] {new}) {{
            old = Mul({state}, keep)
            added = MatMul({frame}, weights)
            {new} = Add(old, added)
            output = Tanh({new})
        }}""",
        {"keep": np.float32(keep), "weights": WEIGHTS},
    )


def states_after(frames):
    states = [np.zeros((1, 4), "f")]
    for frame in frames:
        states.append(0.8 * states[-1] + frame @ WEIGHTS)
    return np.stack(states[1:])


def stack_of(folder, count):
    np.save(folder / "frames.npy", frames := RANDOM.normal(size=(count, 1, 8)).astype("f"))
    return frames, {"input": folder / "frames.npy"}


def test_every_frame_of_the_stream_is_saved(tmp_path):
    need_runtime("openvino")
    frames, inputs = stack_of(tmp_path, 150)
    model, out = recurrent(tmp_path / "m.onnx"), tmp_path / "out"
    runtimes = ["onnxruntime", "openvino,precision=fp32"]
    record = quick(model, runtimes, inputs=inputs, save_outputs=out)
    assert [row.check.verdict for row in record.rows] == ["ok", "ok"]
    assert 'fed by "stateN" over 150 frames' in record.models[0].inputs[1].values
    folders = [path for path in out.iterdir() if path.is_dir() and path.name != "inputs"]
    assert len(folders) == 3
    for folder in folders:
        np.testing.assert_allclose(
            saved(folder)["output"], np.tanh(states_after(frames)), atol=1e-5
        )
    np.save(tmp_path / "right.npy", np.tanh(states_after(frames)))
    (row,) = quick(
        model, "onnxruntime", inputs=inputs, expect={"output": tmp_path / "right.npy"}
    ).rows
    assert row.check.verdict == "ok"


def test_an_error_that_adds_up_is_noted(tmp_path):
    np.save(tmp_path / "frames.npy", np.abs(RANDOM.normal(0, 0.003, (300, 1, 8))).astype("f"))
    exact, leaky = (recurrent(tmp_path / f"{n}.onnx", keep=n) for n in (1, 0.9999))
    inputs = {"input": tmp_path / "frames.npy"}
    (row,) = quick(leaky, "onnxruntime", inputs=inputs, reference=exact).rows
    assert row.check.verdict == "ok"
    assert any('on its own state over 300 frames, "output"' in note for note in row.notes)


def test_the_limit_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STREAM_FRAMES", 70)
    record = quick(recurrent(tmp_path / "m.onnx"), "onnxruntime", inputs=stack_of(tmp_path, 80)[1])
    assert "first 70 frames, which is the limit" in record.models[0].inputs[1].values


def test_a_state_that_the_user_gives_is_kept(tmp_path):
    inputs = stack_of(tmp_path, 3)[1] | {"state": np.ones((1, 4), "f")}
    found = read(recurrent(tmp_path / "m.onnx"), inputs=inputs)
    assert not found.stream and all(sample["state"].all() for sample in found.user_samples)


def test_a_contract_says_what_names_do_not(tmp_path):
    model, inputs = recurrent(tmp_path / "m.onnx", "a", "b"), stack_of(tmp_path, 3)[1]
    assert not read(model, inputs=inputs).stream
    contract = written(tmp_path / "c.toml", '[inputs.a]\nkind = "state"\nfed_by = "b"\n')
    assert read(model, inputs=inputs, contract=contract).stream.fed_by == {"a": "b"}


def test_each_recording_starts_afresh(tmp_path):
    model = recurrent(tmp_path / "m.onnx", frame="audio")
    for name in "ab":
        recording(tmp_path / f"set/{name}/1.wav", tone(24))
    quick(model, "onnxruntime", inputs=tmp_path / "set", save_outputs=tmp_path / "out")
    states = saved(tmp_path / "out/inputs")["state"]
    assert [bool(state.any()) for state in states] == [False, True, True] * 2
    with pytest.raises(InputError, match="answers for each frame"):
        data_for(model, tmp_path / "set")


def test_quantize_calibrates_on_real_states_and_scores_on_its_own(tmp_path):
    need_tool("quantizers")
    frames, _ = stack_of(tmp_path, 120)
    np.savez(path := tmp_path / "frames.npz", input=frames)
    model = recurrent(tmp_path / "m.onnx")
    calibration = gather_samples(read(model), path, None, {}, calibrates=True).calibration
    before = np.concatenate([np.zeros((1, 1, 4)), states_after(frames)])
    for sample in calibration:
        (place,) = np.flatnonzero((frames == sample["input"]).all((1, 2)))
        np.testing.assert_allclose(sample["state"], before[place], atol=1e-5)
    record = edgegauge.quantize(
        model, "onnxruntime", calibration=path, recipes="static-int8", task="none", time=1
    )
    assert [row.accuracy.samples for row in record.rows[:2]] == [120 - len(calibration)] * 2
    assert 0.8 < record.rows[1].accuracy.agreement < 1


def tensors(text):
    pairs = (word.rstrip("]").split("[") for word in text.split())
    sizes = lambda shape: tuple(int(n) if n.isdecimal() else n for n in shape.split(","))  # noqa: E731
    return [Tensor(name, "float32", sizes(shape)) for name, shape in pairs]


@pytest.mark.parametrize(
    ("inputs", "outputs", "fed_by"),
    [
        ("x[1,9] h[2,1,8] c[2,1,8]", "y[1,1] hn[2,1,8] cn[2,1,8]", {"h": "hn", "c": "cn"}),
        ("x[N,9] h0[2,N,8] c0[2,N,8]", "y[N,1] c_n[2,N,8] h_n[2,N,8]", {"h0": "h_n", "c0": "c_n"}),
        ("audio_in[1,9] gru_in[1,9]", "audio_out[1,9] gru_out[1,9]", {"gru_in": "gru_out"}),
        ("x[1,9] cache_1[1,8] cache_2[1,8]", "y[1,8] new_cache_2[1,8]", {"cache_2": "new_cache_2"}),
        ("x[1,9] state[1,8]", "y[1,2] z[1,8]", {"state": "z"}),
        ("x[1,9] state[1,8]", "y[1,8] z[1,8]", {}),
        ("x[1,9] state_a[1,8] state_b[1,8]", "y[1,2] z[1,8]", {}),
        ("state[1,8]", "next_state[1,8] reward[1,1]", {}),
        ("input_1[1,8] input_2[1,8]", "output_1[1,8] output_2[1,8]", {}),
        ("left_in[1,8] right_in[1,8]", "left_out[1,8] right_out[1,8]", {}),
        ("x[batch,1] cache[batch,past,8]", "y[batch,9] new_cache[batch,total,8]", {}),
        ("x[1,1] past_key[1,4,8]", "y[1,9] present_key[1,5,8]", {}),
    ],
)
def test_which_output_feeds_which_input(inputs, outputs, fed_by):
    facts = Facts(format="onnx", inputs=tensors(inputs), outputs=tensors(outputs), operators={})
    found = with_input_evidence(Contract(), facts.inputs, facts).of_kind("state")
    assert {name: meaning.fed_by for name, meaning in found.items()} == fed_by


def test_silero_gives_the_probabilities_of_its_makers_wrapper(corpus, speech, tmp_path):
    model, path = corpus / "onnx/silero_vad_16k_op15.onnx", max(speech)
    record = quick(model, "onnxruntime", inputs=path, save_outputs=tmp_path)
    session, sound = onnxruntime.InferenceSession(model), soundfile.read(path, dtype="float32")[0]
    state, window, right = np.zeros((2, 1, 128), "f"), np.zeros(64, "f"), []
    for frame in np.pad(sound, (0, -len(sound) % 512)).reshape(-1, 512):
        window = np.concatenate([window[-64:], frame])
        feed = {"input": window[None], "state": state, "sr": np.array(16000)}
        probability, state = session.run(None, feed)
        right.append(probability)
    assert min(right) < 0.2 and max(right) > 0.9
    np.testing.assert_allclose(saved(tmp_path / "onnxruntime")["output"], right, atol=1e-5)
    assert (record.rows[0].check.verdict, record.models[0].audio_seconds) == ("ok", 0.032)
    assert read(model, inputs=path, sample_rate=8000).fixed.shapes["input"] == (1, 288)
