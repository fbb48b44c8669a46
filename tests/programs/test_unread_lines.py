"""What a reader does not understand costs one row, and every time that was printed is kept."""

import itertools
import json
from collections import Counter

import pytest

import edgegauge
from edgegauge.commands.import_logs.command import _rows
from edgegauge.programs.logs import plain_text


@pytest.fixture
def imported(tmp_path):
    def read(*lines):
        (tmp_path / "log").write_text("\n".join(lines))
        return edgegauge.import_logs(tmp_path / "log")

    return read


def means(record):
    return [row.latency_ms.mean if row.status == "ok" else row.status for row in record.rows]


def rates(row):
    return {phase.label: round(phase.tokens_per_s, 2) for phase in row.llm.phases}


def test_the_recorded_cases(test_data):
    (row,) = edgegauge.import_logs(test_data / "cases/qnn_runner_time_missed/run.log").rows
    assert (row.status, row.latency_ms.mean, row.latency_ms.count) == ("ok", 6.25, 50)
    (row,) = edgegauge.import_logs(test_data / "cases/llama_bench_tg_at_pp/bench.md").rows
    assert rates(row) == {"prefill 512": 71.5, "decode 128": 14.2, "decode 128 after 2048": 9.6}


def qnn(*lines, level="I"):
    return [f"{level} 00:00:00.1 executorch:qnn_executor_runner.cpp:1] {line}" for line in lines]


LOADED = qnn("Model file a.pte is loaded.")
TOOK = "{} inference took {:f} ms, avg {:f} ms".format


@pytest.mark.parametrize("word", ["", "Total "])
def test_qualcomms_sum_over_the_inputs_is_not_taken_for_a_call(word, imported):
    warm = "Perform 5 inference for warming up"
    lines = qnn(warm, TOOK(10, 40, 4), warm, TOOK(10, 60, 6), word + TOOK(2, 100, 50))
    (row,) = imported(*LOADED, *lines).rows
    assert (row.latency_ms.mean, row.latency_ms.count, row.notes) == (5, 20, [])


def test_qualcomms_time_of_calls_that_failed_is_no_result(imported):
    failure = qnn("In function main(), assert failed: Execution of method f failed", level="F")
    good = [*LOADED, *qnn(TOOK(1, 7, 7), TOOK(1, 7, 7))]
    assert means(imported(*LOADED, *qnn(TOOK(9, 0.9, 0.1)), *failure, *good)) == ["failed", 7]
    assert means(imported(TOOK(2, 8, 4), TOOK(2, 4, 2))) == [4, 2]


def test_a_median_alone_is_a_result_and_no_mean(imported):
    old = ["[Step 11/11] Dumping statistics report", "Count:      500 iterations"]
    record = imported(*old, "Latency:    11.72 ms", *old, "Throughput: 80.00 FPS")
    median, several_devices = record.rows
    latency = median.latency_ms
    assert (median.status, latency.median, latency.mean, latency.count) == ("ok", 11.72, None, 500)
    assert several_devices.status == "failed" and "80.00 FPS" in several_devices.reason
    assert edgegauge.load_record(record.path).rows == record.rows
    assert all("11.7" in edgegauge.render(record, form) for form in ("text", "html", "csv"))


COUNT = "count=50 first=900 curr=900 min=900 max=900 avg={} std=1".format


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["loop_count = 4", "a min = 1.00 max = 3.00 avg = 2.00", "b min = nan max = 1 avg = nan",
          "c min = 1.00 max = 5.00 avg = 3.00 median = 2.90"], [2, 3, "failed"]),
        (["Forward type: CPU thread=4", "[ - ] a.mnn max = 5.000 ms min = 3.000 ms avg = 4,0",
          "[ - ] my net.mnn max = 5.000 ms min = 3.000 ms avg = 4.000 ms"], [4, "failed"]),
        (["a min = 1.0 max = 3.0 average = 2.0", "b min = 1.0 max = inf average = inf"],
         [2, "failed"]),
        (["Test m.mnn from input info: in", "Avg= 2.0 ms, min= 1.0 ms, max= 3.0 ms",
          "Avg= 5.0 ms, min= 4.0 ms, max= 6.0 ms"], [2, "failed"]),
        (["Model Filename a", "Error during model loading", "Model Filename b",
          "EXECUTE takes 3.000 ms"], ["failed", 3]),
        (["Session creation time cost: 0.1 s", "Total inference time cost: 0.5 s",
          "Total inference requests: 100"], [5]),
        (["STARTING!", "Graph: [m.tflite]", "Initialized session in 9ms.", COUNT(2000), COUNT(900)],
         [0.9]),
        (["Model file a.pte is loaded.", "Iteration 1 of 9: 8.0 ms", "Iteration 2 of 9: 3.0 ms"],
         [3]),
    ],
)  # fmt: skip
def test_each_reader_keeps_the_times_beside_a_damaged_or_missing_line(lines, expected, imported):
    assert means(imported(*lines)) == expected


MACE = "model name: m\ncapability(CPU) init warmup run_avg\n"
PADDLE = "backend: arm\n======= Perf Info =======\nmin = 1.250\nmax = 90.250\n"
TFLITE = f"STARTING!\nGraph: [m]\n{COUNT(900)}\n"
ORT = "Session creation time cost: 0.1 s\n"
# What comes before a line, and the line, whose mean is 48.25 ms.
WHOLE_LINES = [
    (MACE, "time 1131.915 1.233 26.942 48.250"),
    ("mace_run.cc:1] model name: m\n", "time 1.233 26.942 48.250"),
    ("loop_count = 4\n", "net  min =  1.25  max = 90.25  avg = 48.25"),
    ("Forward type: CPU\n", "[ - ] net  max = 90.250 ms  min = 1.250 ms  avg = 48.250 ms"),
    ("PaddleLite Benchmark\n", "net  min = 1.250  max = 90.250  average = 48.250"),
    ("PaddleLite Benchmark\n", "-- net  avg = 48.2500 ms"),
    (PADDLE, "avg = 48.250"),
    (TFLITE, "count=50 first=70000 curr=50000 min=1250 max=90250 avg=48250 std=1"),
    (ORT, "Average inference time cost: 48.25 ms"),
]


@pytest.mark.parametrize(("before", "line"), WHOLE_LINES)
def test_a_line_that_is_cut_off_anywhere_gives_its_true_time_or_none(before, line, imported):
    assert means(imported(before + line)) == [48.25]
    for end, ending in itertools.product(range(1, len(line)), ("", "\n")):
        assert means(imported(before + line[:end] + ending)) in ([48.25], ["failed"]), line[:end]


@pytest.mark.parametrize(
    ("before", "line", "shortest"),
    [
        (WHOLE_LINES[2][0], WHOLE_LINES[2][1], "net  m"),
        (WHOLE_LINES[3][0], WHOLE_LINES[3][1], "[ - ] net"),
        (WHOLE_LINES[4][0], WHOLE_LINES[4][1], "net  min ="),
    ],
)
def test_a_cut_line_among_others_is_a_failed_row_of_its_model(before, line, shortest, imported):
    for end in range(len(shortest), len(line)):
        rows = imported(before + line.replace("net", "sound"), line[:end]).rows
        assert [(row.model, row.status) for row in rows] == [("sound", "ok"), ("net", "failed")]
        assert " ".join(line[:end].split()) in rows[1].reason


def test_one_programs_whole_line_is_not_anothers_damaged_one(imported):
    record = imported(*(line for _, line in WHOLE_LINES[2:5]))
    assert means(record) == [48.25] * 3


def test_a_last_number_that_nothing_shows_to_be_whole_gets_a_note(imported):
    summary = "Inference timings in us: Init: 9, First inference: 950, Inference (avg): 900"
    (alone,) = imported(summary).rows
    (confirmed,) = imported(TFLITE + COUNT(900), summary).rows
    assert alone.latency_ms.mean == confirmed.latency_ms.mean == 0.9
    assert "check that it is whole" in alone.notes[0] and not confirmed.notes


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ("loop_count = 4\na min = 1.00 max = 3.00 avg = 7.00", "mean, 7 ms, is above its greatest"),
        ("loop_count = 4\na min = 2.00 max = 3.00 avg = 1.00", "2 ms, is above its mean, 1 ms"),
        ("[ - ] a.mnn max = 1.000 ms min = 3.000 ms avg = 2.000 ms", "is above its greatest"),
        (TFLITE + COUNT(2000), "mean, 2 ms, is above its greatest time, 0.9 ms"),
        (f"{ORT}Average inference time cost: 2 ms\nMax Latency: 0.003 s\nP50 Latency: 0.009 s",
         "median, 9 ms, is above"),
    ],
)  # fmt: skip
def test_an_impossible_summary_is_no_time(log, reason, imported):
    (row,) = imported(log).rows
    assert (row.status, row.latency_ms.typical) == ("failed", None) and reason in row.reason


def llama_test(**fields):
    known = {"build_commit": "abc", "model_filename": "m.gguf", "n_prompt": 0, "n_gen": 10}
    return known | {"avg_ns": 10**9, "avg_ts": 10.0} | fields


@pytest.mark.parametrize("indent", [None, 2])
def test_llama_benchs_json_is_read_test_by_test(indent, imported):
    tests = [
        llama_test(samples_ns=[10**9] * 300),
        llama_test(n_gen="many"),
        llama_test(n_prompt=512, test="tg10@pp512"),
        llama_test(test="a new kind"),
    ]
    text = "\n".join(json.dumps(test, indent=indent) for test in tests)
    row, *failed = imported(text, json.dumps(llama_test(), indent=indent)[:-20]).rows
    assert rates(row) == {"decode 10": 10, "decode 10 after 512": 10}
    assert [each.status for each in failed] == ["failed"] * 3


def test_another_table_after_llama_benchs_is_not_its_rows(imported):
    table = ["| model | test | t/s |", "|---|---|---|", "| m | pp8 | 4.00 ± 0.1 |"]
    record = imported(*table, "| m | ab9 | 1.00 |", "| phone | price |", "|---|---|", "| a | 1 |")
    row, unknown = record.rows
    assert rates(row) == {"prefill 8": 4} and "ab9 | 1.00" in unknown.reason
    assert all("ab9" in edgegauge.render(record, form) for form in ("text", "csv", "junit"))


def test_a_log_that_is_nobodys_costs_one_row_among_others(tmp_path):
    (tmp_path / "notes.txt").write_text("Dear diary")
    (tmp_path / "run.log").write_text("loop_count = 4\na min = 1.00 max = 3.00 avg = 2.00")
    record = edgegauge.import_logs([tmp_path / "notes.txt", tmp_path / "run.log"])
    assert means(record) == ["failed", 2] and "not recognised" in record.rows[0].reason
    assert all("notes.txt" in edgegauge.render(record, form) for form in ("text", "html"))


@pytest.mark.parametrize(
    "folders",
    [["executenetwork"], ["onert_run"], ["benchmark_bin"], ["mace_run"],
     ["tflm-generic-benchmark", "mnn-benchmark", "benchmark_model"]],
)  # fmt: skip
def test_two_runs_in_one_log_give_the_times_of_each_alone(folders, test_data):
    def times(text):
        try:
            rows = [row for row in _rows(plain_text(text), "log", None) if row.status == "ok"]
        except edgegauge.InputError:
            rows = []
        return Counter((row.model, row.applied.backend, row.latency_ms.mean) for row in rows)

    paths = sorted(
        path for each in folders for path in (test_data / "transcripts" / each).iterdir()
    )
    logs = {
        path.name: path.read_text(errors="replace") + "\n"
        for path in paths
        if path.stat().st_size < 20_000 and "help" not in path.name
    }
    alone = {name: times(text) for name, text in logs.items()}
    timed = [name for name in logs if alone[name]]
    for name, other in itertools.product(logs, (timed[0], timed[-1])):
        for first, second in ((name, other), (other, name)):
            assert times(logs[first] + logs[second]) == alone[first] + alone[second], (
                first,
                second,
            )
