"""Challenges: their rules and hidden data, and what an entrant may learn of a result."""

import json
import re
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from edgegauge.commands.challenge.frontier import find_frontier
from edgegauge.commands.challenge.rules import BUILT_IN, read_rules
from edgegauge.errors import InputError
from edgegauge.flags.flag import require_range
from edgegauge.lab.accounts import require_name
from edgegauge.lab.database import Database
from edgegauge.lab.files import store
from edgegauge.lab.isolation import Task
from edgegauge.lab.refusal import NOT_FOUND, RefusalError
from edgegauge.lab.tables import challenges
from edgegauge.lab.uploads import UploadBundle
from edgegauge.record.schema import Check, Record

# Keeps an entrant's files apart from the challenge's, whatever they are called.
ENTRY = "entry/"
HIDDEN = "it failed on the challenge's data. The administrator can see why"


def add_challenge(
    database: Database, name: str, rules: str, device_class: str, quota: int, **data: Any
) -> int:
    """`data` are the arguments of `score` that name a data set. Returns how many files it kept."""
    require_range("--quota", quota, 1, 1e6)
    if "/" in require_name("a challenge", name) or name in (".", ".."):
        raise InputError("a challenge's name is part of its address. Choose one without a slash.")
    if database.row(sa.select(challenges.c.name).filter_by(name=name)):
        raise InputError(
            f'there is already a challenge "{name}", and its scores depend on its terms. Choose '
            "another name."
        )
    ruling, bundle = read_rules(rules), UploadBundle()
    ruling.require_budget()
    find_frontier(ruling, None)
    arguments = {key: value for key, value in data.items() if value}
    bundle.add_data(arguments, for_detector=ruling.task == "detect")
    arguments["rules"] = bundle.add("rules", BUILT_IN.get(rules, rules))
    if ruling.frontier.baseline:
        arguments["baseline"] = bundle.add("baseline", ruling.frontier.baseline)
    if ruling.runtime:
        arguments["runtimes"] = ruling.runtime
    files = {}
    for file_name, path in bundle.paths.items():
        try:
            with path.open("rb") as file:
                files[file_name] = store(database, file, holder=f"challenge {name}")
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    challenge = challenges.insert().values(
        name=name,
        device_class=require_name("a class", device_class),
        daily_quota=quota,
        metric=ruling.metric,
        arguments=json.dumps(arguments),
        files=json.dumps(files),
    )
    database.change(challenge)
    return len(files)


def find_challenge(database: Database, name: str) -> Any:
    """Without its list of files, which may be long."""
    columns = [column for column in challenges.c if column is not challenges.c.files]
    if found := name.isprintable() and database.row(sa.select(*columns).filter_by(name=name)):
        return found
    raise RefusalError(
        NOT_FOUND, f'there is no challenge "{name}". `edgegauge lab status` lists them.'
    )


def scoring_task(database: Database, challenge: str, model: str, files: Mapping[str, str]) -> Task:
    found = database.row(
        sa.select(challenges.c.arguments, challenges.c.files).filter_by(name=challenge)
    )
    own = {ENTRY + name: digest for name, digest in files.items()}
    arguments = json.loads(found.arguments)
    arguments["models"] = [ENTRY + model if model in files else model]
    return Task("score", arguments, json.loads(found.files) | own)


def validating_task(scoring: Task) -> Task:
    """It gets none of the data, and the runtime's usual backend, since it runs on the server."""
    given = scoring.arguments
    runtime = re.split("[:,]", given.get("runtimes", ""))[0]
    files = {
        name: digest for name, digest in scoring.files.items() if name.startswith((ENTRY, "rules/"))
    }
    arguments = {"models": given["models"], "rules": given["rules"], "runtimes": runtime or ()}
    return Task("validate", arguments, files)


def conceal(record: Record) -> str:
    """Leaves nothing about single samples or classes, and nothing that the model itself could
    write. Returns what was said of failures, for the administrator."""
    said = [row.reason for row in record.rows if row.reason] + record.warnings
    record.warnings = []
    for model in record.models:
        for each in model.requirements:
            # The shapes of outputs, too, may depend on the data.
            each.found = each.expected if each.met else HIDDEN
        if model.data:
            said += model.data.hints
            model.data.source, model.data.labelling = "the challenge's data", ""
            model.data.unreadable, model.data.hints = [], []
    for row in record.rows:
        row.reason = row.reason and HIDDEN
        row.log = None
        row.check = Check(verdict=row.check.verdict)
        if row.accuracy:
            row.accuracy.classes, row.accuracy.mistakes, row.accuracy.outcomes = [], [], None
        for generation in row.generations:
            generation.warmup_ns, generation.turns_ns = [], []
    return " ".join(said)
