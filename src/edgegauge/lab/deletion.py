"""Deletes jobs with their results and files: on request, and when they expire."""

import logging
import threading
import time

import sqlalchemy as sa

from edgegauge.lab import files, queue
from edgegauge.lab.database import Database
from edgegauge.lab.refusal import CONFLICT, RefusalError
from edgegauge.lab.tables import file_uses, jobs, results, standings, uploads, users

MAX_SWEEP_SECONDS, JOBS_A_QUERY = 600.0, 200


def delete_job(database: Database, job: str, owner: str) -> None:
    with database.engine.begin() as connection:
        files.lock_user(connection, owner)
        found = connection.execute(
            sa.select(jobs.c.state, jobs.c.challenge, jobs.c.ticket).filter_by(id=job)
        ).first()
        if not found:
            return
        if found.state in queue.OPEN:
            raise RefusalError(CONFLICT, f"the job is {found.state}. Cancel it first.")
        if connection.execute(sa.select(standings.c.job).filter_by(job=job)).first():
            raise RefusalError(
                CONFLICT,
                "the job holds a place on a leaderboard, so it is kept as proof. Delete others.",
            )
        connection.execute(results.delete().filter_by(job=job))
        its_own = connection.scalars(
            file_uses.delete().filter_by(holder=job).returning(file_uses.c.sha256)
        ).all()
        for start in range(0, len(its_own), files.HASHES_A_QUERY):
            which = uploads.c.sha256.in_(its_own[start : start + files.HASHES_A_QUERY])
            files.release(database, connection, owner, which)
        emptied = {
            "title": "",
            "arguments": "{}",
            "files": "{}",
            "message": None,
            "private_message": None,
            "submission_key": None,
            "search_text": None,
        }
        kept = jobs.update().values(deleted=time.time(), **emptied)
        connection.execute((kept if found.challenge else jobs.delete()).filter_by(id=job))
    tickets = [queue.workflow_id(job, ticket) for ticket in range(1, found.ticket + 1)]
    for each in database.queue.list_workflows(
        workflow_ids=tickets, status="SUCCESS", load_input=False, load_output=False
    ):
        database.queue.delete_workflow(each.workflow_id)


def expire(database: Database, before: float) -> None:
    """Jobs that ended before that time, and files that were sent before it and never used."""
    is_ranked = sa.exists().where(standings.c.job == jobs.c.id)
    old = sa.select(jobs.c.id, jobs.c.owner).where(
        jobs.c.finished < before, jobs.c.deleted.is_(None), ~is_ranked
    )
    while found := database.rows(old.limit(JOBS_A_QUERY)):
        for job, owner in found:
            delete_job(database, job, owner)
    for (owner,) in database.rows(sa.select(users.c.name).where(users.c.stored_bytes > 0)):
        files.release_unused(database, owner, min(before, time.time() - files.GRACE_SECONDS))


def keep_expiring(database: Database, seconds: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            expire(database, time.time() - seconds)
        # It must outlive whatever an outage raises.
        except Exception as error:
            logging.getLogger(__name__).warning(
                "old jobs could not be deleted: %s", str(error).partition("\n")[0]
            )
        stop.wait(min(seconds, MAX_SWEEP_SECONDS))
