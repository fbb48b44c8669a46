"""Asks a target what it is and which modules its Python has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgegauge.errors import TargetError
from edgegauge.record.schema import Machine
from edgegauge.targets.link import Link
from edgegauge.worker.protocol import FrameReader

SURVEY_SECONDS = 60


@dataclass(frozen=True)
class Survey:
    machine: Machine
    available_bytes: int | None
    # Module: its distribution's version, or "" if another distribution provides it.
    installed: dict[str, str]
    # Empty where a process cannot be pinned.
    fast_cores: list[int]
    # Those of the paths asked about that exist.
    paths: list[str]


def survey(link: Link, packages: Mapping[str, str], paths: Sequence[str]) -> Survey:
    """`packages` maps each module to look for to its distribution."""
    wanted = [f"{module}:{package}" for module, package in packages.items()]
    finished = link.execute(link.target.python_command("survey", *wanted, *paths), SURVEY_SECONDS)
    reader = FrameReader(expect_handshake=True)
    reader.feed(finished.stdout)
    reply = reader.take()
    if reply is None:
        raise TargetError(
            f"Python on {link.target.name} {finished.ending}: {finished.stderr[-500:]}"
        )
    machine = Machine(
        target=link.target.name,
        system=reply["system"],
        release=reply["release"],
        architecture=reply["architecture"],
        cpu=reply.get("cpu"),
        cores=int(reply["cores"]),
        features=reply["features"].split(),
        memory_bytes=int(reply["memory_bytes"]),
        python=reply.get("python"),
    )
    cores = list(map(int, reply.get_list("fast_core")))
    return Survey(
        machine,
        reply.integer("available_bytes"),
        reply.get_group("installed"),
        cores,
        reply.get_list("path"),
    )
