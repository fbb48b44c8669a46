"""Fills the environment of the Python that runs it with edgegauge, at the tested versions.

`make` runs it in a new .venv, so it imports only the standard library and modules that do too.
"""

import importlib.metadata
import re
import subprocess
import sys
import tomllib
import warnings
from collections.abc import Iterable
from pathlib import Path

from edgegauge.envs.versions import (
    UnmetError,
    VersionList,
    install_tested,
    installer_error,
    package_name,
)
from edgegauge.errors import InstallError

ROOT = Path(__file__).parents[1]
TESTED = VersionList(ROOT / "versions" / "development.txt")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# pip lists the releases that it saw. It sees none if it cannot reach the index.
PIP_SAW_RELEASES = re.compile(r"from versions: \d")


def call(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")


def install_uv(tested: VersionList | None) -> None:
    (allowed,) = (each for each in PROJECT["dependencies"] if package_name(each) == "uv")
    wanted = f"uv=={tested.read()['uv']}" if tested else allowed
    finished = call("pip", "install", "--quiet", "--disable-pip-version-check", wanted)
    if finished.returncode:
        error = UnmetError if PIP_SAW_RELEASES.search(finished.stderr) else InstallError
        said = finished.stderr.strip()[-300:]
        raise error(f"uv could not be installed. It needs a package index. pip said: {said}")


def uv_pip(command: str, *arguments: str) -> None:
    finished = call("uv", "pip", command, "--quiet", "--python", sys.executable, *arguments)
    if finished.returncode:
        said = finished.stderr.strip()
        raise installer_error(f"`uv pip {command}` failed. uv said: {said[-800:]}", said)


def install_project(extras: str, tested: VersionList | None) -> None:
    flags = ["--compile-bytecode", "--reinstall-package", PROJECT["name"]]
    flags += tested.uv_flags() if tested else []
    uv_pip("install", *flags, "--editable", f".[{extras}]", "pip")


def install_extra(extra: str) -> None:
    what = f"{PROJECT['name']}[{extra}]"
    install_tested(what, TESTED, lambda tested: install_project(extra, tested))


def install_everything() -> None:
    try:
        install_project("all,dev", TESTED)
    except UnmetError:
        # One at a time, so that a runtime without a wheel costs neither the others nor their list.
        install_extra("dev")
        for extra in sorted(PROJECT["optional-dependencies"].keys() - {"all", "dev"}):
            try:
                install_extra(extra)
            except UnmetError:
                print(f"{extra} has no wheel for this platform, and is left out.", file=sys.stderr)


def installed_requirements() -> dict[str, list[str]]:
    found = importlib.metadata.distributions()
    return {package_name(each.name): each.requires or [] for each in found}


def needed_by(roots: Iterable[str], installed: dict[str, list[str]]) -> set[str]:
    """Return the installed packages that `roots` need. Only the project's own extras count."""
    found = [name for name in roots if name in installed]
    for name in found:
        lines = (each for each in installed[name] if name == PROJECT["name"] or "extra" not in each)
        found += {each for each in map(package_name, lines) if each in installed} - set(found)
    return set(found)


def remove_unwanted(earlier: set[str]) -> None:
    """Remove what only an earlier state of the project needed. The user's own packages stay."""
    installed = installed_requirements()
    wanted = needed_by([PROJECT["name"], *(installed.keys() - earlier)], installed)
    if unwanted := sorted((earlier & installed.keys()) - wanted - TESTED.read().keys()):
        uv_pip("uninstall", *unwanted)
        print(f"removed, since nothing needs them any more: {', '.join(unwanted)}")


def main() -> None:
    warnings.showwarning = lambda text, *rest, **named: print(f"warning: {text}", file=sys.stderr)
    earlier = needed_by([PROJECT["name"]], installed_requirements())
    try:
        install_tested("uv", TESTED, install_uv)
        install_everything()
        remove_unwanted(earlier)
    except InstallError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
