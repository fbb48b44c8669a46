"""The benchmark that turns the check's rules off must keep up with their source."""

import subprocess
import sys

from support import ROOT

TEST = "tests/check/test_models.py::test_the_same_class_does_not_excuse_another_output"


def test_a_recorded_verdict_changes_without_the_rule_that_gave_it(tmp_path):
    def run(script, *arguments):
        command = [sys.executable, ROOT / "benchmarks" / script, tmp_path, *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    recorded = run("check_recording.py", "tests", TEST, "--basetemp", tmp_path / "pytest")
    assert "1 passed" in recorded.stdout, recorded
    replayed = run("rule_ablation.py")
    assert "| A task vouches only for its own outputs | 0 | 0 | 0 | 1 |" in replayed.stdout, (
        replayed
    )
    assert "| Padding is not judged | 0 | 0 | 0 | 0 |" in replayed.stdout
    assert "wrong -> inexact" in replayed.stderr
