"""How much processor time all the programs on a target have used."""

import re
from collections.abc import Collection
from pathlib import Path

from edgegauge.targets.connection import Connection
from edgegauge.targets.readings import take_readings

STAT = "/proc/stat"
CORE_LINE = re.compile(r"^cpu([0-9]+)((?: +[0-9]+){8,})", re.MULTILINE)
# Linux's USER_HZ on every architecture that the runtimes support.
TICKS_A_SECOND = 100
# Of a line's numbers: user, nice, system, irq, softirq, and what a hypervisor took.
BUSY_COLUMNS = (0, 1, 2, 5, 6, 7)


def busy_seconds(connection: Connection, cores: Collection[int]) -> float | None:
    """On those cores, since the target started. None where it does not say."""
    if connection.target.is_remote:
        return parse_busy_seconds(take_readings(connection, [STAT], {}).get(STAT, ""), cores)
    try:
        return parse_busy_seconds(Path(STAT).read_text(), cores)
    except OSError:
        return None


def parse_busy_seconds(text: str, cores: Collection[int]) -> float | None:
    lines = [ticks.split() for core, ticks in CORE_LINE.findall(text) if int(core) in cores]
    return sum(int(line[n]) for line in lines for n in BUSY_COLUMNS) / TICKS_A_SECOND or None
