"""What a caller may see of the lab. The API and the pages both show these."""

import gzip
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from edgegauge.lab.accounts import Caller
from edgegauge.lab.challenges import find_challenge
from edgegauge.lab.database import Database
from edgegauge.lab.queue import quota_used
from edgegauge.lab.refusal import CONFLICT, NOT_FOUND, RefusalError
from edgegauge.lab.tables import challenges, devices, jobs, results, standings

JOBS_A_PAGE, PLACES_SHOWN = 50, 200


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
    place: int | None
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


class Standing(BaseModel):
    """An entrant's best. Only its owner learns which job it was."""

    rank: int
    owner: str
    value: float
    accuracy: float
    mean_ms: float
    submitted: float
    job: str | None


def list_jobs(database: Database, caller: Caller, before: int | None = None) -> list[Job]:
    """The newest first, and with `before` those under that number."""
    query = _jobs_of(caller).where(*[] if before is None else [jobs.c.number < before])
    return [
        Job(**row._mapping)
        for row in database.rows(query.order_by(jobs.c.number.desc()).limit(JOBS_A_PAGE))
    ]


def find_job(database: Database, caller: Caller, job: str) -> Job:
    """Someone else's is as unknown as one that does not exist."""
    if found := job.isalnum() and database.row(_jobs_of(caller).where(jobs.c.id == job)):
        return Job(**found._mapping)
    raise RefusalError(NOT_FOUND, f'you have no job "{job}". `edgegauge lab status` lists yours.')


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
        return (
            "offline"
            if not row.session
            else "out"
            if row.out_because
            else "busy"
            if row.name in busy
            else "ready"
        )

    rows = database.rows(sa.select(devices).order_by(devices.c.device_class, devices.c.name))
    return [Device.model_validate({**row._mapping, "state": state(row)}) for row in rows]


def list_challenges(database: Database, caller: Caller) -> list[Challenge]:
    terms = (
        challenges.c.name,
        challenges.c.device_class,
        challenges.c.metric,
        challenges.c.daily_quota,
    )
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
    """The first places, and the caller's own. Ties go to the earlier submission."""
    ours = sa.select(standings).filter_by(challenge=find_challenge(database, challenge).name)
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
        ranked.append(
            (database.row(ours.where(is_ahead).with_only_columns(sa.func.count()))[0] + 1, own)
        )
    return [
        Standing(
            **{
                **row._mapping,
                "rank": rank,
                "job": row.job if row.owner == caller.name or caller.role == "admin" else None,
            }
        )
        for rank, row in ranked
    ]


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
    return sa.select(*(jobs.c[name] for name in names), place.label("place")).where(
        *[] if is_admin else [jobs.c.owner == caller.name]
    )
