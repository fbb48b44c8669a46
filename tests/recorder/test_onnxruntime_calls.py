"""What is recorded of ONNX Runtime's calls and models."""

from pathlib import Path

import numpy as np
import onnx
from models import classifier_onnx, write_onnx

from edgegauge.recorder.onnx_weights import external_files


def test_every_way_to_run_keeps_the_values_at_the_call(programs, double):
    captured = programs.capture(
        double,
        """
        import threading
        x = np.float32([1, 2])
        session.run(None, {"x": x})
        x += 2
        session.run(output_names=["y"], input_feed={"x": x})
        session.run(None, {"x": [5, 6, 7]})
        session.run(None, {"x": np.arange(6, dtype="f")[::2]})
        value = ort.OrtValue.ortvalue_from_numpy(np.float32([8]))
        session.run(None, {"x": value})
        session.run_with_ort_values(None, {"x": value})
        try:
            session.run(None, {"x": np.int8([1])})
        except Exception:
            pass

        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y")
        x[:] = 9
        session.run_with_iobinding(binding)
        binding.bind_input("x", "cpu", 0, np.float32, [2], x.ctypes.data)
        binding.bind_output("y", "cpu", 0, np.float32, [2], x.ctypes.data)
        session.run_with_iobinding(binding)
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y")
        session.run_with_iobinding(binding)

        class Own(ort.InferenceSession):
            __hash__ = None
            def run(self, x):
                return super().run(None, {"x": x})
        Own("double.onnx").run([])

        settings, done = ort.SessionOptions(), threading.Event()
        settings.intra_op_num_threads = 2
        other = ort.InferenceSession("double.onnx", settings)
        other.run_async(None, {"x": x}, lambda y, *_: (print(y[0]), done.set()), None)
        done.wait()
        """,
    )
    assert captured.values() == [
        *([1, 2], [3, 4], [5, 6, 7], [0, 2, 4], [8], [8]),
        *([9, 9], [9, 9], [18, 18], [8], [], [36, 36]),
    ]
    assert {call["inputs"][0][1] for call in captured.calls} == {"float32"}
    assert (captured.skipped, captured.finished.stdout) == ([], "[72. 72.]\n")
    assert captured.models == ["double/double.onnx"]


def test_types_settings_and_what_is_no_tensor(programs):
    write_onnx(
        "mixed.onnx",
        """(string[N] text, int64 rate, bool[1] flag) => (string[N] a, int64 b, bool[1] c) {
            a = Identity(text) b = Identity(rate) c = Not(flag) }""",
    )
    write_onnx("list.onnx", "(seq(float[1]) x) => (int64 n) { n = SequenceLength(x) }")
    captured = programs.capture("""
        import numpy as np, onnxruntime as ort
        settings = ort.SessionOptions()
        settings.intra_op_num_threads, settings.enable_cpu_mem_arena = 1, False
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        session = ort.InferenceSession("mixed.onnx", settings)
        session.run(None, {"flag": [True], "rate": np.array(16000), "text": ["żółw", ""]})
        ort.InferenceSession("list.onnx").run(None, {"x": [np.float32([1])]})
        print(ort.__version__)
    """)
    (call,) = captured.calls
    assert call["inputs"] == [
        ["text", "string", [2], 0, 15],
        ["rate", "int64", [], 15, 8],
        ["flag", "bool", [1], 23, 1],
    ]
    assert call["values"] == {"text": ["żółw", ""], "rate": 16000, "flag": [True]}
    assert call["session"].pop("load_ns") > 0
    assert call["session"] == {
        "kind": "session",
        "id": 0,
        "model": "mixed/mixed.onnx",
        "runtime": "onnxruntime",
        "version": captured.finished.stdout.strip(),
        "backend": "cpu",
        "threads": 1,
        "options": {"optimize": "basic", "arena": "off"},
        "signature": None,
        "open_shapes": False,
    }
    assert captured.reasons == ['input "x" is a sequence, not a tensor']
    assert captured.skipped[0]["model"] == "list/list.onnx"
    assert '1 call could not be recorded: input "x" is a sequence' in captured.finished.stderr


def test_each_distinct_model_is_copied_once(programs):
    negate = write_onnx(Path("negate"), "(float[N] x) => (float[N] y) { y = Neg(x) }").read_bytes()
    write_onnx(Path("abs"), "(float[N] x) => (float[N] y) { y = Abs(x) }")
    Path("far").mkdir()
    external = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    classifier_onnx(Path("far/my net.onnx"), **external)
    weights = Path("far/weights.data").read_bytes()
    captured = programs.capture("""
        import os, pathlib, shutil
        import numpy as np, onnxruntime as ort
        sessions = [ort.InferenceSession(pathlib.Path("double.onnx"))]
        sessions.append(ort.InferenceSession(open("double.onnx", "rb").read()))
        shutil.copy("negate", "double.onnx")
        sessions.append(ort.InferenceSession("double.onnx"))
        sessions.append(ort.InferenceSession(open("abs", "rb").read()))
        settings = ort.SessionOptions()
        settings.optimized_model_filepath = "small.ort"
        ort.InferenceSession("abs", settings)
        sessions.append(ort.InferenceSession("small.ort"))
        classifier = ort.InferenceSession("far/my net.onnx")
        os.remove("double.onnx"), shutil.rmtree("far")
        for session in sessions:
            session.run(None, {"x": [1]})
        classifier.run(None, {"picture": np.zeros((1, 3, 24, 24), "f")})
    """)
    assert [call["session"]["model"] for call in captured.calls] == [
        *("double/double.onnx", "double/double.onnx", "double-2/double.onnx"),
        *("model/model.onnx", "small/small.ort", "my_net/my_net.onnx"),
    ]
    assert Path("out/models/double-2/double.onnx").read_bytes() == negate
    assert Path("out/models/my_net/weights.data").read_bytes() == weights


def test_external_weights_are_found_in_subgraphs_and_attributes():
    def tensor(location):
        result = onnx.numpy_helper.from_array(np.ones(4, "f"), location)
        onnx.external_data_helper.set_external_data(result, location, offset=0)
        return result

    make = onnx.helper
    constant = make.make_node("Constant", [], ["c"], value=tensor("sub/constant.bin"))
    branch = make.make_graph([constant], "branch", [], [], [tensor("branch.bin")])
    nodes = [make.make_node("If", ["location"], ["y"], then_branch=branch, alpha=0.5)]
    model = make.make_model(make.make_graph(nodes, "main", [], [], [tensor("main.bin")]))
    assert external_files(model.SerializeToString()) == [
        "branch.bin",
        "main.bin",
        "sub/constant.bin",
    ]
