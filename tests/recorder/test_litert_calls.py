"""What is recorded of LiteRT's calls."""

import sys
from pathlib import Path

from models import chain_tflite, classifier_tflite, two_signatures_tflite

START = """
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
"""


def test_inputs_are_taken_just_before_invoke(programs):
    chain_tflite(Path("chain.tflite"), "ADD", "NEG", "ADD", shape=(2,))
    two_signatures_tflite(Path("two.tflite"))
    captured = programs.capture(
        START,
        """
        interpreter = Interpreter("chain.tflite", num_threads=2)
        try:
            interpreter.invoke()
        except RuntimeError:
            pass
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.float32([1, 2]))
        interpreter.invoke()
        view = interpreter.tensor(0)
        view()[:] = 3
        interpreter.invoke()
        interpreter.resize_tensor_input(0, [3])
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.float32([4, 5, 6]))
        interpreter.invoke()
        print(interpreter.get_tensor(3))

        two = Interpreter(
            model_content=open("two.tflite", "rb").read(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        for key, value in (("double", 7), ("negate", 8), ("double", 9)):
            print(two.get_signature_runner(key)(x=np.float32([value]))["y"])
        """,
    )
    assert captured.finished.stdout == "[-16. -20. -24.]\n[14.]\n[-8.]\n[18.]\n"
    assert captured.values() == [[1, 2], [3, 3], [4, 5, 6], [7], [8], [9]]
    assert [
        (s["model"], s["backend"], s["threads"], s["signature"]) for s in captured.sessions
    ] == [
        ("chain/chain.tflite", "xnnpack", 2, None),
        ("model/model.tflite", "builtin", None, "double"),
        ("model/model.tflite", "builtin", None, "negate"),
    ]
    assert not captured.skipped and "warning" not in captured.finished.stderr


def test_an_interpreter_from_before_the_block(programs):
    classifier_tflite(Path("weights.tflite"))
    chain_tflite(Path("no_weights.tflite"), "ADD", shape=(2,))
    two_signatures_tflite(Path("two.tflite"))
    captured = programs.alone(
        START,
        """
        import edgegauge
        with_weights = Interpreter("weights.tflite")
        without = Interpreter("no_weights.tflite")
        runner = Interpreter(model_content=open("two.tflite", "rb").read()).get_signature_runner
        negate = runner("negate")
        for each in (with_weights, without):
            each.allocate_tensors()
        with edgegauge.capture("out"):
            with_weights.set_tensor(0, np.ones((1, 24, 24, 3), "f"))
            with_weights.invoke()
            without.invoke()
            negate(x=np.float32([5]))
        """,
    )
    found = ["weights/weights.tflite"] if sys.platform == "linux" else []
    assert [call["session"]["model"] for call in captured.calls] == [*found, "model/model.tflite"]
    assert captured.calls[-1]["values"] == {"x": [5]}
    assert {session["backend"] for session in captured.sessions} == {None}
    assert set(captured.reasons) == {
        "the interpreter was made before the capture began; make it inside the capture"
    }
