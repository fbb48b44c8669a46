"""What an administrator can do to a challenge and its entries."""

import gzip
import time

import sqlalchemy as sa

from edgegauge.engine.saving import read_record
from edgegauge.lab import files, queue
from edgegauge.lab.challenges import find_challenge
from edgegauge.lab.database import Database
from edgegauge.lab.deletion import delete_job
from edgegauge.lab.refusal import CONFLICT, INVALID, NOT_FOUND, RefusalError
from edgegauge.lab.tables import challenges, jobs, results, standings

MAX_REASON = 500


def disqualify(database: Database, job: str, reason: str) -> None:
    """Take an entry off its leaderboard. Its owner's next best one takes its place."""
    if not (reason := reason.strip()) or not reason.isprintable() or len(reason) > MAX_REASON:
        raise RefusalError(
            INVALID, f"give a reason of up to {MAX_REASON} characters, which the entrant will see."
        )
    is_entry = jobs.c.challenge.is_not(None) & jobs.c.deleted.is_(None)
    entry = sa.select(jobs.c.owner, jobs.c.challenge).where(jobs.c.id == job, is_entry)
    if not (found := job.isalnum() and database.row(entry)):
        raise RefusalError(NOT_FOUND, f'there is no entry "{job}". A leaderboard shows their ids.')
    queue.cancel(database, job)
    place = {"challenge": found.challenge, "owner": found.owner}
    with database.engine.begin() as connection:
        files.lock_user(connection, found.owner)
        connection.execute(jobs.update().filter_by(id=job).values(disqualified=reason))
        connection.execute(standings.delete().filter_by(job=job))
        others = sa.select(jobs.c.id, jobs.c.submitted).filter_by(**place, disqualified=None)
        for other, submitted in connection.execute(others).all():
            if stored := connection.scalar(sa.select(results.c.record).filter_by(job=other)):
                record = read_record(gzip.decompress(stored), other)
                queue.offer_score(
                    database, connection, record, job=other, submitted=submitted, **place
                )


def set_closed(database: Database, name: str, is_closed: bool) -> None:
    """A closed challenge takes no more entries. Those that wait are still scored."""
    chosen = challenges.update().filter_by(name=find_challenge(database, name).name)
    database.change(chosen.values(closed=time.time() if is_closed else None))


def remove_challenge(database: Database, name: str) -> int:
    """Delete it with its data, its leaderboard and its entries. Return how many those were."""
    if not find_challenge(database, name).closed:
        raise RefusalError(CONFLICT, f"{name} is open. Close it first.")
    entries = database.rows(sa.select(jobs.c.id, jobs.c.owner).filter_by(challenge=name))
    for job, _ in entries:
        queue.cancel(database, job)
    database.change(standings.delete().filter_by(challenge=name))
    for job, owner in entries:
        delete_job(database, job, owner)
    with database.engine.begin() as connection:
        connection.execute(jobs.delete().filter_by(challenge=name))
        connection.execute(challenges.delete().filter_by(name=name))
        files.release_holder(database, connection, f"challenge {name}")
    return len(entries)
