"""Cores, heat, pacing and sustained load, on the test devices and on this machine."""

import csv
import io
import json

import pytest
from rigs.rig import BIG_KHZ, CORES, CPUS, LITTLE_KHZ, LOWEST_KHZ
from support import cli, need_zig, only_row, quick

import edgegauge
from edgegauge.timing import thermal as thermal


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(thermal, "SECONDS_BETWEEN_READINGS", 0.1)


def test_cores_by_kind_are_applied_and_read_back(device, net):
    candidates = ["litert", "litert,cpus=little", "litert,cpus=prime,threads=64"]
    record = quick(net, candidates, target=device.target, cpus="big", runs=2)
    assert [row.applied.cores for row in record.rows] == [CORES[1:], CORES[:1], CORES[1:]]
    assert all(g.cores == row.applied.cores for row in record.rows for g in row.generations)
    assert "64 threads share" in record.rows[2].notes[0]
    assert [kind.max_khz for kind in record.machines[0].core_kinds] == [LITTLE_KHZ, BIG_KHZ]


def test_cores_on_this_machine(net):
    for text in (str(CORES[-1]), hex(1 << CORES[-1])):
        assert only_row(net, "litert", cpus=text).applied.cores == CORES[-1:]
    for text, cause in [("1000", "and not 1000"), ("7-4", "names no cores"), ("0x0", "no cores")]:
        with pytest.raises(edgegauge.InputError, match=cause):
            quick(net, "litert", cpus=text)


def test_it_waits_for_cooling_and_flags_what_was_throttled(device, net):
    script = iter([lambda: device.heat(75, throttling=True), lambda: device.heat(45)])
    said = []

    def progress(text, done):
        said.append(text)
        if (done == 0 and text.endswith("timing")) or "to cool" in text:
            next(script)()

    record = quick(net, "litert", target=device.target, runs=3, progress=progress)
    (row,), (model,) = record.rows, record.models
    assert row.status == "ok" and row.throttled and "1 of 3 generations" in row.notes[0]
    assert [bool(generation.throttling) for generation in row.generations] == [True, False, False]
    assert [(s.generations, s.celsius) for s in model.states] == [
        (0, 40), (1, 75), (1, 45), (2, 45), (3, 45),
    ]  # fmt: skip
    assert model.cooling_seconds == 0.1 and not record.warnings
    assert {clock.governor for clock in model.states[0].clocks} == {"schedutil"}


def test_warnings_of_battery_emulator_and_a_device_that_stays_hot(phone, net):
    phone.charge(9)
    phone.heat(60)
    phone.write("properties", "[ro.build.version.release]: [15]\n[ro.hardware]: [ranchu]")
    flags = ["--runs=2", "--cool-to=50", "--cool-wait=0.2s"]
    finished = cli("run", net, "-r", "litert", "--target", "adb", *flags)
    assert finished.returncode == 0 and "60 °C" in finished.stdout
    for warning in ("is an emulator", "has 9% of its battery", "did not cool within 0.2 s"):
        assert warning in finished.stderr


def test_clocks_are_locked_only_on_request_and_restored(device, net):
    seen = []

    def progress(text, done):
        seen.append(device.clock_limits(CORES[-1]))

    quick(net, "litert", target=device.target, progress=progress)
    assert all(limits == [LOWEST_KHZ, BIG_KHZ] for limits in seen)
    record = quick(net, "litert", target=device.target, lock_clocks=40, progress=progress)
    assert seen[-1] == [BIG_KHZ // 2] * 2 and not record.rows[0].throttled
    assert record.machines[0].locked_khz[CORES[0]] == LITTLE_KHZ // 2
    assert device.clock_limits(CORES[-1]) == [LOWEST_KHZ, BIG_KHZ]

    (device.sys / CPUS / f"cpu{CORES[-1]}/cpufreq/scaling_max_freq").chmod(0o444)
    with pytest.raises(edgegauge.InputError, match="takes root"):
        quick(net, "litert", target=device.target, lock_clocks=40)
    assert device.clock_limits(CORES[0]) == [LOWEST_KHZ, LITTLE_KHZ]


def test_sustain_gives_a_timeline_and_the_time_to_throttle(phone, net):
    def progress(text, done):
        if "sustaining" in text and done > 0.5:
            phone.heat(80, throttling=True)

    sustained = only_row(net, "litert", target="adb", sustain=3, progress=progress).sustained
    cool = [window for window in sustained.windows if window.state.celsius == 40]
    assert cool[-1].seconds >= 1.5 and sustained.windows[-1].seconds >= 3
    assert sustained.throttled_after == sustained.windows[len(cool)].seconds


@pytest.mark.parametrize("worker", ["python", "native"])
def test_paced_calls_keep_the_rate_and_count_what_they_miss(worker, tmp_path):
    need_zig()
    candidate, model = f"litert:reference,worker={worker}", "zoo:mobilenet_v1_0.25_96"
    # No machine runs the reference kernels on this model in 0.1 ms.
    hurried = only_row(model, candidate, rate=10_000).paced
    assert hurried.missed == hurried.frames > 10 * hurried.latency_ms.count

    flags = ["--runs=1", "--rate=2", "--sustain=1s", "--json", tmp_path / "r.json", "--csv=-"]
    (line,) = csv.DictReader(io.StringIO(cli("run", model, "-r", candidate, *flags).stdout))
    assert line["paced_frames"] == "15"
    (row,) = json.loads((tmp_path / "r.json").read_text())["rows"]
    assert row["paced"]["latency_ms"]["count"] == 15 - row["paced"]["missed"]
    assert len(row["sustained"]["windows"]) <= 2, "the rate must hold across windows"


def test_max_runs_ends_a_long_budget(net):
    rows = edgegauge.run(net, ["litert", "litert:reference"], time=600, max_runs=40).rows
    assert max(row.latency_ms.count for row in rows) == 40
    assert all(row.latency_ms.low for row in rows)
