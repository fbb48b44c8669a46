"""The size of a capture, and a recorder that cannot write."""

from pathlib import Path

from models import write_onnx


def test_a_large_input_that_stays_the_same_is_written_once(programs, double):
    captured = programs.capture(
        double,
        """
        x = np.zeros(16384, "f")
        for last in (1, 1, 1, 2):
            x[-1] = last
            session.run(None, {"x": x})
        """,
    )
    assert [call["inputs"][0][3] for call in captured.calls] == [0, 0, 0, 65536]
    assert [values[-1] for values in captured.values()] == [1, 1, 1, 2]


def test_past_the_limit_only_first_calls_keep_values_in_any_process(programs, double):
    write_onnx(Path("late.onnx"), "(float[N] x) => (float[N] y) { y = Neg(x) }")
    captured = programs.capture(
        double,
        """
        for n in range(10):
            call(*[n] * 50)
        if not os.fork():
            call(*[10] * 50)
            os._exit(0)
        os.wait()
        late = ort.InferenceSession("late.onnx")
        for n in range(11, 16):
            late.run(None, {"x": [n] * 50})
        """,
        flags=["--max-size", "1K"],
    )
    assert [values[0] for values in captured.values() if values] == [0, 1, 2, 3, 4, 11, 12, 13]
    assert len(captured.calls) == 16
    assert captured.calls[-1]["inputs"] == [["x", "float32", [50], None, 200]]
    message = "reached the limit of 1 KiB, so only shapes and times were kept for 8 calls"
    assert message in captured.finished.stderr


def test_a_failed_write_does_not_reach_the_program(programs, double):
    captured = programs.capture(
        double,
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        call(1), call(*range(1000)), call(2)
        os.closerange(3, 100)
        print(sum(call(3)[0] for _ in range(50)))
        """,
    )
    assert captured.finished.stdout == "300.0\n"
    assert captured.values()[:3] == [[1], [2], [3]]
    assert captured.reasons[0] == "the recorder failed (file too large)"
    assert "calls may be missing: the recorder failed (file too large)" in captured.finished.stderr
