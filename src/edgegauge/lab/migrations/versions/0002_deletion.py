"""Who uses each file, so that jobs can be deleted; and how each job turned out."""

import gzip
import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BATCH = 200


def upgrade() -> None:
    op.add_column("lab_uploads", sa.Column("sent", sa.Double))
    op.create_index("lab_uploads_by_hash", "lab_uploads", ["sha256"])
    op.add_column("lab_jobs", sa.Column("outcome", sa.Text))
    op.add_column("lab_jobs", sa.Column("submission_key", sa.Text))
    op.add_column("lab_jobs", sa.Column("deleted", sa.Double))
    op.create_index("lab_jobs_by_key", "lab_jobs", ["submission_key"])
    uses = op.create_table(
        "lab_file_uses",
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text),
    )
    op.create_index("lab_file_uses_by_hash", "lab_file_uses", ["sha256", "owner"])

    def add_uses(holder: str, owner: str | None, files: str) -> None:
        digests = set(json.loads(files).values())
        op.bulk_insert(uses, [{"holder": holder, "owner": owner, "sha256": d} for d in digests])

    for name, files in _rows("lab_challenges", "name", "files"):
        add_uses(f"challenge {name}", None, files)
    for job, owner, files in _rows("lab_jobs", "id", "owner", "files"):
        add_uses(job, owner, files)
    update = sa.text("UPDATE lab_jobs SET outcome = :outcome WHERE id = :job")
    for job, record in _rows("lab_results", "job", "record"):
        outcome = _outcome(json.loads(gzip.decompress(record)))
        op.get_bind().execute(update, {"job": job, "outcome": outcome})


def _rows(table: str, key: str, *others: str) -> Iterator[Any]:
    """In batches, since records are large."""
    query = sa.table(table, *map(sa.column, (key, *others))).select().order_by(sa.column(key))
    last = ""
    while rows := op.get_bind().execute(query.where(sa.column(key) > last).limit(BATCH)).all():
        yield from rows
        last = rows[-1][0]


def _outcome(record: dict[str, Any]) -> str:
    rows = record["rows"]
    scores = [row["score"]["value"] for row in rows if row.get("score")]
    is_unscored = record["kind"] == "score" and all(score is None for score in scores)
    if is_unscored or all(row["status"] != "ok" for row in rows):
        return "no result"
    has_failure = record["kind"] != "tune" and any(
        (row["named"] and row["status"] != "ok") or (row.get("gate") or {}).get("verdict") == "fail"
        for row in rows
    )
    return "incomplete" if has_failure else "succeeded"
