"""A Raspberry Pi's firmware lowers the clock by itself, and the kernel's own files show nothing."""

import re
from os.path import dirname

from edgegauge.targets.readings import BOARD, Readings, number

# Kernels from 2025 on have no such file. A Pi 5 has an address in the folders' names.
FLAG_FILES = "/sys/devices/platform/soc*/soc*:firmware/get_throttled"
COMMANDS = {"vcgencmd": "vcgencmd get_throttled"}
CAUSES = {0x1: "under-voltage", 0x2: "capped clock", 0x4: "throttling", 0x8: "temperature limit"}
FLAGS = re.compile("(?:throttled=)?(?:0x)?([0-9a-f]{1,8})")
UNREADABLE = (
    "is a Raspberry Pi whose throttling cannot be read, so a hot board would go unnoticed. "
    "Install vcgencmd there, and add the user to the group video."
)


class Firmware:
    """Has nothing to read on another device."""

    def __init__(self, labels: Readings) -> None:
        self._flag_files = [path for path in labels if path.endswith(":firmware/get_throttled")]
        self._alarms = [
            f"{dirname(path)}/in0_lcrit_alarm"
            for path, name in labels.items()
            if name == "rpi_volt"
        ]
        self.files = [*self._flag_files, *self._alarms]
        answers = FLAGS.fullmatch(labels.get("vcgencmd", ""))
        self.commands = COMMANDS if answers and not self._flag_files else {}
        is_pi = "Raspberry Pi" in labels.get(BOARD, "")
        self.is_unreadable = is_pi and not (self._flag_files or self.commands)

    def cause(self, readings: Readings) -> str | None:
        bits = int(any(number(readings, path) for path in self._alarms))
        for name in (*self._flag_files, *self.commands):
            if flags := FLAGS.fullmatch(readings.get(name, "")):
                bits |= int(flags[1], 16)
        causes = [cause for bit, cause in CAUSES.items() if bits & bit]
        return f"the firmware reports {', '.join(causes)}" if causes else None
