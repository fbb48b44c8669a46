"""Renews the lists of tested versions: the newest releases that the declared ranges allow.

Usage: renew_versions.py [--keep] [LIST...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import ci_conda

from edgegauge.envs.conda import CHANNEL, find_conda, pinned_specs
from edgegauge.envs.tools import ALL_BUILDS, TOOLS, TORCH, Tool, run_uv
from edgegauge.envs.versions import UnmetError, VersionList
from edgegauge.envs.wheels import board_list, requirements_of
from edgegauge.errors import InstallError
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.runtimes.registry import known_runtimes

ROOT = Path(__file__).parents[1]
DEVELOPMENT = VersionList(ci_conda.VERSIONS / "development.txt")
PYTHONS = ("3.11", "3.12", "3.13")
# Every list must be met on this platform. The others add the packages that only they need.
TESTED_PLATFORM = "x86_64-manylinux_2_36"
ARM_LINUX, ARM_MACOS = "aarch64-manylinux_2_36", "aarch64-apple-darwin"
# LiteRT needs it, and later releases exclude Python 3.11. uv ignores that, but pip does not.
FOR_PIP = "backports-strenum<1.3"
HEADER = "# Tested versions. `make versions` writes this file.\n"
Pins = dict[str, str]


def as_lines(pins: Pins) -> str:
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def resolve(
    requirements: Sequence[str], python: str, platform: str, fixed: Pins, liked: Pins, *flags: str
) -> Pins:
    """Return `fixed` and what else is needed there. A `liked` version is kept where it fits."""
    with tempfile.TemporaryDirectory() as scratch:
        wanted, held, found = (Path(scratch, name) for name in ("in.txt", "held.txt", "out.txt"))
        wanted.write_text("\n".join(requirements))
        held.write_text(as_lines(fixed))
        found.write_text(as_lines(liked))
        command = ["pip", "compile", str(wanted), "--output-file", str(found), *flags]
        command += ["--constraints", held.as_uri(), "--no-emit-package", "edgegauge"]
        command += ["--python", sys.executable, "--python-version", python]
        run_uv([*command, "--python-platform", platform], f"Python {python} on {platform}")
        return {**VersionList(found).read(), **fixed}


def resolve_everywhere(
    requirements: Sequence[str], pythons: Sequence[str], liked: Pins, *flags: str
) -> Pins:
    """Return one version of each package. The oldest Python goes first, as it allows the least."""
    pins: Pins = {}
    for platform in (TESTED_PLATFORM, ARM_LINUX, ARM_MACOS):
        for python in pythons:
            try:
                pins = resolve(requirements, python, platform, pins, liked, *flags)
            except UnmetError:
                if platform == TESTED_PLATFORM:
                    raise
                print(f"  cannot be met by Python {python} on {platform}")
    return pins


def for_development(liked: Pins) -> Pins:
    backend = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    # hatchling asks for editables only while it builds. The tests install with this pip.
    project = f"edgegauge[all,dev] @ {ROOT.as_uri()}"
    return resolve_everywhere([project, *backend, "editables", "pip", FOR_PIP], PYTHONS, liked)


def for_tool(tool: Tool, liked: Pins) -> Pins:
    oldest = ".".join(map(str, tool.oldest_python))
    pythons = [oldest] if tool.exact_python else PYTHONS[PYTHONS.index(oldest) :]
    if not tool.with_dependencies:
        return resolve_everywhere(tool.requirements, pythons, liked, "--no-deps")
    # setuptools builds the packages that have no wheel, and pip fetches PyTorch's CPU build.
    installers = ["setuptools", "pip"] if TORCH in tool.requirements else ["setuptools"]
    installers += ["cmake", "ninja", "scikit-build-core"] if tool.prebuilt else []
    return resolve_everywhere([*tool.requirements, *installers], pythons, liked)


def for_boards(pythons: Sequence[str], liked: Pins) -> Pins:
    """Resolve each runtime on its own, as a board gets it, at the host's version if that fits."""
    pins: Pins = {}
    liked = {**liked, **DEVELOPMENT.read()}
    runtimes = (*known_runtimes().values(), *LANGUAGE_RUNTIMES.all.values())
    declared = {each.declared.package: each.declared for each in runtimes}
    for runtime in declared.values():
        if runtime.system_python or not runtime.adapter or runtime.name in TOOLS:
            continue
        for platform in (TESTED_PLATFORM, ARM_LINUX):
            for python in pythons:
                wanted = requirements_of(runtime, python)
                try:
                    pins = resolve(wanted, python, platform, pins, liked, "--only-binary", ":all:")
                except UnmetError:
                    print(f"  {runtime.name} cannot be met by Python {python} on {platform}")
    return pins


def for_conda(requirements: Sequence[str], liked: Pins) -> Pins:
    """Return the newest solution. conda has no way to prefer a version, so `liked` is all kept."""
    pins = liked or solve_with_conda(requirements)
    # Exact versions can lead the solver to other builds, which need more packages.
    while (found := {**pins, **solve_with_conda(pinned_specs(requirements, pins))}) != pins:
        pins = found
    return pins


def solve_with_conda(specs: Sequence[str]) -> Pins:
    conda = find_conda()
    if not conda:
        raise InstallError("this list is resolved with micromamba or conda. Install one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        command = [conda, "create", "--dry-run", "--json", "--yes", "--prefix", f"{scratch}/new"]
        finished = subprocess.run([*command, *CHANNEL, *specs], capture_output=True)
    if finished.returncode:
        raise InstallError((finished.stderr or finished.stdout).decode(errors="replace")[-800:])
    packages = json.loads(finished.stdout)["actions"]["LINK"]
    return {package["name"]: package["version"] for package in packages}


def resolvers() -> dict[VersionList, Callable[[Pins], Pins]]:
    found: dict[VersionList, Callable[[Pins], Pins]] = {
        DEVELOPMENT: for_development,
        board_list(PYTHONS[0]): partial(for_boards, PYTHONS),
        board_list("3.10"): partial(for_boards, ["3.10"]),
    }
    for tool in ALL_BUILDS:
        found[tool.tested] = (
            partial(for_conda, tool.requirements) if tool.from_conda else partial(for_tool, tool)
        )
    for name, requirements in ci_conda.ENVIRONMENTS.items():
        found[ci_conda.list_of(name)] = partial(for_conda, requirements)
    return found


def main() -> None:
    by_name = {tested.path.stem: (tested, resolver) for tested, resolver in resolvers().items()}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="LIST", help=", ".join(by_name))
    parser.add_argument("--keep", action="store_true", help="Change only what the ranges force.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in by_name]:
        parser.error(f"there is no list {unknown[0]}. Choose from {', '.join(by_name)}.")
    # uv would assume an older macOS than the runtimes have wheels for.
    os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "15.0")
    failed = []
    for name in arguments.names or by_name:
        tested, resolver = by_name[name]
        print(name, flush=True)
        liked = tested.read() if arguments.keep and tested.path.exists() else {}
        try:
            tested.path.write_text(HEADER + as_lines(resolver(liked)))
        except InstallError as error:
            print(f"  {error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"not renewed, and left as they were: {', '.join(failed)}")


if __name__ == "__main__":
    main()
