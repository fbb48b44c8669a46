"""A device, and the terms on which an agent offers it."""

import re
import socket

from msgspec import Struct

from edgegauge import limits
from edgegauge.engine.session import Bench
from edgegauge.lab.accounts import require_name
from edgegauge.lab.database import Database
from edgegauge.lab.tables import devices
from edgegauge.report.conditions import describe_machine
from edgegauge.report.text import safe
from edgegauge.targets.choice import choose_target
from edgegauge.targets.connection import connect


class Offer(Struct, kw_only=True):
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


def make_offer(text: str, database: str) -> Offer:
    """From `[CLASS=]TARGET`. Without a class, it is the device's or the processor's name."""
    given, _, target_text = text.partition("=") if re.match("[^:=]+=", text) else ("", "", text)
    target = choose_target(target_text)
    with connect(target) as link:
        machine = Bench(link, limits.CALL_SECONDS).survey.machine
    maker_name = (machine.device or machine.cpu or machine.architecture).lower()
    own = re.sub(r"(?:\((?:r|tm)\)|\W)+", "-", maker_name).strip("-")
    return Offer(
        database=database,
        name=f"{socket.gethostname()}/{target.name}",
        target=target.name,
        device_class=require_name("a class", given or own[:60]),
        description=safe(describe_machine(machine)),
    )


def register(database: Database, offer: Offer, session: str | None) -> None:
    facts = {
        "device_class": offer.device_class,
        "description": offer.description,
        "session": session,
    }
    entry = database.insert(devices).values(name=offer.name, beats=0, failures=0, **facts)
    database.change(entry.on_conflict_do_update(index_elements=["name"], set_=facts))
