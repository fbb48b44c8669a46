"""Logs as people paste them: several runs, any margin, and backends that did not run."""

import pytest

import edgegauge

FULLY = "and the model graph will be completely executed by the delegate."
XNNPACK = "INFO: Created TensorFlow Lite XNNPACK delegate for CPU."
GPU = ["Use gpu: [1]", "GPU delegate created.", f"Explicitly applied GPU delegate, {FULLY}"]


def figures(ms):
    us = round(1000 * ms)
    return [
        f"count=9 first={3 * us} curr={us} min={us} max={3 * us} avg={2 * us} std=1",
        f"count=50 first={us} curr={us} min={us} max={us} avg={us} std=1",
        f"Inference timings in us: Init: 9000, First inference: {3 * us}, Inference (avg): {us}",
    ]


def run(ms, *said, threads=1):
    asked = [line for line in said if line.startswith(("Use ", "External "))]
    return [
        "Log parameter values verbosely: [0]",
        f"Num threads: [{threads}]",
        "Graph: [/data/local/tmp/m.tflite]",
        *asked,
        "Loaded model /data/local/tmp/m.tflite",
        *(line for line in said if line not in asked),
        "Initialized session in 9ms.",
        *figures(ms),
    ]


@pytest.fixture
def rows(tmp_path):
    def read(lines):
        (tmp_path / "log").write_text("\n".join(lines))
        return edgegauge.import_logs(tmp_path / "log").rows

    return read


def short(found):
    return [(row.status, row.applied.backend, row.latency_ms.mean) for row in found]


@pytest.mark.parametrize(
    "margin",
    ["", "    ", "\t", "> ", "> >     ", "&gt; ", "\u00a0\u00a0", "2026-03-02T09:10:11.1234567Z ",
     "  03-02 09:10:11.120  4101  4101 I tflite  : ", "> I/tflite  ( 4101): "],
)  # fmt: skip
def test_runs_keep_their_own_backend_behind_any_margin(margin, rows):
    broken = run(0.07, XNNPACK, "ERROR: Node number 7 (GATHER) failed to invoke.")
    lines = [*run(2.4, *GPU), *run(30, XNNPACK, threads=2), *broken, *run(50, "Use xnnpack: [0]")]
    found = rows(["```", *(margin + line for line in lines), "```"])
    assert short(found) == [
        ("ok", "gpu", 2.4),
        ("ok", "xnnpack", 30),
        ("failed", None, None),
        ("ok", "builtin", 50),
    ]
    assert [row.asked.threads for row in found] == [1, 2, 1, 1]


def test_logcat_keeps_processes_apart(rows):
    def logged(pid, lines, level="I"):
        return [f"03-02 09:10:11.120  {pid}  {pid} {level} tflite  : {line}" for line in lines]

    first, second = logged(11, run(2.4, *GPU)), logged(22, run(30, XNNPACK, "x", "y"))
    camera = logged(33, ["Benchmark: Failed to load model x", "Fatal signal 11 (SIGSEGV)"], "E")
    mixed = [line for pair in zip(first, second, strict=True) for line in pair]
    assert short(rows([*mixed[:9], *camera, *mixed[9:]])) == [
        ("ok", "gpu", 2.4),
        ("ok", "xnnpack", 30),
    ]


def test_a_crash_voids_its_own_run_and_no_other(rows):
    cut = run(2.4, *GPU)[:-2]
    found = rows([*run(9, XNNPACK), *cut, "Segmentation fault", *run(30, XNNPACK)])
    assert short(found) == [("ok", "xnnpack", 9), ("failed", None, None), ("ok", "xnnpack", 30)]


def test_figures_that_belong_to_no_heading_are_an_error(rows):
    whole, stray = rows([*run(2.4, *GPU), "and without it:", *figures(30)])
    assert short([whole]) == [("ok", "gpu", 2.4)]
    assert stray.status == "failed" and "no settings of their own" in stray.reason
    (spliced,) = rows([*run(2.4, *GPU)[:-1], figures(30)[-1]])
    assert spliced.status == "failed" and "different runs" in spliced.reason


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        (["Use gpu: [1]", "First 0 operations will run on the GPU, and the remaining 58 on "
          "the CPU.", "Applied GPU delegate."], "fallback"),
        (["Use gpu: [1]", "No operations will run on the GPU, and all 58 operations will run on "
          "the CPU.", XNNPACK], "fallback"),
        (["Use Hexagon: [1]", "TfLiteHexagonDelegate delegate: 0 nodes delegated out of 31 nodes",
          "Applied Hexagon delegate."], "fallback"),
        (["Use CoreML: [1]", XNNPACK], "fallback"),
        (["NNAPI delegate created.", XNNPACK], "fallback"),
        (["Use gpu: [1]", "5 operations will run on the GPU, and the remaining 3 operations will "
          "run on the CPU.", GPU[2]], ("gpu", 5, 8)),
        (["Use CoreML: [1]", "CoreML delegate: 61 nodes delegated out of 64 nodes",
          XNNPACK], ("coreml", 61, 64)),
        (["External delegate path: [/l.so]", "EXTERNAL delegate created.",
          "Replacing 4 out of 6 node(s) with delegate (Vx Delegate) node", XNNPACK],
         ("external", 4, 6)),
        ([f"Explicitly applied ACME delegate, {FULLY}", XNNPACK], ("acme", None, None)),
        (["TfLiteFlexDelegate delegate: 2 nodes delegated out of 50 nodes", XNNPACK],
         ("xnnpack", None, None)),
        ([], (None, None, None)),
    ],
)  # fmt: skip
def test_only_a_delegates_own_lines_name_the_backend(said, expected, rows):
    (row,) = rows(run(5, *said))
    ran = (row.applied.backend, row.applied.delegated_nodes, row.applied.total_nodes)
    assert (ran if row.status == "ok" else row.status) == expected


def test_a_missing_opencl_library_is_harmless_and_the_api_is_named(rows):
    notice = "INFO: Failed to load OpenCL library with dlopen: not found. Trying ICD loader."
    (row,) = rows(run(5, notice, "INFO: Initialized OpenGL-based API.", *GPU))
    assert (row.status, row.applied.backend, row.applied.device) == ("ok", "gpu", "OpenGL")


def test_a_delegates_banner_is_no_second_program(rows):
    said = [
        "Info: ArmNN v28.0.0",
        "Error: one layer is not supported",
        "EXTERNAL delegate created.",
    ]
    found = rows(run(7.1, *said, f"Explicitly applied EXTERNAL delegate, {FULLY}"))
    assert short(found) == [("ok", "external", 7.1)]


def test_benchncnn_goes_on_after_a_warning(rows):
    lines = ["syscall error -1", "loop_count = 4", "gpu_device = -1", "syscall error -1"]
    lines += ["a min = 1.00 max = 3.00 avg = 2.00", "fopen b.param failed"]
    lines += ["b min = 1.00 max = 1.00 avg = 1.00"]
    assert short(rows(lines)) == [("ok", "cpu", 2), ("failed", None, None)]


@pytest.mark.parametrize(
    ("heading", "said", "expected"),
    [
        ("OpenCL", [], ("fallback", None)),
        ("OpenCL", ["[-INFO-]: precision!=2, use fp32 inference."], ("ok", "opencl")),
        ("**Vulkan**", [], ("ok", None)),
        ("Metal", ["Don't support type [While], head/loop"], ("ok", "metal")),
        ("CPU", ["Don't support type [While]"], ("failed", None)),
    ],
)
def test_mnns_heading_alone_proves_no_gpu(heading, said, expected, rows):
    times = "[ - ] m.mnn   max =  5.000 ms  min =  3.000 ms  avg =  4.000 ms"
    (row,) = rows([f"Forward type: {heading} thread=4 precision=1", *said, times])
    assert (row.status, row.applied.backend) == expected
    assert heading != "Metal" or "head/loop" in row.notes[0]


def test_ort_perf_test(rows):
    def said(ms):
        return [
            "Session creation time cost: 0.0712 s",
            "Total inference requests: 100",
            f"Average inference time cost: {ms} ms",
            "P50 Latency: 0.009 s",
        ]

    command = "$ ./onnxruntime_perf_test -e nnapi -x 2 -I net.onnx"
    placed = " Node(s) placed on [{}ExecutionProvider]. Number of nodes: {}".format
    proof = [placed("Nnapi", 1), placed("CPU", 3)]
    found = rows([*said(9.25), command, *said(4), *said(5), command, *proof, *said(6)])
    assert short(found) == [
        ("ok", None, 9.25),
        ("ok", None, 4),
        ("ok", None, 5),
        ("ok", "nnapi", 6),
    ]
    assert [row.asked.backend for row in found] == [None, "nnapi", None, "nnapi"]
    first = found[0]
    assert (first.load_ms, first.latency_ms.count, first.latency_ms.median) == (71.2, 100, 9)


def test_openvino_benchmark_app(rows):
    def said(devices, unit):
        lines = [f"Execution Devices:{devices}", "Count:  4100 iterations", "Latency:"]
        lines += [f"   Median:   3.55 {unit}", f"   Average:  3.62 {unit}"]
        return ["[Step 11/11] Dumping statistics report", *(f"[ INFO ] {line}" for line in lines)]

    many = (
        "[Step 10/11] Measuring performance (Start inference asynchronously, 4 inference requests"
    )
    found = rows([*said("['CPU']", "us"), many, *said(" [ GPU.0 ]", "ms")])
    assert short(found) == [("ok", "cpu", pytest.approx(0.00362, abs=1e-5)), ("ok", "gpu", 3.62)]
    assert "4 calls ran at once" in found[1].notes[0] and found[1].latency_ms.median == 3.55


def test_executor_runner_from_logcat(rows):
    def run(*lines):
        return [f"03-04 10:00:00.000  77  77 I ExecuTorch: {line}" for line in lines]

    loaded = "Model file /data/local/tmp/a.pte is loaded."
    total = "Model executed successfully 3 time(s) in 18.000000 ms."
    each = [f"Iteration {n + 1} of 3: {ms} ms" for n, ms in enumerate((10.0, 3.5, 4.5))]
    old, cut, new = rows(run(loaded, total, loaded, loaded, *each, total))
    assert (old.model, old.latency_ms.mean, old.applied.backend) == ("a.pte", 6, None)
    assert cut.status == "failed" and (new.latency_ms.mean, new.first_ms) == (4, 10)
