"""Builds the native worker with zig, once for each platform and state of its source."""

import functools
import importlib.util
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from edgegauge.envs.cache import PACKAGE, cached, code_version, key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.envs.platforms import Platform
from edgegauge.errors import InstallError

SOURCE = PACKAGE / "worker" / "native"
EXECUTABLE = "edgegauge-native"
FLAGS = ("-std=gnu11", "-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wconversion", "-Wshadow")
OLDEST_GLIBC = "2.27"
ANDROID_API = 24
# Android 15 runs on pages this large.
PAGE_BYTES = 16384


def sources() -> list[Path]:
    return sorted(SOURCE.rglob("*.c"))


@functools.cache
def _key(platform: Platform) -> str:
    return key_of(platform, code_version("worker/native/**/*.[ch]", "envs/native_build.py"))


def native_executable(platform: Platform) -> Path:
    build = _build_for_android if platform.system == "android" else _build_for_linux
    return cached("native", _key(platform), lambda into: build(platform.machine, into)) / EXECUTABLE


def _build_for_linux(machine: str, folder: Path) -> None:
    target = f"{machine}-linux-gnu.{OLDEST_GLIBC}"
    _zig(["cc", "-target", target, *FLAGS, "-s", *sources(), "-ldl", "-o", EXECUTABLE], folder)


def _build_for_android(machine: str, folder: Path) -> None:
    """Zig has no Android C library, so empty stand-ins tell the linker what the device has."""
    work = folder / "objects"
    work.mkdir()
    compile_only = ["clang", f"--target={machine}-linux-android{ANDROID_API}", "-c", "-fPIC"]
    compile_only += ["-nostdinc", "-isystem", str(_zig_folder() / "lib" / "include")]
    _zig([*compile_only, *FLAGS, "-fno-builtin", "-fno-stack-protector", *sources()], work)
    declared = re.findall(r"(?m)^extern [^(]*?(?:\(\*)?(\w+)\(", (SOURCE / "bionic.h").read_text())
    for library in ("libc", "libdl"):
        names = [name for name in declared if name.startswith("dl") == (library == "libdl")]
        (work / f"{library}.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
        _zig([*compile_only, "-w", "-fno-builtin", f"{library}.c"], work)
        _zig(
            ["ld.lld", "-shared", f"-soname={library}.so", f"{library}.o", "-o", f"{library}.so"],
            work,
        )
    objects = [f"{source.stem}.o" for source in sources()]
    layout = ["-pie", "--dynamic-linker=/system/bin/linker64", f"-zmax-page-size={PAGE_BYTES}"]
    hardening = ["-znow", "-znoexecstack", "--eh-frame-hdr", "--strip-all"]
    _zig(
        ["ld.lld", *layout, *hardening, *objects, "libc.so", "libdl.so", "-o", folder / EXECUTABLE],
        work,
    )


def _zig_folder() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if not spec or not spec.origin:
        raise InstallError(
            "the worker for this device is built on first use, with zig. "
            "Run `pip install 'ziglang>=0.17,<0.18'`."
        )
    return Path(spec.origin).parent


def _zig(arguments: Sequence[str | Path], folder: Path) -> None:
    caches = dict.fromkeys(
        ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(cache_folder() / "zig")
    )
    finished = subprocess.run(
        [_zig_folder() / "zig", *arguments],
        cwd=folder,
        env={**caches, **os.environ},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if finished.returncode:
        raise InstallError(
            f"the native worker could not be built: {finished.stderr.strip()[-800:]}"
        )
