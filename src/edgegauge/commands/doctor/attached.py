"""The devices that adb lists, and what could run on each. Nothing is put on them."""

from collections.abc import Iterator

from edgegauge.engine.session import device_remedy
from edgegauge.envs.libraries import find_libraries
from edgegauge.errors import TargetError
from edgegauge.record.schema import AttachedDevice, Support
from edgegauge.runtimes.registry import known_runtimes
from edgegauge.targets.adb import READY, AdbTarget, has_adb, list_devices
from edgegauge.targets.remote import Glance


def attached_devices() -> Iterator[AttachedDevice]:
    try:
        listed = list_devices() if has_adb() else []
    except TargetError as error:
        yield AttachedDevice(target="adb", state="unknown", remedy=str(error))
        return
    for entry in listed:
        target = AdbTarget(entry.serial)
        device = AttachedDevice(
            target=target.name, state=entry.state, name=entry.model, remedy=entry.remedy
        )
        if entry.state == READY:
            try:
                glance = target.glance()
            except TargetError as error:
                device.state, device.remedy = "unresponsive", str(error)
            else:
                device.platform = str(glance.platform or glance.machine)
                device.runtimes = list(_supports(target.name, glance))
        yield device


def _supports(target: str, glance: Glance) -> Iterator[Support]:
    for runtime in known_runtimes().values():
        platform, declared = glance.platform, runtime.declared
        if platform and (found := find_libraries(declared, platform, None)):
            detail = f"its libraries are at hand; `edgegauge doctor --target {target}` tries them"
            version = found[0].version
            yield Support(runtime=runtime.name, version=version, status="untried", detail=detail)
        elif remedy := device_remedy(runtime, target, platform, bool(glance.python)):
            yield Support(runtime=runtime.name, status="missing", remedy=remedy)
