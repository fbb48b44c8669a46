"""Reading a capture's folder, and choosing the calls of a replay."""

import json
import random
import tracemalloc

import numpy as np
import pytest
from captures import sequences, write_capture

from edgegauge import limits
from edgegauge.data.capture.folder import Capture
from edgegauge.data.capture.script import TURNS, spread_calls, write_scripts
from edgegauge.data.capture.values import read_values
from edgegauge.errors import InputError

MS = 1_000_000


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "tagger.onnx").write_bytes(b"only its name counts here")
    return path


def of_length(length, value=0):
    return {"x": np.full(length, value, np.int16)}


def script_of(folder, seconds=5.0):
    capture = Capture(folder)
    return write_scripts(capture, capture.models, seconds)[capture.models[0]]


def replayed_ns(script, cost):
    """`cost` gets a call's length, whether that is new, and whether the call before differs."""
    met, latest, times = set(), None, []
    for call in script.calls:
        length = call.line.inputs[0].shape[0]
        times.append(cost(length, length not in met, length != latest))
        met.add(latest := length)
    stretches = script.stretches.values()
    return sum(each.total_ns(times[each.first :][: len(each.weights)]) for each in stretches)


def test_a_short_capture_is_replayed_whole_and_in_order(tmp_path, model):
    other = tmp_path / "other.onnx"
    other.write_bytes(b"another")
    calls = [(other if n % 3 else model, of_length(1 + n % 5, n), 30 * MS) for n in range(30)]
    capture = Capture(write_capture(tmp_path / "c", calls))
    scripts = write_scripts(capture, capture.models, 5.0)

    turns = sorted(
        (number, int(read_values(call)[0][0]))
        for script in scripts.values()
        for number, each in script.stretches.items()
        for call in script.calls[each.first :][: len(each.weights)]
    )
    assert [value for _, value in turns] == [*range(30)]
    assert 10 < len({number for number, _ in turns}) <= TURNS > turns[-1][0]
    weights = {w for s in scripts.values() for each in s.stretches.values() for w in each.weights}
    assert weights == {1.0}
    assert (capture.timeline.calls_ns, capture.timeline.outside_ns) == (900 * MS, 29 * MS)


RUNTIMES = {
    "by size": lambda length, is_new, has_changed: 1000 * length,
    "pays for a new shape": lambda length, is_new, has_changed: 1000 * length * (1 + 3 * is_new),
    "pays for each change": lambda length, is_new, changed: 1000 * length + 50_000 * changed,
}
PROGRAMS = {
    "one shape": lambda chooser: [100] * 6000,
    "a few shapes": lambda chooser: [chooser.choice([20, 50, 100, 200]) for _ in range(6000)],
    "runs of one shape": lambda chooser: [
        n for _ in range(600) for n in [chooser.randint(20, 60)] * 10
    ],
    "ever longer": lambda chooser: [20 + n // 4 for n in range(6000)],
    "always new": lambda chooser: chooser.sample(range(20, 2000), 1500),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_sample_of_a_long_capture_gives_the_time_of_all_its_calls(tmp_path, model, program):
    chooser = random.Random(1)
    lengths = PROGRAMS[program](chooser)
    # The program's own times are noisy, and its first call is slow.
    times = [round(10_000 * n * chooser.uniform(0.9, 1.3)) for n in lengths]
    times[0] *= 20
    calls = [(model, of_length(n), ns) for n, ns in zip(lengths, times, strict=True)]
    folder = write_capture(tmp_path / "c", calls)
    script = script_of(folder, sum(times) / 1e9 / 10)

    assert len(lengths) / 12 < script.timed_calls < len(lengths) / 8
    for name, cost in RUNTIMES.items():
        firsts = {length: n for n, length in reversed([*enumerate(lengths)])}
        true = sum(
            cost(length, firsts[length] == n, not n or lengths[n - 1] != length)
            for n, length in enumerate(lengths)
        )
        assert replayed_ns(script, cost) == pytest.approx(true, rel=0.05), name


def test_calls_past_the_limit_of_size_still_count(tmp_path, model):
    calls = [
        (model, of_length(10 if n < 20 else 30), (1 if n < 20 else 3) * MS) for n in range(100)
    ]
    script = script_of(write_capture(tmp_path / "c", calls, kept=20))
    assert script.timed_calls == 20
    assert replayed_ns(script, RUNTIMES["by size"]) == pytest.approx(1000 * (200 + 2400), rel=0.01)


def test_memory_does_not_grow_with_the_calls(tmp_path, model, monkeypatch):
    monkeypatch.setattr(limits, "REPLAY_CALLS", 256)
    peaks = []
    for count in (2000, 20_000):
        folder = write_capture(tmp_path / str(count), [(model, of_length(4), 1000)] * count)
        tracemalloc.start()
        assert script_of(folder).timed_calls <= 257
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_checked_calls_come_from_all_over_and_stay_within_their_bytes(tmp_path, model):
    calls = [(model, of_length(500, n)) for n in range(200)]
    capture = Capture(write_capture(tmp_path / "c", calls))
    taken = [
        int(read_values(c)[0][0]) for c in spread_calls(capture, capture.models[0], 32, 10_000)
    ]
    assert len(taken) == 10 and taken == sorted(taken) and taken[0] == 0 and taken[-1] > 100
    assert {n % 2 for n in taken} == {0, 1}


def test_overlapping_calls_leave_the_time_outside_them_unknown(tmp_path, model):
    folder = write_capture(tmp_path / "c", [(model, each) for each in sequences(2, 3)])
    for suffix in ("jsonl", "bin"):
        (folder / f"calls/2.{suffix}").write_bytes((folder / f"calls/1.{suffix}").read_bytes())
    capture = Capture(folder)
    (entry,) = capture.models
    assert (entry.calls, entry.sessions, capture.timeline.outside_ns) == (4, 2, None)


def test_a_line_that_a_crash_cut_short_is_left_out(tmp_path, model):
    folder = write_capture(tmp_path / "c", [(model, each) for each in sequences(2, 3, 4)])
    path = folder / "calls/1.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n")[:-20])
    assert Capture(folder).models[0].calls == 2


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("capture.json", lambda text: json.dumps({"format": 2}).encode(), "Upgrade edgegauge"),
        ("capture.json", lambda text: text[:9], "capture.json is damaged"),
        ("calls/1.jsonl", lambda text: text.replace(b'"ns"', b'"n', 1), "line 2 of"),
        ("calls/1.jsonl", lambda text: text.split(b"\n", 1)[1], "a call of no model"),
        ("calls/1.jsonl", lambda text: text.replace(b'"tagger/', b'"../'), "outside itself"),
        ("calls/1.jsonl", lambda text: text.replace(b"float32", b"object"), "cannot feed"),
        ("calls/1.jsonl", lambda text: text.replace(b"[1, 3, 24]", b"[1, 4, 24]"), "lacks values"),
        ("calls/1.bin", lambda text: text[:-4], "lacks values"),
    ],
)
def test_a_damaged_capture_is_refused_by_name(tmp_path, model, name, change, said):
    folder = write_capture(tmp_path / "c", [(model, each) for each in sequences(2, 3)])
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(InputError, match=said):
        [read_values(call) for call in Capture(folder).calls()]
