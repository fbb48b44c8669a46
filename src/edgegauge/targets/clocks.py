"""Locks the processor's clocks for one job, and has them restored however the job ends."""

import shlex
from typing import NamedTuple

from edgegauge.errors import InputError
from edgegauge.targets.connection import Connection
from edgegauge.targets.readings import READING_SECONDS, Readings, number, take_readings
from edgegauge.targets.topology import CPUS

LOW, HIGH = "scaling_min_freq", "scaling_max_freq"
NAMES = (LOW, HIGH, "cpuinfo_min_freq", "cpuinfo_max_freq", "scaling_available_frequencies")
FILES = [f"{CPUS}/cpu[0-9]*/cpufreq/{name}" for name in NAMES]
# A driver without a table of steps rounds the value that it is given.
ROUNDING = 0.03
BOOT_ID = "$(cat /proc/sys/kernel/random/boot_id)"


class Policy(NamedTuple):
    core: int
    lowest: int
    low: int
    high: int
    wanted: int

    @property
    def folder(self) -> str:
        return f"{CPUS}/cpu{self.core}/cpufreq"

    def set_limits(self, low: int, high: int) -> str:
        """In an order that never has the lower limit above the upper one."""
        writes = ((self.lowest, LOW), (high, HIGH), (low, LOW))
        return "; ".join(f"echo {khz} >{self.folder}/{name}" for khz, name in writes)


def lock_clocks(connection: Connection, cores: list[int], percent: float) -> dict[int, int]:
    """At the first step from that fraction of each core's top speed. Returns each core's kHz."""
    subject = f"--lock-clocks: {connection.target.name}"
    readings = take_readings(connection, FILES, {})
    policies = [policy for core in cores if (policy := _policy(readings, core, percent))]
    if not policies:
        raise InputError(f"{subject} shows no clocks that could be set. Leave the flag out.")
    restore = "; ".join(policy.set_limits(policy.low, policy.high) for policy in policies)
    note = _note(connection)
    connection.defer(f"{restore}; rm -f {note}")
    # For the next job, in case even the deferred script is killed. A reboot resets the clocks.
    keep = f'{{ echo "[ \\"\\{BOOT_ID}\\" = \\"{BOOT_ID}\\" ] || exit"; echo "$1"; }} >{note}'
    lock = "; ".join(policy.set_limits(policy.wanted, policy.wanted) for policy in policies)
    # Recent kernels apply a new limit a moment later.
    connection.execute(["sh", "-c", f"{keep}; {lock}; sleep 0.2", "sh", restore], READING_SECONDS)
    after = take_readings(connection, FILES, {})
    for policy in policies:
        limits = (number(after, f"{policy.folder}/{name}") or 0 for name in (LOW, HIGH))
        if any(abs(khz / policy.wanted - 1) > ROUNDING for khz in limits):
            raise InputError(
                f"{subject} did not hold core {policy.core} at {policy.wanted // 1000} MHz. It "
                "takes root (`adb root`, or ssh:root@HOST), and a device cool enough for that."
            )
    return {policy.core: number(after, f"{policy.folder}/{HIGH}") or 0 for policy in policies}


def restore_leftovers(connection: Connection) -> None:
    note = _note(connection)
    connection.execute(
        ["sh", "-c", f"[ ! -f {note} ] || {{ sh {note}; rm {note}; }}"], READING_SECONDS
    )


def _note(connection: Connection) -> str:
    return shlex.quote(f"{connection.site.folder}/restore-clocks.sh")


def _policy(readings: Readings, core: int, percent: float) -> Policy | None:
    folder = f"{CPUS}/cpu{core}/cpufreq"
    low, high, lowest, highest = (number(readings, f"{folder}/{name}") for name in NAMES[:4])
    if not (low and high and lowest and highest):
        return None
    least = max(lowest, round(highest * percent / 100))
    steps = [
        int(step) for step in readings.get(f"{folder}/{NAMES[4]}", "").split() if step.isdecimal()
    ]
    wanted = min((step for step in steps if step >= least), default=max(steps, default=least))
    return Policy(core, lowest, low, high, wanted)
