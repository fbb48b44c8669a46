"""`import`: the makers' recorded output, and logs written here in their formats."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli

import edgegauge
from edgegauge.programs.logs import plain_text, read_results
from edgegauge.programs.registry import programs_of

FOLDERS = {
    "executenetwork": "armnn",
    "onert_run": "onert",
    "benchmark_bin": "paddle-lite",
    "benchmark_model": "litert",
    "benchncnn": "ncnn",
    "mnn-benchmark": "mnn",
    "mace_run": "mace",
}
# Rows; then the first row's load, first call, mean, least and greatest time in ms, as printed.
FIGURES = {
    "executenetwork/23.08-absent-backend-then-cpuref": (1, None, 77.25, None, None, None),
    "executenetwork/23.08-arm64-cpuacc-fp16-fastmath": (1, None, 91.10, 36.05, 34.75, 37.35),
    "executenetwork/23.08-arm64-cpuacc-profile": (1, None, 20.72, 0.92, 0.92, 0.92),
    "executenetwork/23.08-arm64-cpuacc-threads": (1, None, 75.13, 5.128, 4.93, 5.79),
    "executenetwork/23.08-arm64-fp16-on-armv8.0": (1, None, 111.64, None, None, None),
    "executenetwork/23.08-arm64-layer-fallback": (1, None, 29.31, 8, 8, 8),
    "executenetwork/23.08-arm64-threads-65": (1, None, 56.15, None, None, None),
    "executenetwork/23.08-compare-with-tflite": (1, None, 24.47, None, None, None),
    "executenetwork/23.08-cpuref-float-input-file": (1, None, 216.38, 184.99, 184.99, 184.99),
    "executenetwork/23.08-cpuref-int8-6-iterations": (1, None, 50.92, 52.78, 33.66, 73.92),
    "executenetwork/23.08-cpuref-profile": (1, None, 0.08, 0.02, 0.02, 0.02),
    "executenetwork/23.08-cpuref-write-outputs-float": (1, None, 198.29, None, None, None),
    "executenetwork/23.08-cpuref-write-outputs": (1, None, 82.78, None, None, None),
    "executenetwork/doc-21.02-cpuacc": (1, 816.35, 124.84, None, None, None),
    "executenetwork/doc-24.05-cpuacc": (1, None, 201.59, None, None, None),
    "executenetwork/doc-33.2-delegate": (1, 50.99, 722.02, 468.58, 468.58, 468.58),
    "onert_run/doc-1.10-nnpackage_run-tizen": (1, 65.403, None, 373.447, 373.447, 373.447),
    "onert_run/doc-dump-files": (1, 1.914, None, 16.765, 16.765, 16.765),
    "onert_run/doc-earliest-two-lines": (1, None, None, 2.525, None, None),
    "onert_run/doc-tflite_run-nnapi": (1, 1.108, None, 183.895, 183.895, 183.895),
    "benchmark_bin/2.13-opt-version-mismatch": (1, 6.315, 3.454, 3.454, 3.454, 3.454),
    "benchmark_bin/2.13-x86-convert-and-run": (1, 1.288, 6.328, 0.618, 0.597, 0.663),
    "benchmark_bin/2.13-x86-input-output-files": (1, 6.181, 3.988, 2, 0.723, 3.988),
    "benchmark_bin/2.13-x86-memory": (1, 9.831, 20.424, 1.096, 0.653, 15.997),
    "benchmark_bin/2.13-x86-nb": (1, 21.768, 22.05, 1.603, 0.595, 11.13),
    "benchmark_bin/doc-2.10-android-arm": (1, 15.305, 43.67, 32.723, 32.577, 32.895),
    "benchmark_bin/doc-2.10-armlinux": (1, 15.305, 43.67, 32.723, 32.577, 32.895),
    "benchmark_bin/doc-2.10-linux-x86": (1, 18.135, 80.052, 33.918, 31.982, 38.947),
    "benchmark_bin/doc-2.10-macos-x86": (1, 11.41, 53.964, 53.964, 53.964, 53.964),
    "benchmark_bin/doc-2.3-avg-only": (30, None, None, 159.8427, None, None),
    "benchmark_bin/doc-2.6-min-max-swapped": (30, None, None, 19.65503, 19.385, 19.835),
    "benchmark_model/docs-op-profile": (1, 38.467, None, 79.7609, None, None),
    "benchncnn/local-custom-param": (1, None, None, 28.52, 28.13, 29),
    "benchncnn/raspberry-pi-5-vulkan": (35, None, None, 120.94, 120.75, 121.31),
    "benchncnn/raspberry-pi-5": (70, None, None, 7.38, 6.74, 8.16),
    "benchncnn/snapdragon-855plus": (95, None, None, 3.64, 3.6, 3.7),
    "benchncnn/snapdragon-888": (70, None, None, 5.98, 5.89, 6.04),
    "mnn-benchmark/docs-2019-6-17": (10, None, None, 154.803, 152.422, 166.551),
    "mnn-benchmark/docs-2020-3-22": (5, None, None, 40.194, 39.539, 45.885),
    "mace_run/2024-cpu-benchmark": (1, 1.188, 45.552, 41.457, None, None),
    "mace_run/2024-cpu-plain": (1, 1.233, 26.942, 48.277, None, None),
    "mace_run/2024-cpu-restart-rounds": (3, 1.182, 26.688, 26.059, None, None),
    # Its output has no trace of the short input.
    "mace_run/2024-input-too-short": (1, 1.248, 29.063, 28.585, None, None),
    "mace_run/doc-0.10-benchmark_model": (1, None, 51.481, 30.913, 29.938, 45.966),
}
CAUSES = {
    "executenetwork/23.08-arm64-fail-gpuacc-no-opencl": "no OpenCL",
    "executenetwork/23.08-arm64-fail-layer-unsupported": "ElementwiseUnary",
    "executenetwork/23.08-crash-compare-with-file": "double free",
    "executenetwork/23.08-fail-backend-absent": "None of the preferred backends [CpuAcc ]",
    "executenetwork/23.08-fail-input-missing": "missing.txt",
    "executenetwork/23.08-fail-model-corrupt": "doesn't conform",
    "executenetwork/23.08-fail-model-missing": "missing.tflite",
    "executenetwork/23.08-fail-no-compute": "'compute' is mandatory",
    "executenetwork/23.08-fail-no-delegate-build": "Not built with",
    "executenetwork/23.08-fail-relative-backend-path": "provides []",
    "executenetwork/23.08-fail-unknown-flag": "'warmup' does not exist",
    "executenetwork/23.08-fail-unsupported-operator": "Operator not supported",
    "executenetwork/23.08-help": "no call was timed",
    "executenetwork/23.08-input-too-short": "Number of elements: 6",
    "executenetwork/23.08-threshold-exceeded": "greater than provided threshold",
    "benchmark_bin/2.13-fail-bad-input-rank": "CheckShape",
    "benchmark_bin/2.13-fail-model-corrupt": "cannot be recognized",
    "benchmark_bin/2.13-fail-model-missing": "missing.nb",
    "benchmark_bin/2.13-fail-no-backend": "Must set --backend",
    "benchmark_bin/2.13-fail-unknown-backend": "bogus",
    "benchmark_bin/2.13-fail-unknown-flag": "result_filename",
    "benchmark_bin/2.13-help": "no call was timed",
    "benchmark_bin/2.13-input-file-missing": "missing.txt",
    "benchmark_bin/2.13-opencl-flag-with-x86-model": "only echoes a flag",
    "benchncnn/local-gpu-asked-no-vulkan": "ran on the CPU",
    "benchncnn/local-missing-param": "nope.param",
    "benchncnn/local-no-shape": "shape empty",
    "benchncnn/local-unknown-layer": "ShuffleChannel",
    "mace_run/2024-cpu-input-dir": "times no call",
    "mace_run/2024-cpu-round-0": "--round=0",
    "mace_run/2024-fail-input-missing": "Open input file failed",
    "mace_run/2024-fail-model-corrupt": "load NetDef failed",
    "mace_run/2024-fail-model-missing": "missing.pb",
    "mace_run/2024-fail-no-arguments": "proper arguments",
    "mace_run/2024-fail-old-flag-omp": "omp_num_threads",
    "mace_run/2024-fail-shape-count": "do not match",
    "mace_run/2024-fail-wrong-input-name": "input_1",
    "mace_run/2024-fail-wrong-output-name-piped": "[nope]",
    "mace_run/2024-help": "proper arguments",
    "mace_run/doc-benchmark-tables": "sums of operator times",
}
TFLITE_RUN = """STARTING!
Num threads: [4]
Graph: [/data/local/tmp/m.tflite]
Use NNAPI: [1]
{delegation}
count=3 first=9000 curr=2000 min=2000 max=9000 avg=4400 std=3 p5=2000 median=2200 p95=9000
count=50 first=1500 curr=1400 min=1250 max=1900 avg=1.5e+03 std=3 p5=1300 median=1450 p95=1800
Inference timings in us: Init: 25000, First inference: 9000, Inference (avg): 1.5e+03
Memory footprint delta from the start of the tool (MB): init=4.5 overall=8
"""
DELEGATED = "Applied NNAPI delegate, and the graph will be completely executed by the delegate."


def figures(row):
    return row.load_ms, row.first_ms, row.latency_ms.mean, row.latency_ms.min, row.latency_ms.max


def imported(tmp_path, text, **options):
    (tmp_path / "log.txt").write_bytes(text.encode())
    return edgegauge.import_logs(tmp_path / "log.txt", **options).rows


def test_every_transcript_gives_its_figures_or_its_error(test_data):
    folders = [test_data / "transcripts" / folder for folder in FOLDERS]
    paths = [path for folder in folders for path in folder.iterdir() if "outfile" not in path.name]
    assert {f"{path.parent.name}/{path.stem}" for path in paths} >= {*FIGURES, *CAUSES}
    for name in (*FIGURES, *CAUSES):
        rows = edgegauge.import_logs(test_data / "transcripts" / f"{name}.txt").rows
        assert {row.runtime for row in rows} == {FOLDERS[name.partition("/")[0]]}, name
        assert {row.check.verdict for row in rows} == {"unchecked"}, name
        if name in CAUSES:
            (row,) = rows
            assert row.status != "ok" and CAUSES[name] in row.reason, name
            assert figures(row) == (None,) * 5, name
        else:
            assert {row.status for row in rows} == {"ok"}, name
            assert (len(rows), *figures(rows[0])) == pytest.approx(FIGURES[name]), name


def test_each_run_of_a_long_log_keeps_its_own_settings(test_data):
    rows = edgegauge.import_logs(test_data / "transcripts/benchncnn/snapdragon-888.txt").rows
    assert [(row.applied.backend, row.applied.device) for row in rows[::35]] == [
        ("cpu", None),
        ("vulkan", "Adreno (TM) 660"),
    ]
    rows = edgegauge.import_logs(
        test_data / "transcripts/benchmark_bin/doc-2.6-min-max-swapped.txt"
    ).rows
    assert [row.asked.threads for row in rows[::5]] == [1, 2, 4] * 2
    assert all(row.latency_ms.min <= row.latency_ms.mean <= row.latency_ms.max for row in rows)


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "INFO: ",
        "\x1b[0m",
        "06-01 10:00:00.123  4321  4321 I tflite  : ",
        "I/tflite  ( 4321): ",
        "2026-06-01 10:00:00.123 4321-4321/org.tensorflow.lite.benchmark I/tflite: ",
        "2026-06-01 10:00:00.123  4321-4321  tflite   org.tensorflow.lite.benchmark   I  ",
    ],
)
def test_benchmark_model_reads_the_same_from_a_terminal_and_from_logcat(prefix, tmp_path):
    lines = TFLITE_RUN.format(delegation=DELEGATED).splitlines()
    (row,) = imported(tmp_path, "\ufeff" + "".join(f"{prefix}{line}\r\n" for line in lines))
    assert (row.model, row.applied.backend, row.asked.threads) == ("m.tflite", "nnapi", 4)
    assert (*figures(row), row.latency_ms.median) == (25, 9, 1.5, 1.25, 1.9, 1.45)
    assert (row.latency_ms.count, row.memory_bytes, row.latency_ms.low) == (50, 8 << 20, None)


@pytest.mark.parametrize(
    ("delegation", "ending", "status"),
    [
        (
            "Though NNAPI delegate is applied, the graph will not be executed by the delegate.",
            "",
            "fallback",
        ),
        ("NNAPI acceleration is unsupported on this platform.", "", "fallback"),
        ("", "", "fallback"),
        (DELEGATED, "ERROR: Benchmarking failed.", "failed"),
        (DELEGATED, "Segmentation fault", "failed"),
    ],
)
def test_times_printed_by_a_run_that_went_wrong_are_dropped(delegation, ending, status, tmp_path):
    (row,) = imported(tmp_path, TFLITE_RUN.format(delegation=delegation) + ending)
    assert (row.status, figures(row)) == (status, (None,) * 5)


def test_literts_own_results_block(tmp_path):
    lines = ["Model initialization: 5.50 ms", "Warmup (first):       2.10 ms",
             "Warmup (avg):         0.99 ms (9 runs)", "Inference (avg):      0.95 ms (80 runs)",
             "Inference (min):      0.90 ms", "Inference (max):      1.10 ms"]  # fmt: skip
    (row,) = imported(tmp_path, "".join(f"INFO: [model.h:7] {line}\n" for line in lines))
    assert (*figures(row), row.latency_ms.count) == (5.5, 2.1, 0.95, 0.9, 1.1, 80)


def test_a_time_of_zero_is_no_result_even_without_an_error_line(tmp_path):
    (row,) = imported(
        tmp_path, "loop_count = 3\n  a.param  min =    0.00  max =    0.00  avg =    0.00\n"
    )
    assert row.status == "failed" and "time of 0" in row.reason


def test_the_command_marks_and_saves_the_record(tmp_path):
    log = tmp_path / "run.log"
    log.write_text(TFLITE_RUN.format(delegation=DELEGATED))
    record = json.loads(cli("import", log, log, "--json=-").stdout)
    assert record["kind"] == "import" and len({row["id"] for row in record["rows"]}) == 2
    assert {(row["imported_from"], row["versus"]) for row in record["rows"]} == {(str(log), None)}
    assert len(edgegauge.load_record(record["path"]).rows) == 2
    assert "1.450" in cli("import", log).stdout

    log.write_text("Dear diary")
    assert cli("import", log).returncode == cli("import", tmp_path / "absent").returncode == 2
    assert cli("import", log, "--runtime", "mace").returncode == 1


LINES = [
    *TFLITE_RUN.format(delegation=DELEGATED).splitlines(),
    "count=1", "Info: ArmNN v1", "Inference time: 0.00 ms", "Inference time: 1e999 ms",
    "Fatal: x", "time 1 2 3", "time 1 2 3 -1", "model name: m", "Run without statistics", "| 1 |",
    "======= Perf Info =======", "avg = 1", "min = -3", "m min = 2 max = 1 average = 1",
    "EXECUTE takes 1 ms", "... run 1 takes 0 ms", "- GEOMEAN : 1 ms", "loop_count = x",
    "gpu_device = 3", "m  min = 1  max = 1  avg = 1", "Forward type: **", "[0 GPU]  queueC=",
    "[ - ] m max = 1ms min = 1ms avg = 1ms", "", "Average inference time cost: 2 ms", "Aborted",
    "Count: 1 iterations", "Latency:", "Average: 3 us", "Avg= 1 ms, min= 1 ms, max= 1 ms",
    "GPU delegate created.", "Replacing 0 node(s) with delegate ()", "[ ERROR ]",
]  # fmt: skip


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(LINES) | st.text(max_size=20), max_size=12))
def test_any_jumble_of_lines_gives_a_positive_time_or_a_reason(lines):
    for program in programs_of():
        results = read_results(program, plain_text("\n".join(lines)))
        assert results
        for result in results:
            times = [result.mean, result.first, *result.times]
            assert result.reason if result.status != "ok" else any(times)
            assert all(0 <= time < 1e12 for time in times if time is not None)
