"""What a caller may see of the lab. The API and the pages both show these."""

import gzip
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from edgegauge.lab.accounts import Caller
from edgegauge.lab.challenges import find_challenge
from edgegauge.lab.database import Database
from edgegauge.lab.queue import folded, quota_used
from edgegauge.lab.refusal import CONFLICT, NOT_FOUND, RefusalError
from edgegauge.lab.tables import challenges, devices, jobs, results, standings, tokens, users
from edgegauge.report.text import safe

JOBS_A_PAGE, PLACES_SHOWN = 50, 200
MAX_SEARCH_WORDS = 8
# The text to search starts with the title.
ORDERS: dict[str, sa.ColumnElement[Any]] = {
    "model": jobs.c.search_text,
    "state": sa.func.coalesce(sa.func.nullif(jobs.c.outcome, "succeeded"), jobs.c.state),
    "for": sa.func.coalesce(jobs.c.challenge, jobs.c.kind) + jobs.c.device_class,
    "result": sa.func.coalesce(jobs.c.message, ""),
    "submitted": jobs.c.number,
}


class Job(BaseModel):
    """Times are seconds since 1970. `place` counts from 1 among those queued for its class."""

    id: str
    number: int
    owner: str
    kind: str
    title: str
    challenge: str | None
    device_class: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    # Of one that is done: whether all of it worked, some of it, or nothing.
    outcome: Literal["succeeded", "incomplete", "no result"] | None = None
    place: int | None
    # Why no device can take it now, if none can.
    waiting_because: str | None = None
    # Whether it counts against a challenge's quota.
    is_charged: bool = False
    # Whether it holds a place on a leaderboard, and so cannot be deleted.
    is_ranked: bool = False
    # The administrator's reason, if it was taken off its leaderboard.
    disqualified: str | None = None
    tries: int
    device: str | None
    message: str | None
    private_message: str | None = None
    submitted: float
    started: float | None
    finished: float | None


class Device(BaseModel):
    name: str
    device_class: str
    description: str
    state: Literal["ready", "busy", "out", "offline"]
    out_because: str | None
    failures: int
    control_ms: float | None
    usual_control_ms: float | None


class Challenge(BaseModel):
    name: str
    device_class: str
    metric: str
    daily_quota: int
    left_today: int
    # Since when it takes no entries.
    closed: float | None = None


class Standing(BaseModel):
    """An entrant's best. Only its owner learns which job it was."""

    rank: int
    owner: str
    value: float
    accuracy: float
    mean_ms: float
    submitted: float
    job: str | None


def list_jobs(
    database: Database,
    caller: Caller,
    before: int | None = None,
    search: str = "",
    state: str = "",
    count: int = JOBS_A_PAGE,
    sort: str = "",
    skip: int = 0,
) -> list[Job]:
    """The newest first, and with `before` those under that number.

    `sort` is a key of ORDERS, after a minus for the reverse.
    """
    query = _jobs_of(caller).where(*[] if before is None else [jobs.c.number < before])
    texts = jobs.c["id", "kind", "device", "state", "outcome"]
    for word in safe(search).split()[:MAX_SEARCH_WORDS]:
        found = [text.icontains(word, autoescape=True) for text in texts]
        query = query.where(
            sa.or_(jobs.c.search_text.contains(folded(word), autoescape=True), *found)
        )
    if state:
        query = query.where((jobs.c.state == safe(state)) | (jobs.c.outcome == safe(state)))
    if (order := ORDERS.get(sort.removeprefix("-"))) is not None:
        query = query.order_by(order.desc() if sort.startswith("-") else order)
    query = query.order_by(jobs.c.number.desc()).offset(skip).limit(count)
    return _as_jobs(database, database.rows(query))


def find_job(database: Database, caller: Caller, job: str) -> Job:
    """Someone else's is as unknown as one that does not exist."""
    if job.isalnum() and (found := database.rows(_jobs_of(caller).where(jobs.c.id == job))):
        return _as_jobs(database, found)[0]
    raise RefusalError(
        NOT_FOUND,
        f'you have no job "{job}". It may have been deleted. `edgegauge lab status` lists yours.',
    )


def _as_jobs(database: Database, rows: list[Any]) -> list[Job]:
    found = [Job(**row._mapping) for row in rows]
    waiting = [job for job in found if job.state == "queued"]
    known = list_devices(database) if waiting else []
    for job in waiting:
        job.waiting_because = why_no_device(job.device_class, known)
    return found


def why_no_device(device_class: str, known: Sequence[Device]) -> str | None:
    states = {each.state for each in known if each.device_class == device_class}
    if not states:
        return (
            f"the lab has no device of the class {device_class}. Ask its administrator to add one"
        )
    if states & {"ready", "busy"}:
        return None
    words = " or ".join({"out": "out of service"}.get(state, state) for state in sorted(states))
    return f"every device of the class {device_class} is {words}. It starts when one is back"


def stored_bytes(database: Database, caller: Caller) -> int:
    return int(database.row(sa.select(users.c.stored_bytes).filter_by(name=caller.name))[0])


def find_record(database: Database, caller: Caller, job: str) -> bytes:
    state = find_job(database, caller, job).state
    if found := database.row(sa.select(results.c.record).filter_by(job=job)):
        return gzip.decompress(found.record)
    raise RefusalError(CONFLICT, f"the job is {state}, and has no record.")


def list_devices(database: Database) -> list[Device]:
    busy = {
        row.device for row in database.rows(sa.select(jobs.c.device).filter_by(state="running"))
    }

    def state(row: Any) -> str:
        if not row.session:
            return "offline"
        if row.out_because:
            return "out"
        return "busy" if row.name in busy else "ready"

    rows = database.rows(sa.select(devices).order_by(devices.c.device_class, devices.c.name))
    return [Device.model_validate({**row._mapping, "state": state(row)}) for row in rows]


def list_challenges(database: Database, caller: Caller) -> list[Challenge]:
    terms = challenges.c["name", "device_class", "metric", "daily_quota", "closed"]
    rows = database.rows(sa.select(*terms).order_by(challenges.c.name))
    with database.engine.connect() as connection:
        return [
            Challenge(
                **row._mapping,
                left_today=max(0, row.daily_quota - quota_used(connection, caller.name, row.name)),
            )
            for row in rows
        ]


def leaderboard(database: Database, caller: Caller, challenge: str) -> list[Standing]:
    """The first places, and the caller's own. Ties go to the earlier submission.

    An entrant whose tokens are all revoked has no place.
    """
    own_tokens = sa.exists().where(tokens.c.owner == standings.c.owner)
    is_revoked = own_tokens & ~own_tokens.where(tokens.c.revoked.is_(None))
    ours = sa.select(standings).filter_by(challenge=find_challenge(database, challenge).name)
    ours = ours.where(~is_revoked)
    top = database.rows(
        ours.order_by(standings.c.value.desc(), standings.c.submitted).limit(PLACES_SHOWN)
    )
    ranked = list(enumerate(top, 1))
    if all(row.owner != caller.name for row in top) and (
        own := database.row(ours.filter_by(owner=caller.name))
    ):
        is_ahead = (standings.c.value > own.value) | (
            (standings.c.value == own.value) & (standings.c.submitted < own.submitted)
        )
        (ahead,) = database.row(ours.where(is_ahead).with_only_columns(sa.func.count()))
        ranked.append((ahead + 1, own))
    found = [Standing(**row._mapping, rank=rank) for rank, row in ranked]
    for each in found:
        if each.owner != caller.name and caller.role != "admin":
            each.job = None
    return found


def _jobs_of(caller: Caller) -> sa.Select[Any]:
    others, is_admin = jobs.alias(), caller.role == "admin"
    is_ahead = (
        (others.c.state == "queued")
        & (others.c.device_class == jobs.c.device_class)
        & (others.c.number <= jobs.c.number)
    )
    place = sa.case(
        (jobs.c.state == "queued", sa.select(sa.func.count()).where(is_ahead).scalar_subquery())
    )
    names = [
        name
        for name in Job.model_fields
        if name in jobs.c and (is_admin or name != "private_message")
    ]
    is_best = sa.exists().where(
        standings.c.challenge == jobs.c.challenge,
        standings.c.owner == jobs.c.owner,
        standings.c.job == jobs.c.id,
    )
    derived = place.label("place"), is_best.label("is_ranked")
    return sa.select(*(jobs.c[name] for name in names), *derived).where(
        jobs.c.deleted.is_(None), *[] if is_admin else [jobs.c.owner == caller.name]
    )
