"""What is imported is declared, and the lists of tested versions agree with the declarations."""

import ast
import importlib.metadata
import re
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from support import DEVELOPMENT_LIST, ROOT

import edgegauge
from edgegauge.envs.marker import read_marker
from edgegauge.envs.tools import ALL_BUILDS, TOOLS
from edgegauge.envs.versions import LISTS, package_name
from edgegauge.envs.wheels import board_list, requirements_of
from edgegauge.runtimes.registry import find_runtime

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BASE, EXTRAS = (PYPROJECT["project"][key] for key in ("dependencies", "optional-dependencies"))
PACKAGE = ROOT / "src" / "edgegauge"
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64", "python_version": "3.11"}
# The files that may import an extra. The worker imports whichever runtime it was started for.
USERS_OF_EXTRAS = {"lab/": "lab"}
# It is given a PyTorch module, so its caller has PyTorch.
FROM_THE_CALLER = {("sources/live_module.py", "torch")}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def unmet(requirements, tested):
    pins = tested.read()
    wanted = (Requirement(each) for each in requirements if package_name(each) != "edgegauge")
    return [
        str(each)
        for each in wanted
        if not each.marker or each.marker.evaluate(LINUX)
        if package_name(each.name) not in pins
        or not each.specifier.contains(pins[package_name(each.name)], prereleases=True)
    ]


def test_every_import_of_the_controller_is_declared():
    providers, undeclared = importlib.metadata.packages_distributions(), set()
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        # A piece of an example is copied, and never imported.
        if name.startswith(("worker/", "exporting/pieces/chat_")):
            continue
        own = [EXTRAS[extra] for start, extra in USERS_OF_EXTRAS.items() if name.startswith(start)]
        declared = {package_name(each) for group in (BASE, *own) for each in group}
        for module in set(imported_by(path)) - sys.stdlib_module_names - {"edgegauge"}:
            if not declared & set(map(package_name, providers.get(module, ()))):
                undeclared.add((name, module))
    assert undeclared == FROM_THE_CALLER


def test_lists_hold_only_names_and_versions():
    paths = [*LISTS.iterdir(), *DEVELOPMENT_LIST.path.parent.iterdir()]
    assert len(paths) > len(TOOLS)
    for path in paths:
        lines = path.read_text().splitlines()[1:]
        assert lines and all(re.fullmatch(r"[\w.-]+==[\w.!]+", line) for line in lines), path
        assert len({line.partition("==")[0] for line in lines}) == len(lines), path


def test_the_development_list_meets_every_range():
    declared = [*BASE, *(each for group in EXTRAS.values() for each in group)]
    declared += [*PYPROJECT["build-system"]["requires"], "editables", "pip"]
    assert unmet(declared, DEVELOPMENT_LIST) == []
    assert not [each for each in BASE if "==" in each]


def test_the_development_list_covers_what_its_packages_need():
    pins, checked = DEVELOPMENT_LIST.read(), 0
    for found in importlib.metadata.distributions():
        if pins.get(package_name(found.name)) == found.version:
            needs = [Requirement(each) for each in found.requires or ()]
            needs = [
                each for each in needs if not each.marker or each.marker.evaluate({"extra": ""})
            ]
            assert unmet(map(str, needs), DEVELOPMENT_LIST) == [], found.name
            checked += 1
    assert checked


@pytest.mark.parametrize("tool", ALL_BUILDS, ids=lambda tool: tool.tested.path.stem)
def test_a_tools_list_meets_its_ranges(tool):
    if tool.from_conda:
        pins = tool.tested.read()
        for name, version, *_ in (f"{each}=*".split("=") for each in tool.requirements):
            assert name in pins and (version == "*" or pins[name].startswith(f"{version}."))
    else:
        assert unmet(tool.requirements, tool.tested) == []


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_an_installed_tool_holds_nothing_but_its_list(tool):
    tool = tool.prebuilt if tool.prebuilt and tool.prebuilt.is_current else tool
    if not tool.version() or tool.is_outdated or read_marker(tool.folder).from_ranges:
        pytest.skip(f"needs `{tool.install_command}`, at the tested versions")
    if tool.from_conda:
        held = [path.stem.rsplit("-", 2)[:2] for path in tool.folder.glob("conda-meta/*.json")]
        # A new build of a listed version may need another package, which no list can foresee.
        held = [pair for pair in held if pair[0] in tool.tested.read()]
    else:
        paths = tool.folder.glob("lib/*/site-packages/*.dist-info")
        pairs = (path.stem.split("-") for path in paths)
        held = [(package_name(name), version.partition("+")[0]) for name, version in pairs]
    assert held and set(map(tuple, held)) - tool.tested.read().items() == set()


@pytest.mark.parametrize("python", ["3.10", "3.12"])
@pytest.mark.parametrize("name", ["litert", "onnxruntime", "mnn", "ncnn"])
def test_the_boards_lists_meet_the_ranges(name, python):
    assert unmet(requirements_of(find_runtime(name).declared, python), board_list(python)) == []


def test_the_version_has_one_source_and_heads_the_changelog():
    assert "version" not in PYPROJECT["project"]
    headings = re.findall(r"(?m)^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text())
    assert headings[0] == edgegauge.__version__
