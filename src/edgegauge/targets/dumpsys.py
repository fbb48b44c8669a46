"""What Android's thermal, battery and power services print."""

import re
from typing import NamedTuple

from edgegauge.record.schema import Battery
from edgegauge.targets.readings import field

COMMANDS = {
    "thermalservice": "dumpsys thermalservice",
    "battery": "dumpsys battery",
    "power": "dumpsys power | grep -m 1 -e mWakefulness= -e 'getWakefulnessLocked()='",
}
SENSOR = re.compile(r"Temperature\{mValue=(-?[\d.]+), mType=(-?\d+), mName=(.*?), mStatus=")
# CPU, GPU, NPU, TPU and the SoC as a whole.
PROCESSORS, SKIN = (0, 1, 9, 10, 13), 3
# Volts, amperes and a percentage, all printed as temperatures.
NO_TEMPERATURES = (6, 7, 8)
STATUSES = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")


class Sensor(NamedTuple):
    name: str
    celsius: float
    is_processor: bool
    is_skin: bool


def thermal_status(dump: str) -> int | None:
    """None also where there is no thermal HAL, and the 0 is only a default."""
    # `cmd thermalservice override-status` has set it, whatever the temperatures are.
    if field(dump, "IsStatusOverride") == "true":
        return None
    status = field(dump, "Thermal Status") or ""
    is_blind = field(dump, "HAL Ready") == "false" and status == "0"
    return int(status) if status.isdecimal() and not is_blind else None


def describe_status(status: int) -> str:
    return f"thermal status {status} ({STATUSES[min(status, len(STATUSES) - 1)]})"


def sensors(dump: str) -> list[Sensor]:
    """The cached values that come first can be 30 degrees out, and an absent sensor reads 0."""
    current = dump.partition("Current temperatures from HAL:")[2]
    return [
        Sensor(name, round(float(value), 1), int(kind) in PROCESSORS, int(kind) == SKIN)
        for value, kind, name in SENSOR.findall(current)
        if int(kind) not in NO_TEMPERATURES and float(value)
    ]


def battery(dump: str) -> Battery | None:
    def integer(key: str) -> int:
        text = field(dump, key) or ""
        return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else 0

    # After `dumpsys battery unplug` or `set`, the values are frozen or made up.
    if "UPDATES STOPPED" in dump:
        return None
    if field(dump, "present") != "true" or integer("scale") <= 0:
        return None
    return Battery(
        percent=round(100 * integer("level") / integer("scale")),
        plugged=bool(re.search(r"(?m)^\s*\w+ powered: true", dump)),
        celsius=integer("temperature") / 10 or None,
    )


def screen(dump: str) -> str | None:
    """Awake, asleep, dozing or dreaming. Some Samsung phones use the second label."""
    found = re.search(r"(?:mWakefulness|getWakefulnessLocked\(\))=([A-Za-z]+)", dump)
    return found[1].lower() if found else None
