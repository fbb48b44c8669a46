"""A job's life. Each change is one transaction, and that includes DBOS's part in it."""

import gzip
import json
import secrets
import time
import unicodedata
from typing import Any

import sqlalchemy as sa
from dbos import WorkflowSerializationFormat

from edgegauge.files.home import Home
from edgegauge.lab.database import PROTOCOL, Database
from edgegauge.lab.files import hold, lock_user
from edgegauge.lab.refusal import CONFLICT, TOO_MANY, RefusalError
from edgegauge.lab.tables import jobs, results, standings
from edgegauge.record.files import to_json
from edgegauge.record.schema import Record
from edgegauge.report.text import safe

WORKFLOW = "attempt"
OPEN = ("queued", "running")
MAX_TRIES, MAX_WAITING = 3, 2000
DAY_SECONDS, MAX_MESSAGE = 86_400, 2000


def queue_of(device_class: str) -> str:
    return f"class {device_class}"


def workflow_id(job: str, ticket: int) -> str:
    return f"{job}-{ticket}"


def folded(text: str) -> str:
    """Return it as it is searched, whatever its case and however its accents are composed."""
    return unicodedata.normalize("NFKC", text).casefold()


def quota_used(connection: sa.Connection, owner: str, challenge: str) -> int:
    """Since midnight, UTC."""
    midnight = time.time() // DAY_SECONDS * DAY_SECONDS
    today = (
        sa.select(sa.func.count())
        .select_from(jobs)
        .filter_by(owner=owner, challenge=challenge, is_charged=True)
    )
    return connection.scalar(today.where(jobs.c.submitted >= midnight)) or 0


def require_room(connection: sa.Connection, owner: str, challenge: Any) -> None:
    if challenge and challenge.closed:
        raise RefusalError(CONFLICT, f"{challenge.name} is closed, and takes no more entries.")
    if challenge and quota_used(connection, owner, challenge.name) >= challenge.daily_quota:
        raise RefusalError(
            TOO_MANY,
            f"you have used today's quota of {challenge.daily_quota} for {challenge.name}. It "
            "renews at midnight, UTC.",
        )
    waiting = sa.select(jobs.c.owner).filter_by(state="queued").subquery()
    own = sa.select(sa.func.count().filter(waiting.c.owner == owner))
    if (connection.scalar(own) or 0) >= MAX_WAITING:
        raise RefusalError(TOO_MANY, f"you have {MAX_WAITING} jobs waiting. Let some finish first.")


def admit(
    database: Database,
    owner: str,
    kind: str,
    arguments: dict[str, Any],
    files: dict[str, str],
    device_class: str,
    challenge: Any = None,
    submission_key: str | None = None,
) -> str:
    title = ", ".join(name.rpartition("/")[2] for name in arguments["models"])
    job = jobs.insert().values(
        id=secrets.token_hex(8),
        owner=owner,
        kind=kind,
        title=title,
        device_class=device_class,
        challenge=challenge and challenge.name,
        is_charged=bool(challenge),
        state="queued",
        ticket=1,
        tries=0,
        submitted=time.time(),
        arguments=json.dumps(arguments),
        files=json.dumps(files),
        submission_key=submission_key,
        search_text=folded(f"{title} {owner} {challenge.name if challenge else ''} {device_class}"),
    )
    with database.engine.begin() as connection:
        lock_user(connection, owner)
        if earlier := job_with_key(connection, owner, submission_key):
            return earlier
        require_room(connection, owner, challenge)
        admitted = _enqueue(database, connection, job)
        hold(connection, admitted, owner, files.values())
        return admitted


def job_with_key(connection: sa.Connection, owner: str, key: str | None) -> str | None:
    query = sa.select(jobs.c.id).filter_by(owner=owner, submission_key=key)
    return connection.scalar(query) if key else None


def claim(database: Database, job: str, ticket: int, device: str) -> Any:
    """None if it was cancelled, or has gone to another."""
    with database.engine.begin() as connection:
        start = _held(job, ticket).filter_by(state="queued")
        connection.execute(
            start.values(
                state="running",
                device=device,
                started=time.time(),
                tries=jobs.c.tries + 1,
                message=None,
            )
        )
        return connection.execute(
            sa.select(jobs).filter_by(id=job, ticket=ticket, state="running", device=device)
        ).first()


def report_progress(database: Database, job: str, ticket: int, text: str) -> bool:
    """Whether it is still wanted."""
    return bool(database.change(_held(job, ticket).values(message=_tidy(text))))


def finish(
    database: Database,
    job: str,
    ticket: int,
    record: Record | None,
    message: str,
    private: str = "",
) -> None:
    """Without a record it failed, by its own fault."""
    ending = _held(job, ticket).values(
        state="done" if record else "failed",
        outcome=record and _outcome_of(record),
        finished=time.time(),
        message=_tidy(message),
        private_message=_tidy(private),
    )
    with database.engine.begin() as connection:
        found = connection.execute(
            ending.returning(jobs.c.challenge, jobs.c.owner, jobs.c.submitted)
        ).first()
        if not found or not record:
            return
        connection.execute(
            results.insert().values(job=job, record=gzip.compress(to_json(record), 1))
        )
        if found.challenge:
            offer_score(database, connection, record, job=job, **found._asdict())


def offer_score(
    database: Database,
    connection: sa.Connection,
    record: Record,
    *,
    job: str,
    challenge: str,
    owner: str,
    submitted: float,
) -> None:
    """Put an entry on the leaderboard, if it is its owner's best."""
    score = next((row.score for row in record.rows if row.score), None)
    if not score or score.value is None:
        return
    entry = {
        "job": job,
        "value": score.value,
        "accuracy": score.on_classified,
        "mean_ms": score.mean_ms,
        "submitted": submitted,
    }
    # Of equal scores the earlier submission stands.
    is_better = (standings.c.value < score.value) | (
        (standings.c.value == score.value) & (standings.c.submitted > submitted)
    )
    best = database.insert(standings).values(challenge=challenge, owner=owner, **entry)
    connection.execute(
        best.on_conflict_do_update(
            index_elements=["challenge", "owner"], set_=entry, where=is_better
        )
    )


def retry(database: Database, job: str, ticket: int, cause: str, private: str = "") -> None:
    """After a fault of the lab's. It keeps its place in the queue, or costs no quota."""
    with database.engine.begin() as connection:
        held = _held(job, ticket).values(private_message=_tidy(private))
        giving_up = _tidy(f"it was tried {MAX_TRIES} times, and the last time {cause}")
        connection.execute(
            held.where(jobs.c.tries >= MAX_TRIES).values(
                state="failed", finished=time.time(), is_charged=False, message=giving_up
            )
        )
        message = _tidy(f"again, since {cause}")
        again = held.values(state="queued", ticket=ticket + 1, device=None, message=message)
        _enqueue(database, connection, again)


def cancel(database: Database, job: str) -> bool:
    """One that never started costs no quota. A running one is stopped by its device."""
    refund = jobs.c.is_charged & (jobs.c.tries > 0)
    ending = jobs.update().where(jobs.c.id == job, jobs.c.state.in_(OPEN))
    ending = ending.values(state="cancelled", finished=time.time(), is_charged=refund, message=None)
    return bool(database.change(ending))


def _outcome_of(record: Record) -> str:
    if record.succeeded:
        return "succeeded"
    has_result = record.kind != "score" and any(row.status == "ok" for row in record.rows)
    return "incomplete" if has_result else "no result"


def _held(job: str, ticket: int) -> sa.Update:
    return jobs.update().where(jobs.c.id == job, jobs.c.ticket == ticket, jobs.c.state.in_(OPEN))


def _enqueue(database: Database, connection: sa.Connection, change: sa.Insert | sa.Update) -> str:
    job = connection.execute(
        change.returning(jobs.c.id, jobs.c.ticket, jobs.c.number, jobs.c.device_class)
    ).first()
    if job:
        database.queue.enqueue_in_transaction(
            connection,
            {
                "workflow_name": WORKFLOW,
                "queue_name": queue_of(job.device_class),
                "workflow_id": workflow_id(job.id, job.ticket),
                "app_version": PROTOCOL,
                "priority": job.number,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            job.id,
            job.ticket,
        )
    return job.id if job else ""


def _tidy(text: str) -> str | None:
    return safe(Home().hide(text))[:MAX_MESSAGE] or None
