"""Runs a command under strace in a network namespace, so that a failure sends nothing."""

import os
import re
import subprocess

import pytest
from support import need_program

# Any of these would switch a runtime's telemetry off for the wrong reason.
OPT_OUTS = re.compile("^CI$|TELEMETRY|GITHUB_ACTIONS|TF_BUILD|JENKINS|DO_NOT_TRACK")


def traced(command, home, cache=None):
    """What it printed, its attempts to reach a network, and the programs that it started."""
    isolate = [need_program("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("this user may not create a network namespace")
    environment = {key: value for key, value in os.environ.items() if not OPT_OUTS.search(key)}
    environment |= {"HOME": str(home / "home"), "EDGEGAUGE_CACHE_DIR": str(cache or home / "cache")}
    (home / "home").mkdir(exist_ok=True)
    trace = [
        need_program("strace"),
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-s",
        "300",
        "-o",
        home / "trace",
    ]
    calls = ["-e", "trace=connect,sendto,sendmsg,sendmmsg,execve", "-e", "signal=none"]
    output = subprocess.run(
        [*isolate, *trace, *calls, *command], env=environment, stdout=subprocess.PIPE, timeout=900
    ).stdout
    lines = (home / "trace").read_text().splitlines()
    return output, [x for x in lines if "AF_INET" in x], [x for x in lines if "execve(" in x]
