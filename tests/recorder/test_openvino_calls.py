"""What is recorded of OpenVINO's calls and models."""

import importlib.util
from pathlib import Path

import pytest
from models import write_onnx

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("openvino"), reason="needs `pip install openvino`"
)
START = """
    import sys
    sys.modules["openvino.tools.ovc"] = None
    import numpy as np, openvino as ov
    core = ov.Core()
    config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
"""


def test_every_way_to_give_inputs(programs):
    write_onnx("sub.onnx", "(float[N] x, float[N] b) => (float[N] y) { y = Sub(x, b) }")
    captured = programs.capture(
        START,
        """
        import threading
        compiled = core.compile_model("sub.onnx", "CPU", config)
        one = np.float32([1])
        print(compiled({"b": one, "x": one * 2})[0])
        compiled([one * 3, one])
        compiled({compiled.input(1): one, 0: np.float64([4])})
        compiled.infer_new_request((one * 5, one))
        request = compiled.create_infer_request()
        request.infer({"x": one * 6, "b": one})
        request.set_tensor("x", ov.Tensor(one * 7))
        request.infer()
        try:
            request.infer({"x": ov.Tensor(np.float32([[1]]))})
        except RuntimeError:
            pass
        request.start_async([one * 8, one])
        request.wait()
        request.wait()
        request.start_async([one * 9, one])
        assert request.wait_for(60_000)

        done = threading.Event()
        request.set_callback(lambda _: done.set(), None)
        request.start_async([one, one])
        done.wait()
        queue = ov.AsyncInferQueue(compiled, 2)
        queue.start_async([one, one])
        queue.wait_all()
        next(iter(queue)).infer([one * 10, one])
        """,
    )
    assert captured.finished.stdout == "[1.]\n"
    assert captured.values() == [[n] for n in range(2, 11)]
    assert captured.values("b") == [[1]] * 9
    assert {tuple(call["values"]) for call in captured.calls} == {("x", "b")}
    (session,) = captured.sessions
    described = [session[key] for key in ("model", "backend", "threads", "options", "open_shapes")]
    assert described == ["sub/sub.onnx", "cpu", 1, {}, True]
    in_queue, not_awaited = sorted(captured.reasons)
    assert "AsyncInferQueue" in in_queue and "did not wait" in not_awaited
    assert "recorder failed" not in captured.finished.stderr


def test_a_changed_model_is_saved_as_it_was_compiled(programs):
    captured = programs.capture(
        START,
        """
        x = np.float32([1, 2])
        core.compile_model(core.read_model("double.onnx"), "CPU", config)(x)
        ov.compile_model(core.read_model(open("double.onnx", "rb").read()))(x)
        model = core.read_model("double.onnx")
        model.reshape([2])
        core.compile_model(model, "CPU", config)(x)
        steps = ov.preprocess.PrePostProcessor(model := core.read_model("double.onnx"))
        steps.input().preprocess().scale(3.0001)
        steps.build()
        print(core.compile_model(model, "CPU", config)(x)[0].tolist())
        saved = core.compile_model("out/models/double-3/double.xml", "CPU", config)
        print(saved(x)[0].tolist())
        core.import_model(saved.export_model(), "CPU")(x)
        """,
    )
    assert [(s["model"], s["open_shapes"]) for s in captured.sessions] == [
        *[("double/double.onnx", True)] * 2,
        ("double-2/double.xml", False),
        *[("double-3/double.xml", True)] * 2,
    ]
    assert Path("out/models/double-3/double.bin").is_file()
    own, saved = captured.finished.stdout.splitlines()
    assert own == saved != "[2.0, 4.0]"
    assert captured.values() == [[1, 2]] * 5
    assert captured.reasons == [
        "the model was imported in compiled form; compile it from its file instead"
    ]


def test_a_model_from_before_the_block_says_what_to_do(programs):
    captured = programs.alone(
        START,
        """
        import edgegauge
        model = core.read_model("double.onnx")
        compiled = core.compile_model(model, "CPU")
        classes = (ov.Core, ov.CompiledModel, ov.InferRequest.__base__, ov.AsyncInferQueue)
        before = [dict(vars(each)) for each in classes]
        with edgegauge.capture("out"):
            compiled(np.float32([1]))
            core.compile_model(model, "CPU")(np.float32([2]))
        assert before == [dict(vars(each)) for each in classes]
        """,
    )
    assert captured.values() == [[2]]
    assert captured.models == ["model/model.bin", "model/model.xml"]
    assert captured.reasons == [
        "the model was compiled before the capture began; compile it inside the capture"
    ]
