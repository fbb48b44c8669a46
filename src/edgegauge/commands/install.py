"""`install` and `clean`: what edgegauge keeps for a converter, a runtime or a device."""

import contextlib
import importlib.metadata
import shutil
import tempfile
from pathlib import Path

from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import PathText
from edgegauge.engine.session import Progress, claimed, open_session, silent
from edgegauge.envs import browser_packages, tools
from edgegauge.envs.downloads import download
from edgegauge.envs.libraries import (
    CONTENTS,
    find_libraries,
    gather,
    has_outdated_libraries,
    installed_folder,
    pinned_releases,
)
from edgegauge.envs.marker import Marker
from edgegauge.envs.platforms import Platform, host_platform
from edgegauge.envs.wheels import unpack_for_board, unpack_wheels
from edgegauge.errors import DeviceFullError, InputError, InstallError
from edgegauge.programs.registry import PROGRAMS
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.runtimes.registry import KnownRuntime, find_runtime, known_runtimes
from edgegauge.targets.choice import choose_target
from edgegauge.targets.connection import Connection
from edgegauge.targets.installed_wheels import has_outdated_wheels
from edgegauge.targets.remote import RemoteTarget, last_line
from edgegauge.worker.adapter import Runtime

# Any will do: only the wheel's libraries are kept.
WHEEL_GLIBC, WHEEL_PYTHON = "2.35", "3.12"
UNPACK_SECONDS = 900
IMPORT = "import sys; sys.path.insert(0, sys.argv[1]); __import__(sys.argv[2])"
UNPACK = (
    'trap \'rm -f "$2"\' EXIT; rm -rf "$3"; '
    '"$1" -m zipfile -e "$2" "$3" || { rm -rf "$3"; exit 1; }'
)
REPLACE = 'rm -rf "$2" && mv "$1" "$2"'


@guarded
def install(
    name: str,
    *,
    target: str = "local",
    source: PathText | None = None,
    native: bool = False,
    python: str | None = None,
    prebuilt: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> str:
    """Sets up or renews a converter or a runtime, unless it is up to date. Returns its version.

    For a device with Python that is the runtime's wheels, there. For one without, and with `native`
    or `source`, it is the libraries for the native worker, which are kept here and pushed on use.
    `prebuilt` takes conda-forge's llama.cpp, where it would be compiled.
    The version is empty where only running the library will tell.
    """
    report = progress or silent
    if name == browser_packages.NAME:
        if force or not browser_packages.is_installed():
            report("fetching ONNX Runtime Web and LiteRT.js (46 MB)", None)
        return browser_packages.install_packages(
            Path(source).expanduser() if source else None, force=force
        )
    place = choose_target(target)
    if not isinstance(place, RemoteTarget) and not native and source is None:
        tool = tools.choose_build(name, prebuilt=prebuilt)
        if force or not tool.is_current:
            verb = "renewing" if tool.is_outdated else "installing"
            report(f"{verb} {tool.name} ({tool.description})", None)
        return tools.install(tool, python=python, force=force)
    if name == tools.LLAMA_CPP.name:
        raise InputError(
            f"llama.cpp has no wheels. On {place.name}, run `pip install llama-cpp-python`, or use "
            "-r llama.cpp,program=PATH with a llama-bench that was built for it."
        )
    if name in tools.TOOLS and name not in PROGRAMS.all:
        raise InputError(f"{name} converts on this machine. Run `edgegauge install {name}`.")
    if python:
        raise InputError("--python is for converters. A board's runtimes go to its python3.")
    is_for_llm = name in LANGUAGE_RUNTIMES.all and name not in known_runtimes()
    runtime = LANGUAGE_RUNTIMES.all[name] if is_for_llm else find_runtime(name, "install")
    platform = host_platform()
    if isinstance(place, RemoteTarget):
        glance = place.glance()
        if glance.python_version and not native and source is None:
            return _install_wheels(place, runtime, glance.python_version, force, report)
        platform = glance.platform
    if not platform:
        raise InputError(f"the native worker does not run on {place.name}. It needs Python there.")
    return _install_libraries(runtime.declared, platform, source, force, report)


def clean(target: str, *, progress: Progress | None = None) -> int:
    """Removes all that edgegauge has put on a device, and returns how many bytes that was."""
    place = choose_target(target)
    if not isinstance(place, RemoteTarget):
        raise InputError(
            "nothing is pushed to this machine. `edgegauge cache --prune` empties its cache."
        )
    with contextlib.ExitStack() as stack:
        # A job may be using the files. On a full disk, though, nothing more can be started.
        with contextlib.suppress(DeviceFullError):
            if place.glance().supervisors:
                stack.enter_context(claimed(place, progress))
        return place.clean()


def _install_wheels(
    place: RemoteTarget, runtime: KnownRuntime, python: str, force: bool, report: Progress
) -> str:
    """Resolved and downloaded here, so that the board needs neither pip nor a network."""
    declared = runtime.declared
    if declared.system_python or not declared.adapter:
        raise InputError(
            f"{declared.title} has no wheels. On {place.name}, use `{declared.install}`."
        )
    with open_session(place, progress=report) as session:
        connection, device = session.connection, session.device
        is_there = declared.module in device.installed
        if is_there and not force and not has_outdated_wheels(connection, declared):
            return device.installed[declared.module]
        if not device.glibc:
            raise InputError(f"{place.name} has no glibc. Run `{declared.install}` there yourself.")
        with tempfile.TemporaryDirectory() as scratch:
            report(f"fetching {declared.title} for Python {python}", None)
            wheels, machine = Path(scratch, "wheels"), device.machine.architecture
            unpack_for_board(declared, machine, device.glibc, python, wheels)
            report(f"copying it to {place.name}", None)
            archive = connection.store.push(Path(shutil.make_archive(str(wheels), "zip", wheels)))
            folder = f"{connection.site.packages}/{runtime.name}"
            # An earlier installation stays until the new one is known to load.
            draft = f"{connection.site.packages}/.{runtime.name}.part"
            interpreter = str(connection.site.python)
            _unpack_step(connection, declared, UNPACK, interpreter, archive, draft)
            _require_import(connection, declared, draft)
            _unpack_step(connection, declared, REPLACE, draft, folder)
            return _version_among(wheels, declared)


def _unpack_step(connection: Connection, runtime: Runtime, script: str, *arguments: str) -> None:
    finished = connection.execute(["sh", "-c", script, "sh", *arguments], UNPACK_SECONDS)
    if finished.status != 0:
        cause = last_line(finished.log) or finished.ending
        raise InstallError(
            f"{runtime.title} was not unpacked on {connection.target.name}: {cause}."
        )


def _require_import(connection: Connection, runtime: Runtime, folder: str) -> None:
    """A wheel may need a later glibc than its name says."""
    command = [str(connection.site.python), "-c", IMPORT, folder, runtime.module]
    finished = connection.execute(command, UNPACK_SECONDS, dict(runtime.environment))
    if finished.status != 0:
        connection.execute(["rm", "-rf", folder], UNPACK_SECONDS)
        raise InstallError(
            f"{runtime.title}'s wheel does not load on {connection.target.name}: "
            f"{last_line(finished.log) or finished.ending}. Update that system, or use a build "
            "of your own with --from or program=."
        )


def _install_libraries(
    runtime: Runtime, platform: Platform, source: PathText | None, force: bool, report: Progress
) -> str:
    if not runtime.native:
        advice = f" Use its maker's program: -r {runtime.name},program=PATH."
        way = advice if runtime.name in PROGRAMS.all else ""
        raise InputError(f"the native worker cannot drive {runtime.title}.{way}")
    folder = installed_folder(runtime, platform)
    is_current = (folder / CONTENTS).exists() and not has_outdated_libraries(runtime, platform)
    if force or source is not None or not is_current:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                fetched, draft, version = Path(scratch, "fetched"), Path(scratch, "draft"), None
                draft.mkdir()
                if source is None:
                    report(f"fetching {runtime.title} for {platform}", None)
                    version = _fetch(runtime, platform, fetched)
                found_in = fetched if source is None else Path(source).expanduser()
                gather(runtime, platform, found_in, draft, version)
                if source is None:
                    Marker.of(pinned_releases(runtime, platform)).write(draft)
                # A failed attempt has left the earlier installation as it was.
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
        except OSError as error:
            raise InstallError(f"{error.filename or folder}: {error.strerror}.") from None
    return find_libraries(runtime, platform, None)[0].version or ""


def _fetch(runtime: Runtime, platform: Platform, folder: Path) -> str | None:
    assert runtime.native
    folder.mkdir()
    if platform.system == "android":
        for address in runtime.native.android_archives:
            download(address, folder)
        return None
    if not runtime.native.wheel:
        raise InputError(
            f"{runtime.title}'s makers publish no C library for {platform}. "
            f"Name {runtime.native.wanted} with --from PATH."
        )
    wheel = [runtime.native.wheel]
    unpack_wheels(wheel, platform.machine, WHEEL_GLIBC, WHEEL_PYTHON, folder, "--no-deps")
    return _version_among(folder, runtime)


def _version_among(folder: Path, runtime: Runtime) -> str:
    found = importlib.metadata.distributions(name=runtime.package, path=[str(folder)])
    return next((each.version for each in found), "")
