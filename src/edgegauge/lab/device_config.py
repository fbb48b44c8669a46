"""A device, and the terms on which an agent offers it."""

import re
import socket

from msgspec import Struct

from edgegauge import limits
from edgegauge.engine.session import TargetSession
from edgegauge.lab.accounts import require_name
from edgegauge.lab.database import Database
from edgegauge.lab.tables import devices
from edgegauge.report.conditions import describe_machine
from edgegauge.report.text import safe
from edgegauge.targets.choice import choose_target
from edgegauge.targets.connection import connect


class DeviceConfig(Struct, kw_only=True):
    database: str
    name: str
    target: str
    device_class: str
    description: str
    job_seconds: float = limits.LAB_JOB_SECONDS
    job_memory_bytes: int = limits.LAB_JOB_BYTES
    control_seconds: float = limits.LAB_CONTROL_SECONDS
    # The share by which the control may differ from its first time.
    drift: float = limits.LAB_DRIFT


def configure_device(text: str, database: str) -> DeviceConfig:
    """From `[CLASS=]TARGET`. Without a class, it is the device's or the processor's name."""
    given, _, target_text = text.partition("=") if re.match("[^:=]+=", text) else ("", "", text)
    target = choose_target(target_text)
    with connect(target) as connection:
        machine = TargetSession(connection).device.machine
    maker_name = (machine.device or machine.cpu or machine.architecture).lower()
    own = re.sub(r"(?:\((?:r|tm)\)|\W)+", "-", maker_name).strip("-")
    return DeviceConfig(
        database=database,
        name=f"{socket.gethostname()}/{target.name}",
        target=target.name,
        device_class=require_name("a class", given or own[:60]),
        description=safe(describe_machine(machine)),
    )


def register(database: Database, config: DeviceConfig, session: str | None) -> None:
    facts = {
        "device_class": config.device_class,
        "description": config.description,
        "session": session,
    }
    entry = database.insert(devices).values(name=config.name, beats=0, failures=0, **facts)
    database.change(entry.on_conflict_do_update(index_elements=["name"], set_=facts))
