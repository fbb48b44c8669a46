"""A device's state: temperatures, clocks, battery, and whether it says that it is throttling."""

import re
import shlex
from collections.abc import Iterator, Sequence
from os.path import dirname

from edgegauge.record.schema import Battery, Clock, CoreKind, DeviceState
from edgegauge.targets import dumpsys, raspberry_pi
from edgegauge.targets.connection import Connection
from edgegauge.targets.dumpsys import Sensor
from edgegauge.targets.readings import Readings, number, take_readings
from edgegauge.targets.topology import CPUS

THERMAL = "/sys/class/thermal"
# Read once. They say which of the files beside them are worth reading again and again.
LABEL_FILES = (
    f"{THERMAL}/thermal_zone*/type",
    f"{THERMAL}/cooling_device*/type",
    "/sys/class/hwmon/hwmon*/name",
    "/sys/class/power_supply/*/type",
    "/sys/class/power_supply/*/scope",
    f"{CPUS}/cpu0/thermal_throttle/package_throttle_count",
    raspberry_pi.FLAG_FILES,
)
# Phones also list currents, voltages and fixed thresholds as thermal zones.
PROCESSOR_ZONE = re.compile(
    r"(?i)^(?!.*(lmh|step|max))(.*(cpu|gpu|npu|soc[-_]therm|core|cluster|pkg_temp|tsens)|k10temp"
    r"|(big|mid|little|g3d)$)"
)
SKIN_ZONE = re.compile("(?i)skin")
# A fan is a cooling device too, and slows nothing. Older Jetsons slow through "cpu-balanced".
SLOWING_DEVICE = re.compile("cpufreq|devfreq|cpu-isolate|powerclamp|Processor|-balanced")
CLOCK_FILES = ("scaling_cur_freq", "scaling_max_freq", "scaling_governor")


class Sensors:
    def __init__(self, labels: Readings, kinds: Sequence[CoreKind], *, is_android: bool) -> None:
        def labelled(start: str, end: str, file: str = "") -> dict[str, str]:
            """Return the labels by their folder, or by the path of `file` in it."""
            paths = (path for path in labels if path.startswith(start) and path.endswith(end))
            return {dirname(path) + file: labels[path] for path in paths}

        zones = labelled(f"{THERMAL}/thermal_", "/type", "/temp")
        chips = labelled("/sys/class/hwmon", "/name", "/temp1_input")
        self._zones = _recognised(zones) or _recognised(chips) or ({} if is_android else zones)
        coolers = labelled(f"{THERMAL}/cooling_", "/type", "/cur_state")
        self._coolers = {path: n for path, n in coolers.items() if SLOWING_DEVICE.search(n)}
        supplies = labelled("/sys/class/power_supply", "/type")
        # A mouse has a battery too.
        self._batteries = [
            at for at, kind in supplies.items()
            if kind == "Battery" and labels.get(f"{at}/scope") != "Device" and not is_android
        ]  # fmt: skip
        self._kinds = [kind for kind in kinds if kind.max_khz]
        self._counters = [path for path in labels if path.endswith("_throttle_count")]
        self.firmware = raspberry_pi.Firmware(labels)
        self._commands = dumpsys.COMMANDS if is_android else self.firmware.commands
        self._files = [
            *self._zones,
            *self._coolers,
            *self._counters,
            *(f"{at}/{name}" for at in self._batteries for name in ("capacity", "status")),
            *(f"{_policy(kind)}/{name}" for kind in self._kinds for name in CLOCK_FILES),
            *self.firmware.files,
        ]

    def read(self, connection: Connection) -> DeviceState | None:
        """None where there is nothing to read, as in a virtual machine."""
        if not self._files and not self._commands:
            return None
        return self.interpret(self.take(connection))

    def take(self, connection: Connection) -> Readings:
        return take_readings(connection, list(map(shlex.quote, self._files)), self._commands)

    def interpret(self, readings: Readings) -> DeviceState:
        thermal = readings.get("thermalservice", "")
        sensors = dumpsys.sensors(thermal) or list(self._zone_sensors(readings))
        status = dumpsys.thermal_status(thermal)
        counts = [count for path in self._counters if (count := number(readings, path)) is not None]
        return DeviceState(
            celsius=max((s.celsius for s in sensors if s.is_processor), default=None),
            skin_celsius=max((s.celsius for s in sensors if s.is_skin), default=None),
            temperatures={sensor.name: sensor.celsius for sensor in sensors},
            thermal_status=status,
            clocks=[_clock(kind, readings) for kind in self._kinds],
            battery=dumpsys.battery(readings.get("battery", "")) or self._battery(readings),
            screen=dumpsys.screen(readings.get("power", "")),
            throttle_events=sum(counts) if counts else None,
            throttling=dumpsys.describe_status(status) if status else self._kernel_cause(readings),
        )

    def _zone_sensors(self, readings: Readings) -> Iterator[Sensor]:
        names = list(self._zones.values())
        for index, (path, name) in enumerate(self._zones.items()):
            value = number(readings, path) or 0
            # Thousandths of a degree by the kernel's rule; some vendors give whole degrees.
            celsius = value / 1000 if value >= 1000 else value
            is_skin = bool(SKIN_ZONE.search(name))
            if 0 < celsius < 150:
                unique = f"{name}.{index}" if names.count(name) > 1 else name
                yield Sensor(unique, round(celsius, 1), not is_skin, is_skin)

    def _battery(self, readings: Readings) -> Battery | None:
        for at in self._batteries:
            if (percent := number(readings, f"{at}/capacity")) is not None:
                return Battery(
                    percent=percent, plugged=readings.get(f"{at}/status") != "Discharging"
                )
        return None

    def _kernel_cause(self, readings: Readings) -> str | None:
        if cause := self.firmware.cause(readings):
            return cause
        active = (name for path, name in self._coolers.items() if (number(readings, path) or 0) > 0)
        return next((f"the cooling device {name} is on" for name in active), None)


def _recognised(zones: dict[str, str]) -> dict[str, str]:
    return {
        p: name
        for p, name in zones.items()
        if PROCESSOR_ZONE.search(name) or SKIN_ZONE.search(name)
    }


def _policy(kind: CoreKind) -> str:
    return f"{CPUS}/cpu{kind.cores[0]}/cpufreq"


def _clock(kind: CoreKind, readings: Readings) -> Clock:
    current, limit, governor = (f"{_policy(kind)}/{name}" for name in CLOCK_FILES)
    return Clock(
        cores=kind.cores,
        khz=number(readings, current),
        limit_khz=number(readings, limit),
        governor=readings.get(governor),
    )
