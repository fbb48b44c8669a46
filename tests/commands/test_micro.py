"""`micro`, on the real interpreter, Vela and QEMU."""

import csv
import subprocess
import sys

import models
import pytest
from support import FIXTURES, cli, need_program, need_runtime, need_zig, only_row

import edgegauge
from edgegauge.flags.parsing import parse_size
from edgegauge.formats.tflite.micro_operators import resolver_code

BRIEFLY = {"time": 0.01}


@pytest.fixture(autouse=True)
def _interpreter():
    need_runtime("tflite-micro")


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    need_zig()
    need_program("qemu-system-arm")
    folder = tmp_path_factory.mktemp("firmware")
    sections = ".text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) } /DISCARD/ : { *(.ARM.exidx*) }"
    (folder / "link.ld").write_text(f"ENTRY(reset) SECTIONS {{ {sections} }}")
    zig = [sys.executable, "-m", "ziglang"]
    target = ["--target=thumbv7em-none-eabi", "-mcpu=cortex-m4", "-O1", "-ffreestanding"]
    source = FIXTURES / "firmware.c"
    subprocess.run([*zig, "clang", *target, "-c", source, "-o", "f.o"], cwd=folder, check=True)
    subprocess.run([*zig, "ld.lld", "-Tlink.ld", "f.o", "-o", "f.elf"], cwd=folder, check=True)
    return folder / "f.elf"


def test_person_detect_gives_the_known_arena_and_cycles(corpus):
    pytest.importorskip("ethosu.vela")
    model = corpus / "tflite" / "person_detect.tflite"
    record = edgegauge.micro(model, npu="ethos-u55-128", ram="73K", flash="1M", **BRIEFLY)
    (row,) = record.rows
    arena, npu = row.fit.arena, row.fit.npu
    assert (arena.total_bytes, arena.non_persistent_bytes) == (85_264, 55_296)
    assert arena.persistent_bytes >= sum(each.used_bytes for each in arena.allocations) > 0
    assert (npu.npu_operators, npu.cpu_operators) == (57, 0)
    # Vela 5.2.0 gives 353,931. Its scheduler changes between releases, but not by a tenth.
    assert npu.cycles == pytest.approx(353_931, rel=0 if npu.vela == "5.2.0" else 0.1)
    assert len(row.profile.operators) == 31 and record.succeeded
    assert row.profile.types[0].type == "CONV_2D"


def test_the_smallest_arena_runs_and_one_step_less_does_not(net):
    smallest = edgegauge.micro(net, **BRIEFLY).rows[0].fit.smallest_arena_bytes
    assert only_row(net, f"tflite-micro,arena={smallest}").status == "ok"
    assert only_row(net, f"tflite-micro,arena={smallest - 16}").status != "ok"


def test_a_tiny_arena_is_a_message_and_a_failed_gate(net, tmp_path):
    finished = cli("micro", net, "--arena=64", "--flash=1M", "--time=.01", "--csv", tmp_path / "o")
    assert finished.returncode == 1
    assert "FAIL  --arena 64 bytes: it needs" in finished.stdout
    assert "pass  --flash 1,048,576 bytes" in finished.stdout
    assert "MicroMutableOpResolver<2>" in finished.stdout and "On the host" in finished.stdout
    lines = list(csv.DictReader((tmp_path / "o").read_text().splitlines()))
    assert [line["level"] for line in lines] == ["operator"] * 3 + ["type"] * 2
    assert "too small" in only_row(net, "tflite-micro,arena=64").reason


@pytest.mark.parametrize("name", ["okay_nabu", "keyword_scrambled"])
def test_models_with_state_run(name, corpus):
    (row,) = edgegauge.micro(corpus / "tflite" / f"{name}.tflite", **BRIEFLY).rows
    assert (row.status, row.fit.calls_per_result) == ("ok", [])
    assert row.profile.operators and row.fit.smallest_arena_bytes


def test_a_streaming_model_is_called_until_it_has_a_result(tmp_path):
    (row,) = edgegauge.micro(models.streaming_tflite(tmp_path / "s.tflite"), **BRIEFLY).rows
    assert row.status == "ok", row.reason
    assert row.fit.calls_per_result == [2, 2, 2, 2]
    assert [each.type for each in row.profile.operators] == ["CIRCULAR_BUFFER", "DEQUANTIZE"]


def test_unsupported_operators_are_named_and_fail_the_gate(tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "ABS", "SIGN")
    record = edgegauge.micro(model, ram="1M", **BRIEFLY)
    fit = record.rows[0].fit
    assert fit.unsupported_operators == ["SIGN"] and not record.succeeded
    assert (fit.budgets[0].needed_bytes, fit.budgets[0].fits) == (None, False)


def test_a_float_model_gets_no_cycles(net):
    pytest.importorskip("ethosu.vela")
    npu = edgegauge.micro(net, npu="ethos-u65-256", **BRIEFLY).rows[0].fit.npu
    assert (npu.cycles, npu.ms, npu.npu_operators) == (None, None, 0) and npu.fallbacks


def test_firmware_on_qemu_gives_its_true_instructions(net, firmware):
    fit = edgegauge.micro(net, firmware=firmware, flash="1K", **BRIEFLY).rows[0].fit
    assert fit.firmware.instructions == pytest.approx(8_004_000, abs=200)
    assert (fit.firmware.arena.total_bytes, fit.firmware.ms) == (4096, None)
    assert fit.budgets[0].fits and fit.budgets[0].basis == "the firmware's image"


def test_firmware_with_another_model_is_refused(firmware, tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "ABS")
    record = edgegauge.micro(model, firmware=firmware, **BRIEFLY)
    assert record.rows[0].fit.firmware is None and not record.succeeded
    assert "Build the firmware with this model" in record.errors[0]


def test_bad_usage_is_refused_before_any_work(net, onnx_net, firmware):
    for model, options, said in [
        (net, {"ram": "lots"}, "write a size"),
        (net, {"npu": "u55"}, "ethos-u55-128"),
        (net, {"firmware": net}, "no ELF file"),
        (net, {"firmware": sys.executable}, "Cortex-M"),
        (net, {"firmware": firmware, "board": "m4"}, "mps2-an386"),
        (onnx_net, {}, "--export"),
    ]:
        with pytest.raises(edgegauge.InputError, match=said):
            edgegauge.micro(model, **options)


def test_sizes_and_resolver_names():
    assert [parse_size("", s) for s in (90, "256K", "1.5 MiB", "2kb")] == [90, 2**18, 3 << 19, 2048]
    code = resolver_code(["L2_NORMALIZATION", "SignalRfft", "PADV2", "Mine"])
    assert "<4>" in code and "Mine" not in code
    assert all(f"Add{name}();" in code for name in ("L2Normalization", "Rfft", "PadV2"))


@pytest.mark.parametrize(
    ("name", "ticks", "arena", "operators"),
    [
        ("qemu-m4-person-detect", 13_156_111, 84_420, 31),
        ("qemu-m4-person-detect-csv", 13_156_111, 84_420, 31),
        ("qemu-m4-micro-speech", 568_332, 8916, 4),
        ("docs-corstone-300", None, 84_436, 31),
    ],
)
def test_logs_of_the_generic_benchmark(name, ticks, arena, operators, test_data, tmp_path):
    text = (test_data / "transcripts" / "tflm-generic-benchmark" / f"{name}.txt").read_text()
    stamped = "".join(f"[12:00:01.5] {line}\r\n" for line in text.splitlines())
    runs = []
    for content in (text, stamped):
        (tmp_path / "log").write_text(content)
        runs += (row.fit.firmware for row in edgegauge.import_logs(tmp_path / "log").rows)
    plain, serial = runs
    assert plain == serial and plain.ticks == (ticks or plain.ticks)
    assert (plain.arena.total_bytes, len(plain.arena.allocations)) == (arena, 7)
    assert len(plain.operators) == operators
    # Its table of totals says 363,694.
    assert plain.operators[-1].type == "SOFTMAX" and plain.operators[-1].ticks < 1000
    assert plain.ms is None or plain.ms == pytest.approx(plain.ticks / 25_000, rel=0.01)


def test_a_failed_or_cut_log_gives_no_figure(test_data, tmp_path):
    folder = test_data / "transcripts" / "tflm-generic-benchmark"
    (tmp_path / "cut").write_text((folder / "qemu-m4-person-detect.txt").read_text()[:900])
    missing, cut = edgegauge.import_logs([folder / "qemu-m4-missing-op.txt", tmp_path / "cut"]).rows
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in missing.reason and "not complete" in cut.reason
    assert [(row.status, row.fit) for row in (missing, cut)] == [("failed", None)] * 2
