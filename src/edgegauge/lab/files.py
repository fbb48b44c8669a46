"""Files in the database, by their hashes."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from edgegauge import limits
from edgegauge.envs.cache import cached
from edgegauge.envs.cache_lock import using_cache
from edgegauge.errors import EdgegaugeError
from edgegauge.lab.database import Database
from edgegauge.lab.refusal import INVALID, TOO_LARGE, RefusalError
from edgegauge.lab.tables import chunks, file_uses, uploads, users

CHUNK_BYTES = 4 * limits.MIB
HASHES_A_QUERY = 500
# What a file costs besides its bytes, so that empty ones are not free.
MIN_CHARGE = 256
# An upload has this long to become part of a job.
GRACE_SECONDS = 3600
CONTENTS_LOCK = 0x6564_6766


def store(
    database: Database, file: Any, owner: str | None = None, allowance: int = 0, *, holder: str = ""
) -> str:
    """An `owner` may keep `allowance` bytes in all. A challenge's files have a `holder` instead."""
    try:
        return _store(database, file, owner, allowance, holder)
    except RefusalError:
        # What was sent for submissions that were refused must not fill the allowance for good.
        if not owner or not release_unused(database, owner, time.time() - GRACE_SECONDS):
            raise
    return _store(database, file, owner, allowance, holder)


def _store(database: Database, file: Any, owner: str | None, allowance: int, holder: str) -> str:
    file.seek(0)
    digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.seek(0, os.SEEK_END)
    file.seek(0)
    with database.engine.begin() as connection:
        if owner is None:
            use = database.insert(file_uses).values(holder=holder, sha256=digest)
            connection.execute(use.on_conflict_do_nothing())
        else:
            lock_user(connection, owner)
            renewal = uploads.update().filter_by(owner=owner, sha256=digest)
            if connection.execute(renewal.values(sent=time.time())).rowcount:
                return digest
            _charge(connection, owner, size, allowance)
            connection.execute(
                uploads.insert().values(owner=owner, sha256=digest, bytes=size, sent=time.time())
            )
        _lock_contents(database, connection, exclusive=False)
        for number in range(max(1, -(-size // CHUNK_BYTES))):
            chunk = database.insert(chunks).values(
                sha256=digest, number=number, content=file.read(CHUNK_BYTES)
            )
            connection.execute(chunk.on_conflict_do_nothing())
    return digest


def _charge(connection: sa.Connection, owner: str, size: int, allowance: int) -> None:
    total = users.c.stored_bytes + max(size, MIN_CHARGE)
    charge = users.update().where(users.c.name == owner, total <= allowance)
    if not connection.execute(charge.values(stored_bytes=total)).rowcount:
        raise RefusalError(
            TOO_LARGE,
            f"your files would pass {limits.describe_bytes(allowance)} in all. Delete old jobs, on "
            "their pages or with `edgegauge lab delete JOB`.",
        )


def lock_user(connection: sa.Connection, owner: str) -> None:
    """A write that changes nothing, so that a user's uploads, jobs and deletions come in turn."""
    connection.execute(users.update().filter_by(name=owner).values(role=users.c.role))


def hold(connection: sa.Connection, job: str, owner: str, digests: Iterable[str]) -> None:
    """Keeps the files for as long as the job is kept."""
    if not (rows := [{"holder": job, "owner": owner, "sha256": each} for each in set(digests)]):
        return
    connection.execute(file_uses.insert(), rows)
    is_there = sa.exists().where(uploads.c.owner == owner, uploads.c.sha256 == file_uses.c.sha256)
    if connection.execute(sa.select(file_uses).where(file_uses.c.holder == job, ~is_there)).first():
        raise RefusalError(INVALID, "one of its files was deleted meanwhile. Submit it again.")


def release_unused(database: Database, owner: str, sent_before: float) -> int:
    with database.engine.begin() as connection:
        lock_user(connection, owner)
        return release(
            database, connection, owner, sa.func.coalesce(uploads.c.sent, 0) < sent_before
        )


def release_these(database: Database, owner: str, digests: Iterable[str]) -> None:
    """Those that no job of their owner's uses."""
    with database.engine.begin() as connection:
        lock_user(connection, owner)
        for some in _batches([*digests]):
            release(database, connection, owner, uploads.c.sha256.in_(some))


def release_holder(database: Database, connection: sa.Connection, holder: str) -> None:
    uses = file_uses.delete().filter_by(holder=holder).returning(file_uses.c.sha256)
    _drop_orphans(database, connection, connection.scalars(uses).all())


def unused_bytes(database: Database, owner: str) -> int:
    total = sa.select(sa.func.sum(uploads.c.bytes)).where(
        uploads.c.owner == owner, ~_is_used(owner)
    )
    return int(database.row(total)[0] or 0)


def release(
    database: Database, connection: sa.Connection, owner: str, which: sa.ColumnElement[bool]
) -> int:
    """Those of a locked user's uploads that no job of theirs uses. Returns how many there were."""
    unused = uploads.delete().where(uploads.c.owner == owner, which, ~_is_used(owner))
    if not (gone := connection.execute(unused.returning(uploads.c.sha256, uploads.c.bytes)).all()):
        return 0
    left = users.c.stored_bytes - sum(max(size, MIN_CHARGE) for _, size in gone)
    connection.execute(users.update().filter_by(name=owner).values(stored_bytes=left))
    _drop_orphans(database, connection, [digest for digest, _ in gone])
    return len(gone)


def _is_used(owner: str) -> sa.Exists:
    return sa.exists().where(file_uses.c.sha256 == uploads.c.sha256, file_uses.c.owner == owner)


def _batches(digests: Sequence[str]) -> Iterator[Sequence[str]]:
    return (digests[n : n + HASHES_A_QUERY] for n in range(0, len(digests), HASHES_A_QUERY))


def _drop_orphans(database: Database, connection: sa.Connection, digests: Sequence[str]) -> None:
    _lock_contents(database, connection, exclusive=True)
    is_orphan = [
        ~sa.exists().where(each.c.sha256 == chunks.c.sha256) for each in (uploads, file_uses)
    ]
    for some in _batches(digests):
        connection.execute(chunks.delete().where(chunks.c.sha256.in_(some), *is_orphan))


def _lock_contents(database: Database, connection: sa.Connection, *, exclusive: bool) -> None:
    """Or a deletion could remove what another user is uploading. SQLite has one writer."""
    if not database.is_sqlite:
        lock = sa.func.pg_advisory_xact_lock if exclusive else sa.func.pg_advisory_xact_lock_shared
        connection.execute(sa.select(lock(CONTENTS_LOCK)))


def sizes_of(database: Database, owner: str, digests: Iterable[str]) -> dict[str, int]:
    """Of those that this user has sent."""
    found: dict[str, int] = {}
    for some in _batches([*{*digests}]):
        is_wanted = uploads.c.sha256.in_(some)
        sizes = sa.select(uploads.c.sha256, uploads.c.bytes)
        found.update(database.rows(sizes.where(uploads.c.owner == owner, is_wanted)))
    return found


@using_cache()
def lay_out(database: Database, files: Mapping[str, str], folder: Path) -> None:
    """Each under its name, which has been checked to stay inside the folder."""
    for name, digest in files.items():
        kept = cached("lab", digest, partial(_fetch, database, digest)) / "content"
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        try:
            os.link(kept, path)
        except OSError:
            shutil.copyfile(kept, path)


def _fetch(database: Database, digest: str, folder: Path) -> None:
    whole = hashlib.sha256()
    with (folder / "content").open("wb") as file:
        for number in count():
            chunk = database.row(
                sa.select(chunks.c.content).filter_by(sha256=digest, number=number)
            )
            if chunk is None:
                break
            file.write(chunk.content)
            whole.update(chunk.content)
    if whole.hexdigest() != digest:
        raise EdgegaugeError(f"the stored file {digest} is damaged. Restore the database.")
    (folder / "content").chmod(0o400)
