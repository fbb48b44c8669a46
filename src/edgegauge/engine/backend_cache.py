"""Which backends exist on a target, kept between commands."""

import contextlib
import os
import sysconfig
import time
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from edgegauge.engine.session import TargetSession
from edgegauge.envs.cache import key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.runtimes.candidates import Candidate
from edgegauge.targets.readings import take_readings

# "unknown": the probe model could not tell, so only the user's model can.
Availability = Literal["present", "emulated", "absent", "unknown"]

# A driver can change in ways that the key does not see.
MAX_AGE_SECONDS = 7 * 24 * 3600
# What decides, on the target, which drivers and devices a runtime finds.
DRIVER_VARIABLES = (
    "VK_ICD_FILENAMES VK_DRIVER_FILES VK_ADD_DRIVER_FILES OCL_ICD_VENDORS OCL_ICD_FILENAMES "
    "CUDA_VISIBLE_DEVICES LD_LIBRARY_PATH DYLD_LIBRARY_PATH ADSP_LIBRARY_PATH PYTHONPATH"
)
DRIVER_FILES = (
    "/usr/share/vulkan/icd.d/* /etc/vulkan/icd.d/* /etc/OpenCL/vendors/* "
    "/dev/dri/* /dev/accel/* /dev/nvidia[0-9]* /dev/mali* /dev/kgsl*"
)


class _Finding(msgspec.Struct):
    availability: Availability
    # In seconds since 1970.
    found_at: float


class BackendCache:
    """Each method takes a candidate that names one backend of a runtime that the target has."""

    def __init__(self, session: TargetSession) -> None:
        self._session = session

    def get(self, candidate: Candidate) -> Availability | None:
        try:
            finding = msgspec.json.decode(self._path(candidate).read_bytes(), type=_Finding)
        except (OSError, msgspec.DecodeError):
            return None
        is_fresh = 0 <= time.time() - finding.found_at < MAX_AGE_SECONDS
        return finding.availability if is_fresh else None

    def put(self, candidate: Candidate, availability: Availability) -> None:
        path = self._path(candidate)
        # A file that is missing or cut short only costs another probe.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(_Finding(availability, time.time())))

    def _path(self, candidate: Candidate) -> Path:
        session, backend = self._session, candidate.backends[0]
        runtime = session.locate(candidate.runtime, backend) or candidate.runtime
        files = [runtime.adapter_path, runtime.executable]
        if runtime.library:
            files.append(runtime.library.path_of(runtime.library.name))
        elif not session.connection.target.is_remote:
            files += _package_folders(runtime.python)
        key = key_of(
            self._target_key,
            (runtime.name, session.version(candidate.runtime), runtime.python, runtime.library),
            [_stamp(path) for path in files if path],
            backend.name.partition("+")[0],
            sorted(locating_options(candidate).items()),
        )
        return cache_folder() / "backends" / f"{key}.json"

    @cached_property
    def _target_key(self) -> str:
        machine = self._session.device.machine
        values = " ".join(f'"{name}=${name}"' for name in DRIVER_VARIABLES.split())
        commands = {"variables": f"echo {values}", "files": f"echo {DRIVER_FILES}", "user": "id"}
        return key_of(
            (machine.target, machine.device, machine.cpu, machine.architecture),
            (machine.system, machine.release, machine.python, machine.browser),
            take_readings(self._session.connection, [], commands),
        )


def locating_options(candidate: Candidate) -> dict[str, str]:
    """Return the options that can make a backend exist, e.g. a folder of plug-ins."""
    return {
        option.name: candidate.options[option.name]
        for option in candidate.runtime.declared.options
        if option.name in candidate.options and not option.choices and not option.completes_model
    }


def _package_folders(python: str | None) -> list[Path]:
    """Return the folders that change with an installation. A backend may be its own package."""
    if python:
        return sorted(Path(python).parent.parent.glob("lib/python*/*-packages"))
    return [Path(sysconfig.get_path("platlib"))]


def _stamp(path: str | Path) -> tuple[str, int | None]:
    try:
        return str(path), os.stat(path).st_mtime_ns
    except OSError:
        return str(path), None
