"""A captured program behaves as it does alone, and its user learns what was recorded."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import COMMAND

import edgegauge
from edgegauge import limits


def test_streams_exit_code_and_environment_are_the_programs_own(programs, double, monkeypatch):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text(
        "import sys\nif sys.argv[0] == 'app.py': print('own hook')"
    )
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("own"))
    command = programs.write(
        """
        import sys
        print(sorted({"numpy", "onnxruntime", "openvino", "edgegauge"} & set(sys.modules)))
        """,
        double,
        """
        print(sys.path, sys.argv, sys.modules["sitecustomize"].__file__, type(ort.__loader__))
        print(os.environ.get("OPENBLAS_NUM_THREADS"), call(float(input())))
        session.run(None, {})
        """,
    )
    command += ["--output", "-h"]
    alone = programs.run(command, input="21")
    finished = programs.run(programs.capturing(command), input="21")
    assert alone.stdout.startswith("own hook\n[]\n") and alone.stdout.endswith("None [42.0]\n")
    assert (finished.returncode, finished.stdout) == (1, alone.stdout)
    assert finished.stderr.startswith(alone.stderr)
    summary = finished.stderr.removeprefix(alone.stderr).splitlines()
    assert summary.pop(1).startswith("captured 1 call of 1 model in out (")
    assert summary == [
        "warning: the program failed with exit code 1. What was recorded until then is kept.",
        "  double  1 call",
        "The folder holds your data: the inputs of every call. Share it only as you would those.",
        "Next: edgegauge run out",
    ]
    captured = programs.read()
    assert captured.header.pop("run_ns") > captured.calls[0]["ns"]
    assert captured.header.pop("created").endswith("+00:00")
    assert captured.header == {
        "format": 1,
        "edgegauge": edgegauge.__version__,
        "command": command,
        "max_bytes": limits.CAPTURE_BYTES,
        "ending": "failed",
        "exit_status": 1,
    }
    assert sorted(os.listdir("out")) == ["calls", "capture.json", "models"]
    assert stat.S_IMODE(os.stat("out").st_mode) == 0o700


def test_a_killed_program_keeps_its_calls_and_its_signal(programs, double):
    captured = programs.capture(double, "call(1), call(2), os.kill(os.getpid(), 9)", status=-9)
    assert captured.values() == [[1], [2]]
    assert (captured.header["ending"], captured.header["exit_status"]) == ("failed", -9)
    assert "the program was ended by SIGKILL" in captured.finished.stderr


@pytest.mark.parametrize(("send", "number"), [(os.killpg, "SIGINT"), (os.kill, "SIGTERM")])
def test_an_interruption_reaches_the_program_once(programs, double, send, number):
    command = programs.write(
        double,
        f"""
        import signal, time
        signal.signal(signal.{number}, signal.default_int_handler)
        try:
            print(call(1), flush=True)
            time.sleep(100)
        except KeyboardInterrupt:
            time.sleep(0.6)
            call(2)
            sys.exit(7)
        """,
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(
        programs.capturing(command),
        start_new_session=True,
        # Tests that a shell started in the background ignore Ctrl-C, and so would their children.
        preexec_fn=lambda: signal.signal(signal.Signals[number], signal.SIG_DFL),
        **pipes,
    )
    assert process.stdout.readline() == "[2.0]\n"
    assert programs.read().header["ending"] is None
    send(process.pid, signal.Signals[number])
    _, stderr = process.communicate(timeout=60)
    captured = programs.read()
    assert (process.returncode, captured.values()) == (7, [[1], [2]])
    assert captured.header["ending"] == "interrupted"
    assert stderr.startswith("warning: the program was interrupted. What was recorded")


def test_threads_and_child_processes(programs, double):
    captured = programs.capture(
        double,
        """
        import multiprocessing, subprocess
        from concurrent.futures import ThreadPoolExecutor
        if __name__ == "__main__":
            call(0)
            for value, method in ((1, "fork"), (2, "spawn")):
                child = multiprocessing.get_context(method).Process(target=call, args=[value])
                child.start(), child.join()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(call, range(3, 200)))
        """,
    )
    assert captured.values()[:3] == [[0], [1], [2]]
    assert sorted(captured.values()) == [[n] for n in range(200)]
    assert (len(captured.sessions), captured.models) == (3, ["double/double.onnx"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["true"], "true started no Python that loaded the recorder"),
        ([sys.executable, "-uI", "-c", ""], "option -I keeps the recorder from loading"),
        ([sys.executable, "-c", "", "-I"], "did not import ONNX Runtime"),
        ([sys.executable, "-c", "import onnxruntime"], "called no model from Python"),
    ],
)
def test_a_program_without_calls_is_told_why(programs, command, cause):
    finished = programs.run(programs.capturing(command))
    assert (finished.returncode, finished.stdout) == (0, "")
    assert finished.stderr.startswith("warning: nothing was recorded in out: ")
    assert cause in finished.stderr and "Next:" not in finished.stderr
    # The same command can be tried again.
    assert programs.run(programs.capturing(command)).stderr == finished.stderr


def test_usage_errors_change_nothing(programs):
    def refused(output, *command):
        finished = programs.run([*COMMAND, "capture", "--output", output, *command])
        assert finished.returncode == 2
        assert os.listdir() == ["double.onnx"]
        return finished.stderr

    assert "./missing cannot be started" in refused("new/out", "./missing", "--flag")
    assert ". is not empty" in refused(".", "touch", "ran")
    assert "double.onnx is not a folder" in refused("double.onnx", "touch", "ran")
    assert "write a size" in refused("out", "--max-size", "much", "touch", "ran")


def test_a_block_records_only_itself_and_its_children(programs, double):
    captured = programs.alone(
        double,
        """
        import subprocess, edgegauge
        if sys.argv[1:]:
            print(call(3), flush=True)
            input()
            call(4)
            sys.exit()

        def state():
            return dict(vars(ort.InferenceSession)), dict(os.environ), list(sys.meta_path)

        binding, capture = session.io_binding(), edgegauge.capture
        binding.bind_cpu_input("x", np.float32([2]))
        binding.bind_output("y")
        before = state()
        call(0)
        with capture("out", max_size="1M"):
            call(1)
            session.run_with_iobinding(binding)
            child = subprocess.Popen([sys.executable, "app.py", "child"], stdin=-1, stdout=-1)
            child.stdout.readline()
            held = session.run
            try:
                capture("inner").__enter__()
            except edgegauge.InputError as error:
                print(error)
        held(None, {"x": [5]})
        child.communicate(b"\\n")
        assert state() == before and child.returncode == 0
        try:
            with capture("second"):
                call(6)
                raise KeyError
        except KeyError:
            pass
        """,
    )
    assert captured.values() == [[1], [2], [3]]
    header = [captured.header[key] for key in ("command", "max_bytes", "ending", "exit_status")]
    assert header == [None, 2**20, "finished", None]
    assert "already being recorded" in captured.finished.stdout
    assert "captured 3 calls of 1 model in out" in captured.finished.stderr
    second = programs.read(folder="second")
    assert (second.values(), second.header["ending"]) == ([[6]], "failed")
