"""Running the product as a user does, and skipping where the machine lacks something."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

import edgegauge
from edgegauge.engine.session import open_session
from edgegauge.envs.platforms import host_platform
from edgegauge.envs.tools import TOOLS
from edgegauge.runtimes.registry import known_runtimes
from edgegauge.targets.local import LocalTarget

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = [sys.executable, "-m", "edgegauge"]


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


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
    with open_session(LocalTarget(), 60) as session:
        return {runtime.name for runtime in session.installed}


def need_runtime(*names):
    for name in set(names) - installed_runtimes():
        pytest.skip(f"{name} is not installed: {known_runtimes()[name].declared.install}")


def need_tool(*names):
    for name in names:
        if not TOOLS[name].version():
            pytest.skip(f"needs `{TOOLS[name].install_command}`")


def need_program(name):
    return shutil.which(name) or pytest.skip(f"needs the program {name}")


def need_vulkan():
    if not os.environ.get("VK_ICD_FILENAMES"):
        pytest.skip("set VK_ICD_FILENAMES to a Vulkan driver, such as lavapipe from Mesa 25")


def need_test_tool(name):
    path = Path(os.environ.get("EDGEGAUGE_TEST_TOOLS", "/nonexistent"), name)
    return path if path.exists() else pytest.skip(f"needs {name}, which .ci/run sets up")


def need_zig():
    if not importlib.util.find_spec("ziglang") or not host_platform():
        pytest.skip("needs Linux, and `pip install ziglang`")
