"""Asks a target what it is and which modules its Python has."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from edgegauge.errors import TargetError
from edgegauge.record.schema import Machine
from edgegauge.targets import raspberry_pi, sensors, topology
from edgegauge.targets.connection import Connection
from edgegauge.targets.readings import BOARD, Readings, field, number, take_readings
from edgegauge.worker.protocol import Frame, FrameReader

READ_INFO_SECONDS = 60
MEMORY, MEMORY_LIMIT = "/proc/meminfo", "/sys/fs/cgroup/memory.max"
# The files through which programs reach each kind. A display alone has no render node.
ACCELERATOR_FILES = {
    "GPU": "/dev/dri/renderD* /dev/nvidia[0-9]* /dev/nvhost-gpu /dev/mali* /dev/kgsl* /dev/dxg",
    "NPU": "/dev/accel/* /dev/fastrpc-cdsp* /dev/adsprpc-smd /dev/apex_* /dev/rknpu /dev/galcore",
}
COMMANDS = {
    **{kind: f"ls -d {files}" for kind, files in ACCELERATOR_FILES.items()},
    "uname": "uname -s -r -m",
    "getprop": "getprop",
    "sysctl": "[ -d /proc ] || sysctl hw.ncpu hw.memsize machdep.cpu.brand_string",
}
# The instruction sets that decide which kernels a runtime picks.
KERNEL_FEATURES = (
    "sse4_2 avx2 fma f16c avx512f avx512_vnni avx_vnni avx512_bf16 avx512_fp16 amx_tile "
    "neon asimd asimdhp asimddp i8mm bf16 sve sve2 sme sme2"
)
EMULATED_HARDWARE = ("goldfish", "ranchu", "vbox86", "cutf_cvm")


@dataclass(frozen=True)
class DeviceInfo:
    machine: Machine
    available_bytes: int | None
    topology: topology.Topology
    sensors: sensors.Sensors
    # Module: its distribution's version, or "" if another distribution provides it.
    installed: dict[str, str]
    # Those of the paths asked about that exist.
    paths: list[str]
    glibc: str | None
    readings: Readings


def read_device_info(
    connection: Connection, packages: Mapping[str, str], paths: Sequence[str]
) -> DeviceInfo:
    """`packages` maps each module to look for to its distribution."""
    if connection.target.is_page:
        return _ask_page(connection)
    patterns = [*topology.FILES, *sensors.LABEL_FILES, BOARD, MEMORY, MEMORY_LIMIT]
    readings = take_readings(connection, patterns, COMMANDS | raspberry_pi.COMMANDS)
    if len(readings.get("uname", "").split()) < 3:
        raise TargetError(
            f"{connection.target.name} does not describe itself. It needs sh, head and uname."
        )
    cores = topology.read_topology(readings)
    modules = _ask_python(connection, [*(":".join(pair) for pair in packages.items()), *paths])
    machine = describe_machine(connection.target.name, readings, cores)
    machine.python = modules.get("python")
    machine.emulated |= bool(connection.site.emulator)
    # In a container /proc/meminfo describes the host, and the control group sets the limit.
    room = (_memory(readings, "MemAvailable"), number(readings, MEMORY_LIMIT))
    return DeviceInfo(
        machine,
        min(filter(None, room), default=None),
        cores,
        sensors.Sensors(readings, cores.kinds, is_android=machine.system == "Android"),
        modules.get_group("installed"),
        modules.get_list("path"),
        modules.get("glibc"),
        readings,
    )


def describe_machine(target: str, readings: Readings, cores: topology.Topology) -> Machine:
    system, release, architecture = readings["uname"].split()[:3]
    cpuinfo, sysctl = readings.get("/proc/cpuinfo", ""), readings.get("sysctl", "")
    properties = dict(re.findall(r"(?m)^\[(.+?)\]: \[(.*)\]", readings.get("getprop", "")))
    features = (field(cpuinfo, "flags") or field(cpuinfo, "Features") or "").split()
    if android := properties.get("ro.build.version.release"):
        system, release = "Android", android
    # Every phone and every Mac has a GPU, whether or not a shell may see it.
    has_gpu = system in ("Android", "Darwin") or "GPU" in readings
    has_npu = (system, architecture) == ("Darwin", "arm64") or "NPU" in readings
    return Machine(
        accelerators=["GPU"] * has_gpu + ["NPU"] * has_npu,
        target=target,
        system=system,
        release=release,
        architecture=architecture,
        device=properties.get("ro.product.model") or readings.get(BOARD),
        cpu=properties.get("ro.soc.model")
        or field(cpuinfo, "Hardware")
        or field(cpuinfo, "model name")
        or field(sysctl, "machdep.cpu.brand_string")
        or properties.get("ro.board.platform"),
        cores=len(cores.usable) or int(field(sysctl, "hw.ncpu") or 1),
        core_kinds=cores.kinds,
        features=[name for name in KERNEL_FEATURES.split() if name in features],
        memory_bytes=_memory(readings, "MemTotal") or int(field(sysctl, "hw.memsize") or 0) or None,
        python=None,
        emulated="1" in (properties.get("ro.kernel.qemu"), properties.get("ro.boot.qemu"))
        or properties.get("ro.hardware") in EMULATED_HARDWARE,
    )


def _memory(readings: Readings, key: str) -> int | None:
    kilobytes = field(readings.get(MEMORY, ""), key)
    return 1024 * int(kilobytes.split()[0]) if kilobytes else None


def _ask_page(connection: Connection) -> DeviceInfo:
    """A page has no cores to choose and no sensors, and its modules are npm's packages."""
    reply = connection.request(Frame(command="describe", colour=sys.stderr.isatty()))
    machine = msgspec.json.decode(reply.body, type=Machine)
    machine.target, no_sensors = connection.target.name, sensors.Sensors({}, [], is_android=False)
    installed = reply.get_group("installed")
    return DeviceInfo(machine, None, topology.Topology([], []), no_sensors, installed, [], None, {})


def _ask_python(connection: Connection, wanted: Sequence[str]) -> Frame:
    if not connection.site.python:
        return Frame()
    command = connection.site.python_command("device_info", connection.site.packages or "", *wanted)
    finished = connection.execute(command, READ_INFO_SECONDS)
    reader = FrameReader(expect_handshake=True)
    reader.feed(finished.stdout)
    if reply := reader.take():
        return reply
    raise TargetError(
        f"Python on {connection.target.name} {finished.ending}: {finished.stderr[-500:]}"
    )
