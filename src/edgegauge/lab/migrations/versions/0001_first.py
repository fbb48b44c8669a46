"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "lab_users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("stored_bytes", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "lab_tokens",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("revoked", sa.Double),
    )
    op.create_table(
        "lab_chunks",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "lab_uploads",
        sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), primary_key=True),
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "lab_challenges",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("device_class", sa.Text, nullable=False),
        sa.Column("daily_quota", sa.Integer, nullable=False),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("arguments", sa.Text, nullable=False),
        sa.Column("files", sa.Text, nullable=False),
    )
    op.create_table(
        "lab_jobs",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("device_class", sa.Text, nullable=False),
        sa.Column("challenge", sa.Text, sa.ForeignKey("lab_challenges.name")),
        sa.Column("is_charged", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("ticket", sa.Integer, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("message", sa.Text),
        sa.Column("private_message", sa.Text),
        sa.Column("submitted", sa.Double, nullable=False),
        sa.Column("started", sa.Double),
        sa.Column("finished", sa.Double),
        sa.Column("arguments", sa.Text, nullable=False),
        sa.Column("files", sa.Text, nullable=False),
        sa.Index("lab_jobs_by_owner", "owner", "number"),
        sa.Index("lab_jobs_by_state", "state", "device_class", "number"),
        sa.Index("lab_jobs_by_day", "owner", "challenge", "submitted"),
    )
    op.create_table(
        "lab_results",
        sa.Column("job", sa.Text, sa.ForeignKey("lab_jobs.id"), primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "lab_standings",
        sa.Column("challenge", sa.Text, sa.ForeignKey("lab_challenges.name"), primary_key=True),
        sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), primary_key=True),
        sa.Column("job", sa.Text, sa.ForeignKey("lab_jobs.id"), nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("accuracy", sa.Double, nullable=False),
        sa.Column("mean_ms", sa.Double, nullable=False),
        sa.Column("submitted", sa.Double, nullable=False),
        sa.Index("lab_standings_by_value", "challenge", "value"),
    )
    op.create_table(
        "lab_devices",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("device_class", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("session", sa.Text),
        sa.Column("beats", sa.BigInteger, nullable=False),
        sa.Column("out_because", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("usual_control_ms", sa.Double),
        sa.Column("control_ms", sa.Double),
    )
