"""The manual's examples run, its links lead somewhere, and it lists what the code declares."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, need_browser

from edgegauge.programs.registry import PROGRAMS
from edgegauge.runtimes.registry import known_runtimes

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    if page.name == "browser.md":
        need_browser()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = [line[2:] for block in blocks(page, "console") for line in block.splitlines()]
    scripts = [[sys.executable, "-c", block] for block in blocks(page, "python")]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for command in [*(["sh", "-c", line] for line in commands), *scripts]:
        environment = {**os.environ, "PATH": path}
        finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert finished.returncode == 0, (command, finished.stdout, finished.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
        text = (page.parent / name).read_text(errors="replace").lower()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.replace("-", " ")


def test_every_option_is_in_the_manual():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("runtimes.md", "programs.md"))
    declarations = [runtime.declared for runtime in known_runtimes().values()]
    for declared in (*declarations, *(program.runtime for program in PROGRAMS.all.values())):
        rows = "".join(
            line for line in manual.splitlines() if line.startswith(f"| `{declared.name}`")
        )
        missing = [option.name for option in declared.options if f"`{option.name}" not in rows]
        assert declared.name == "faulty" or (rows and not missing), (declared.name, missing)
