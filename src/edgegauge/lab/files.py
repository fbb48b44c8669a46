"""Files in the database, by their hashes."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from edgegauge import limits
from edgegauge.envs.cache import cached
from edgegauge.errors import EdgegaugeError
from edgegauge.lab.database import Database
from edgegauge.lab.refusal import TOO_LARGE, RefusalError
from edgegauge.lab.tables import chunks, uploads, users

CHUNK_BYTES = 4 * limits.MIB
HASHES_A_QUERY = 500
# What a file costs besides its bytes, so that empty ones are not free.
MIN_CHARGE = 256


def store(database: Database, file: Any, owner: str | None = None, allowance: int = 0) -> str:
    """An `owner` may keep `allowance` bytes in all. A challenge's files have none."""
    file.seek(0)
    digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
    file.seek(0)
    with database.engine.begin() as connection:
        if owner is not None:
            claim = database.insert(uploads).values(owner=owner, sha256=digest, bytes=size)
            if not connection.execute(
                claim.on_conflict_do_nothing().returning(uploads.c.sha256)
            ).all():
                return digest
            total = users.c.stored_bytes + max(size, MIN_CHARGE)
            charge = (
                users.update()
                .where(users.c.name == owner, total <= allowance)
                .values(stored_bytes=total)
            )
            if not connection.execute(charge).rowcount:
                raise RefusalError(
                    TOO_LARGE,
                    f"your files would pass {limits.describe_bytes(allowance)} in all. Ask the "
                    "administrator to raise --max-stored.",
                )
        for number in range(max(1, -(-size // CHUNK_BYTES))):
            chunk = database.insert(chunks).values(
                sha256=digest, number=number, content=file.read(CHUNK_BYTES)
            )
            connection.execute(chunk.on_conflict_do_nothing())
    return digest


def sizes_of(database: Database, owner: str, digests: Iterable[str]) -> dict[str, int]:
    """Of those that this user has sent."""
    wanted, found = list(set(digests)), dict[str, int]()
    for start in range(0, len(wanted), HASHES_A_QUERY):
        is_wanted = uploads.c.sha256.in_(wanted[start : start + HASHES_A_QUERY])
        found.update(
            database.rows(
                sa.select(uploads.c.sha256, uploads.c.bytes).where(
                    uploads.c.owner == owner, is_wanted
                )
            )
        )
    return found


def lay_out(database: Database, files: Mapping[str, str], folder: Path) -> None:
    """Each under its name, which has been checked to stay inside the folder."""
    for name, digest in files.items():
        kept, path = (
            cached("lab", digest, partial(_fetch, database, digest)) / "content",
            folder / name,
        )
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
