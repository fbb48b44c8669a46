"""Closed challenges, disqualified entries, why a token was revoked, and a text to search."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

BATCH = 1000
SEARCHED = ("title", "owner", "challenge", "device_class")


def upgrade() -> None:
    op.add_column("lab_challenges", sa.Column("closed", sa.Double))
    op.add_column("lab_tokens", sa.Column("revoked_because", sa.Text))
    op.add_column("lab_jobs", sa.Column("disqualified", sa.Text))
    op.add_column("lab_jobs", sa.Column("search_text", sa.Text))
    number, connection = sa.column("number", sa.Integer), op.get_bind()
    query = sa.table("lab_jobs", number, *map(sa.column, SEARCHED)).select().order_by(number)
    update, last = sa.text("UPDATE lab_jobs SET search_text = :text WHERE number = :number"), -1
    while rows := connection.execute(query.where(number > last).limit(BATCH)).all():
        texts = ((row[0], " ".join(filter(None, row[1:]))) for row in rows)
        folded = [
            {"number": n, "text": unicodedata.normalize("NFKC", t).casefold()} for n, t in texts
        ]
        connection.execute(update, folded)
        last = rows[-1][0]
