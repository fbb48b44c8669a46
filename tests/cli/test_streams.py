"""Redirections as a CI script writes them."""

import shlex
import subprocess

import pytest
from support import COMMAND


@pytest.fixture
def shell(net, tmp_path):
    def run(rest):
        command = shlex.join([*COMMAND, "run", str(net), "-r", "litert", "--runs", "1"])
        script = f"set -o pipefail; {command} --csv rows.csv {rest}"
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
        assert "litert" in (tmp_path / "rows.csv").read_text()
        return done

    return run


@pytest.mark.parametrize(
    "rest", ["/dev/stdout >> ci.log", "/dev/stderr 2>> ci.log", "/dev/fd/3 3>> ci.log"]
)
def test_a_log_is_appended_to(rest, shell, tmp_path):
    (tmp_path / "ci.log").write_text("earlier\n")
    assert shell(f"--markdown {rest}").returncode == 0
    log = (tmp_path / "ci.log").read_text()
    assert log.startswith("earlier\n") and "| litert" in log


@pytest.mark.parametrize("rest", ["> /dev/full", ">&-", "--json - > /dev/full"])
def test_a_lost_table_is_an_error_that_loses_no_file(rest, shell):
    done = shell(rest)
    assert done.returncode == 2 and "standard output could not be written" in done.stderr


@pytest.mark.parametrize("rest", ["2>&1 | head -1", "2> /dev/full", "2>&-"])
def test_nobody_need_read_to_the_end(rest, shell):
    assert shell(rest).returncode == 0
