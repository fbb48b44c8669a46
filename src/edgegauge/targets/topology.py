"""A target's kinds of core, and the sets that `--cpus` names."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from edgegauge.errors import InputError
from edgegauge.record.schema import CoreKind
from edgegauge.targets.readings import Readings, field, number

CPUS = "/sys/devices/system/cpu"
FILES = (
    f"{CPUS}/online",
    f"{CPUS}/cpu[0-9]*/cpu_capacity",
    f"{CPUS}/cpu[0-9]*/cpufreq/cpuinfo_max_freq",
    "/proc/cpuinfo",
    "/proc/self/status",
)
# Cores of one kind are binned to top speeds a few percent apart.
SAME_KIND = 0.95
NAMES = ("big", "little", "prime")
MAX_CORES = 1024


@dataclass(frozen=True)
class Topology:
    # The slowest first. Empty where a process cannot be pinned.
    kinds: list[CoreKind]
    # A container or a cpuset may allow fewer than there are.
    usable: list[int]

    @property
    def fastest(self) -> list[int]:
        """The usable cores of the most capable kind that has any."""
        each = ([core for core in kind.cores if core in self.usable] for kind in self.kinds[::-1])
        return next(filter(None, each), [])

    def select(self, text: str, target: str) -> tuple[int, ...]:
        subject, wanted = f"--cpus {text}: {target}", parse_cpus(text)
        if not self.usable:
            raise InputError(f"{subject} cannot confine a process to cores. Leave the flag out.")
        if isinstance(wanted, str):
            if wanted != "big" and len(self.kinds) < 2:
                raise InputError(
                    f"{subject} has one kind of core, {spell_cores(self.usable)}. Use numbers."
                )
            kinds = {"little": self.kinds[:1], "prime": self.kinds[-1:], "big": self.kinds[1:]}
            named = [core for kind in kinds[wanted] or self.kinds for core in kind.cores]
            wanted = [core for core in named if core in self.usable] or named
        if missing := set(wanted) - set(self.usable):
            raise InputError(
                f"{subject} lets edgegauge use cores {spell_cores(self.usable)}, and not "
                f"{spell_cores(missing)}. Choose among those."
            )
        return tuple(sorted(wanted))


def read_topology(readings: Readings) -> Topology:
    online = _parse_list(readings.get(f"{CPUS}/online", ""))
    allowed = _parse_list(field(readings.get("/proc/self/status", ""), "Cpus_allowed_list") or "")
    cores = online or allowed
    khz = {core: number(readings, f"{CPUS}/cpu{core}/cpufreq/cpuinfo_max_freq") for core in cores}
    capacity = {core: number(readings, f"{CPUS}/cpu{core}/cpu_capacity") for core in cores}
    # Capacity allows for the work done in a cycle, but some kernels give all cores the same.
    measure = capacity if all(capacity.values()) and len(set(capacity.values())) > 1 else khz
    designs = _designs(readings.get("/proc/cpuinfo", ""))
    groups: list[list[int]] = []
    for core in sorted(cores, key=lambda core: (measure[core] or 0, core)):
        last = groups[-1][-1] if groups else core
        is_alike = (measure[last] or 0) >= SAME_KIND * (measure[core] or 0)
        if groups and is_alike and designs.get(last) == designs.get(core):
            groups[-1].append(core)
        else:
            groups.append([core])
    kinds = [CoreKind(sorted(group), khz[group[-1]]) for group in groups]
    return Topology(kinds, [core for core in cores if core in (allowed or cores)])


def parse_cpus(text: str) -> str | list[int]:
    """A name of a kind, or the cores of a list or a mask."""
    text = text.strip().lower()
    if text in NAMES:
        return text
    if re.fullmatch(rf"0x[0-9a-f]{{1,{MAX_CORES // 4}}}", text):
        cores = [core for core in range(MAX_CORES) if int(text, 16) >> core & 1]
    else:
        cores = _parse_list(text.replace("+", ",").replace("..", "-"))
    if not cores:
        raise InputError(
            f'--cpus: "{text}" names no cores. Write big, little, prime, a list such as 4-7 or '
            "0,2, or a mask such as 0xf0."
        )
    return cores


def spell_cores(cores: Iterable[int]) -> str:
    """As the kernel writes a list: 0-3,8."""
    runs = itertools.groupby(enumerate(sorted(cores)), key=lambda pair: pair[1] - pair[0])
    spans = [[core for _, core in run] for _, run in runs]
    return ",".join(f"{s[0]}-{s[-1]}" if s[1:] else str(s[0]) for s in spans)


def _parse_list(text: str) -> list[int]:
    """Empty unless all of it is well formed."""
    cores: set[int] = set()
    for part in text.split(","):
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part.strip())
        if not span or int(span[1]) > int(span[2] or span[1]):
            return []
        cores.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(cores)


def _designs(cpuinfo: str) -> dict[int, str | None]:
    blocks = ((field(block, "processor") or "", block) for block in cpuinfo.split("\n\n"))
    return {int(core): field(block, "CPU part") for core, block in blocks if core.isdecimal()}
