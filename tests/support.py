"""Running the product as a user does, and skipping where the machine lacks something."""

import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from msgspec.structs import replace

import edgegauge
from edgegauge.engine.saving import read_record
from edgegauge.engine.session import open_session
from edgegauge.envs import browser_packages
from edgegauge.envs.platforms import host_platform
from edgegauge.envs.tools import TOOLS
from edgegauge.envs.versions import VersionList
from edgegauge.record import schema
from edgegauge.runtimes.registry import known_runtimes
from edgegauge.targets.browser.launch import PROGRAMS as BROWSERS
from edgegauge.targets.local import LocalTarget

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
DEVELOPMENT_LIST = VersionList(ROOT / "versions" / "development.txt")
# Of a phone, a desktop, and A4 within its margins.
SCREENS = [(390, "screen"), (1280, "screen"), (718, "print")]
COMMAND = [sys.executable, "-m", "edgegauge"]


def reloaded(record, **changes):
    """The record with these fields changed, as it comes back from a file."""
    return read_record(edgegauge.to_json(replace(record, **changes)), "a record")


def repeat_of(record):
    """The words of the last command on its page."""
    return shlex.split(
        BeautifulSoup(edgegauge.render(record, "html"), "html.parser").select("pre")[-1].text
    )


def measured(record):
    """All that says what a record, as JSON, is a measurement of."""
    models = [
        (
            m["name"],
            m["sha256"],
            m["inputs"],
            m["requirements"],
            m["data"] and m["data"]["preprocessing"],
        )
        for m in record["models"]
    ]
    rows = sorted(
        (
            r["id"],
            r["status"],
            r["accuracy"] and r["accuracy"]["top1"],
            str(r["fit"] and r["fit"]["budgets"]),
        )
        for r in record["rows"]
    )
    search = [record.get("search", {}).get(key) for key in ("objective", "max_memory_bytes")]
    return (
        record["kind"],
        record["settings"],
        models,
        search,
        None if record["kind"] == "tune" else rows,
    )


def cut_off(page):
    """In a browser: the texts that lie outside the window, or that only scrolling would show."""
    return page.evaluate("""() =>
      [...document.querySelectorAll("th, td, td a, button, pre, h1, dd, .scroll, .value, .axis i")]
      .filter((e) => e.checkVisibility())
      .filter((e) => {
        const box = e.getBoundingClientRect();
        return box.left < -1 || box.right > innerWidth + 1 || e.scrollWidth > e.clientWidth + 1;
      })
      .map((e) => e.nodeName + " " + e.textContent.slice(0, 60))""")


def cli(*arguments, cwd=None, **environment):
    finished = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **environment},
        timeout=600,
    )
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished


def quick(models, runtimes=(), **options):
    """The whole check, and as little timing as there can be."""
    return edgegauge.run(models, runtimes, **{"runs": 1, "warmup": 0, **options})


def only_row(models, runtime, **options):
    (row,) = quick(models, runtime, **options).rows
    return row


def verdicts(record):
    return [(row.status, row.check.verdict) for row in record.rows]


@functools.cache
def installed_runtimes():
    with open_session(LocalTarget()) as session:
        return {runtime.name for runtime in session.installed}


def sound_int8(runtime):
    """ONNX Runtime's usual int8 kernels really give wrong outputs on x86 without VNNI."""
    features = Path("/proc/cpuinfo").read_text()
    overflows = runtime == "onnxruntime" and "avx2" in features and "vnni" not in features
    return f"{runtime},exact_int8=on" if overflows else runtime


def need_runtime(*names):
    for name in set(names) - installed_runtimes():
        pytest.skip(f"{name} is not installed: {known_runtimes()[name].declared.install}")


def need_tool(*names):
    for name in names:
        if not TOOLS[name].version():
            pytest.skip(f"needs `{TOOLS[name].install_command}`")


def need_browser(kind="chromium"):
    if not browser_packages.is_installed():
        pytest.skip(f"needs `{browser_packages.INSTALL}`")
    if not any(map(shutil.which, BROWSERS[kind])):
        pytest.skip(f"needs the program {kind}")
    return f"browser:{kind}"


def need_program(name):
    # A wheel's programs lie beside Python, which `make test` does not put on the path.
    path = os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])
    return shutil.which(name, path=path) or pytest.skip(f"needs the program {name}")


def time_emulated_devices(monkeypatch):
    """Let a software GPU stand for a real one, so that the timed path runs."""
    monkeypatch.setattr(schema, "SOFTWARE_DEVICE", re.compile("(?!)"))


def need_vulkan():
    if not os.environ.get("VK_ICD_FILENAMES"):
        pytest.skip("set VK_ICD_FILENAMES to a Vulkan driver, such as lavapipe from Mesa 25")


def need_test_tool(name):
    path = Path(os.environ.get("EDGEGAUGE_TEST_TOOLS", "/nonexistent"), name)
    return path if path.exists() else pytest.skip(f"needs {name}, which .ci/run sets up")


def need_zig():
    if not importlib.util.find_spec("ziglang") or not host_platform():
        pytest.skip("needs Linux, and `pip install ziglang`")
