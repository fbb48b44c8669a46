"""A device's raw readings and logs in one file, for a bug report and for a test to replay."""

import contextlib
import getpass
import logging
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from edgegauge.errors import EdgegaugeError, InputError
from edgegauge.record.files import write_atomically
from edgegauge.record.schema import DeviceState, Machine, Support
from edgegauge.targets.connection import Connection
from edgegauge.targets.device_info import DeviceInfo, describe_machine
from edgegauge.targets.readings import Readings, take_readings
from edgegauge.targets.sensors import Sensors
from edgegauge.targets.target import Target
from edgegauge.targets.topology import read_topology
from edgegauge.targets.traffic import LOGGER

# Of Android's properties only these are kept: makers put identifiers anywhere among the rest.
KEPT_PROPERTY = re.compile(
    r"\[ro\.(product\.(model|manufacturer|board|cpu\.\w+)|soc\.\w+|board\.platform|hardware(\.\w+)?"
    r"|build\.(type|version\.(release|sdk))|(kernel|boot)\.qemu)\]"
)
IDENTIFIER = re.compile(r"(?im)^.*(?:serial|imei|uuid|\bmac\b).*[:=] *\[?([^\s\]]*).*\n?")
NAMES = {"user": "id -un", "host": "uname -n", "home": 'echo "$HOME"'}
# The same on every device, and words that the logs need.
ANONYMOUS = {"", "/", "root", "/root", "shell", "localhost", "local", "adb", "ssh"}
# Anything shorter is a flag or a count, and not an identifier.
MIN_SERIAL = 6
REMOVED = "REMOVED"


class Bundle(msgspec.Struct):
    format: int = 1
    # Read once, and then the sensors: a path or a command's name, and what it held.
    readings: Readings = {}
    sensor_readings: Readings = {}
    rows: list[Support] = []
    error: str | None = None
    log: list[str] = []


class Recorder(logging.Handler):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.bundle = Bundle()
        # The parts of ssh:USER@HOST and adb:SERIAL.
        self._private = {*re.split("[@:]", target.name), platform.node(), str(Path.home())}
        with contextlib.suppress(KeyError, OSError):
            self._private.add(getpass.getuser())

    def emit(self, record: logging.LogRecord) -> None:
        self.bundle.log.append(record.getMessage())

    def read_device(self, connection: Connection, device: DeviceInfo) -> None:
        self._private |= set(take_readings(connection, [], NAMES).values())
        self.bundle.readings = self._without_identifiers(device.readings)
        self.bundle.sensor_readings = self._without_identifiers(device.sensors.take(connection))

    def encode(self) -> bytes:
        words = sorted(self._private - ANONYMOUS, key=len, reverse=True)
        pattern = "|".join(map(re.escape, words)) or "(?!)"
        private = re.compile(rf"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])")

        def scrubbed(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: scrubbed(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return [scrubbed(each) for each in value]
            if isinstance(value, str):
                return private.sub(REMOVED, value).encode(errors="replace").decode()
            return value

        return msgspec.json.format(msgspec.json.encode(scrubbed(msgspec.to_builtins(self.bundle))))

    def _without_identifiers(self, readings: Readings) -> Readings:
        kept = {}
        for name, text in readings.items():
            self._private |= {each for each in IDENTIFIER.findall(text) if len(each) >= MIN_SERIAL}
            kept[name] = IDENTIFIER.sub("", text)
        if "getprop" in kept:
            kept["getprop"] = "\n".join(filter(KEPT_PROPERTY.match, kept["getprop"].splitlines()))
        return kept


@contextlib.contextmanager
def recording(path: str | os.PathLike[str] | None, target: Target) -> Iterator[Recorder | None]:
    if path is None:
        yield None
        return
    recorder, level = Recorder(target), LOGGER.level
    LOGGER.addHandler(recorder)
    LOGGER.setLevel(logging.DEBUG)
    try:
        yield recorder
    except EdgegaugeError as error:
        recorder.bundle.error = str(error)
        raise
    finally:
        LOGGER.removeHandler(recorder)
        LOGGER.setLevel(level)
        try:
            write_atomically(Path(path), recorder.encode())
        except OSError as error:
            raise InputError(f"{path} could not be written: {error.strerror}.") from None


def replay(path: Path) -> tuple[Machine, DeviceState]:
    """What this release makes of the device that a bundle was taken from."""
    bundle = msgspec.json.decode(path.read_bytes(), type=Bundle)
    cores = read_topology(bundle.readings)
    machine = describe_machine("bundle", bundle.readings, cores)
    sensors = Sensors(bundle.readings, cores.kinds, is_android=machine.system == "Android")
    return machine, sensors.interpret(bundle.sensor_readings)
