"""Deleting jobs, and what that frees, on SQLite and on PostgreSQL."""

import io
import time

import pytest
import sqlalchemy as sa
from rigs.lab import RULES
from support import FIXTURES

import edgegauge
from edgegauge.lab import accounts, challenges, files, queue, tables, views
from edgegauge.lab.deletion import delete_job, expire
from edgegauge.lab.refusal import RefusalError

ADMIN = accounts.Caller("admin", "admin")
ROOM = 3000


def add(database, owner, content, challenge=None):
    accounts.make_token(database, owner, None)
    digest = files.store(database, io.BytesIO(content), owner, ROOM)
    return queue.admit(database, owner, "run", {"models": ["m"]}, {"m": digest}, "phone", challenge)


def ended(database, *arguments):
    queue.cancel(database, job := add(database, *arguments))
    return job


def contents(database):
    return {row.content for row in database.rows(sa.select(tables.chunks))}


def test_deleting_frees_the_files_that_nobody_else_uses(database):
    shared, own = b"s" * 1000, b"o" * 2000
    first, second, third = (ended(database, "ci", each) for each in (shared, shared, own))
    theirs = add(database, "other", shared)
    with pytest.raises(RefusalError, match="lab delete"):
        add(database, "ci", b"n" * 2000)
    with pytest.raises(RefusalError, match="Cancel it first"):
        delete_job(database, theirs, "other")

    for job, left in ((first, 3000), (third, 1000), (second, 0)):
        delete_job(database, job, "ci")
        assert views.stored_bytes(database, accounts.Caller("ci", "member")) == left
    assert contents(database) == {shared}
    assert [job.id for job in views.list_jobs(database, ADMIN)] == [theirs]
    add(database, "ci", b"n" * ROOM)


def test_it_returns_no_quota_and_spares_leaderboards_and_a_challenges_data(
    database, pictures, tmp_path
):
    (tmp_path / "cup.toml").write_text(RULES)
    challenges.add_challenge(
        database, "cup", tmp_path / "cup.toml", "phone", 3, data=pictures.folder
    )
    cup, data = challenges.find_challenge(database, "cup"), contents(database)
    record = edgegauge.load_record(FIXTURES / "released/format1/score.json")
    best, later = (add(database, "team", each, cup) for each in (b"model", RULES.encode()))
    for job in (best, later):
        queue.finish(database, job, 1, record, "")
    with pytest.raises(RefusalError, match="leaderboard"):
        delete_job(database, best, "team")

    expire(database, time.time() + 1)
    assert [job.id for job in views.list_jobs(database, ADMIN)] == [best]
    assert contents(database) == data | {b"model"}
    assert views.list_challenges(database, accounts.Caller("team", "entrant"))[0].left_today == 1


def test_expiry_takes_only_what_ended_before(database):
    ended(database, "ci", b"old")
    waiting, moment = add(database, "ci", b"waiting"), time.time()
    recent = ended(database, "ci", b"recent")
    expire(database, moment)
    assert [job.id for job in views.list_jobs(database, ADMIN)] == [recent, waiting]
    assert contents(database) == {b"waiting", b"recent"}


def test_files_that_never_became_a_job_make_room_after_a_while(database):
    accounts.make_token(database, "ci", None)
    refused = files.store(database, io.BytesIO(b"r" * ROOM), "ci", ROOM)
    with pytest.raises(RefusalError):
        add(database, "ci", b"next")
    database.change(tables.uploads.update().values(sent=time.time() - 2 * files.GRACE_SECONDS))
    add(database, "ci", b"next")
    assert contents(database) == {b"next"}
    with pytest.raises(RefusalError, match="deleted meanwhile"):
        queue.admit(database, "ci", "run", {"models": ["m"]}, {"m": refused}, "phone")
