"""Phones and boards that the user's own adb reaches."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from edgegauge.errors import InputError, TargetError
from edgegauge.targets.remote import RemoteTarget, last_line
from edgegauge.targets.target import TargetKind

READY = "device"
REMEDIES = {
    "unauthorized": "unlock it and allow USB debugging",
    "offline": "plug it in again, or run `adb reconnect offline`",
    "no permissions": "add a udev rule for it, and yourself to the group plugdev",
    "authorizing": "wait a moment",
    "connecting": "wait a moment",
}
# A state may hold spaces, and a network serial too.
LISTED = re.compile(
    r"(.+?)\s+(device|offline|unauthorized|authorizing|connecting|no permissions|bootloader"
    r"|recovery|rescue|sideload|host|detached|unknown)(?:\s|$)"
)


class Listed(NamedTuple):
    serial: str
    state: str
    model: str | None

    @property
    def remedy(self) -> str:
        return "" if self.state == READY else REMEDIES.get(self.state, "start Android on it")


class AdbTarget(RemoteTarget):
    # The one place where the shell's user may write and execute.
    lock = "/data/local/tmp"
    folder = f"{lock}/edgegauge"
    advice = "Check the cable or network, and `adb devices`."

    def __init__(self, serial: str) -> None:
        self.serial, self.name = serial, f"adb:{serial}"

    def shell_command(self, line: str) -> list[str]:
        return self.command("shell", "-T", line)

    def command(self, *arguments: str) -> list[str]:
        return [_program(), "-s", self.serial, *arguments]

    def explain(self, said: str) -> str:
        devices = list_devices()
        ours = next((device for device in devices if device.serial == self.serial), None)
        if ours is None:
            hint = f"Run `adb connect {self.serial}`" if ":" in self.serial else "Plug it in"
            return f"adb lists {_serials(devices) or 'no device'}. {hint}."
        if ours.state != READY:
            return f'its state is "{ours.state}"; {ours.remedy}.'
        return f"{last_line(said) or 'the connection was cut'}. {self.advice}"


def only_device() -> AdbTarget:
    """As adb itself chooses."""
    if serial := os.environ.get("ANDROID_SERIAL"):
        return AdbTarget(serial)
    devices = list_devices()
    if not devices:
        raise TargetError(
            "adb lists no device. Plug one in and allow USB debugging, or run `adb connect`."
        )
    if devices[1:]:
        raise InputError(f"--target adb: adb lists {_serials(devices)}. Name one, as adb:SERIAL.")
    return AdbTarget(devices[0].serial)


KIND = TargetKind(
    "adb", ("adb", "adb:SERIAL"), lambda serial: AdbTarget(serial) if serial else only_device()
)


def has_adb() -> bool:
    return bool(_find_program())


def list_devices() -> list[Listed]:
    try:
        finished = subprocess.run(
            [_program(), "devices", "-l"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=AdbTarget.controller_patience,
        )
    except subprocess.TimeoutExpired:
        raise TargetError("adb's server does not answer. Run `adb kill-server`.") from None
    if finished.returncode:
        raise TargetError(f"`adb devices` failed: {last_line(finished.stderr)}.")
    return parse_devices(finished.stdout)


def parse_devices(text: str) -> list[Listed]:
    devices = []
    for line in text.partition("List of devices attached")[2].splitlines():
        if found := LISTED.match(line):
            model = re.search(r" model:(\S+)", line)
            devices.append(
                Listed(found[1], found[2], model[1].replace("_", " ") if model else None)
            )
    return devices


def _serials(devices: list[Listed]) -> str:
    return ", ".join(device.serial for device in devices)


def _find_program() -> str | None:
    sdk = os.environ.get("ANDROID_HOME")
    return shutil.which("adb") or (shutil.which(f"{sdk}/platform-tools/adb") if sdk else None)


def _program() -> str:
    if found := _find_program():
        return found
    raise InputError("--target: adb is not on the PATH. Install Android's platform tools.")
