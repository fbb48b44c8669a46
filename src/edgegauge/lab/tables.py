"""The lab's tables as they are now. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

users = sa.Table(
    "lab_users",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("stored_bytes", sa.BigInteger, nullable=False),
)
tokens = sa.Table(
    "lab_tokens",
    metadata,
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("revoked", sa.Double),
    sa.Column("revoked_because", sa.Text),
)
# Files are in the database, so that hosts share nothing else.
chunks = sa.Table(
    "lab_chunks",
    metadata,
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
# Knowing a file's hash gives no right to it. Having sent it does.
uploads = sa.Table(
    "lab_uploads",
    metadata,
    sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), primary_key=True),
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("bytes", sa.BigInteger, nullable=False),
    # Null for one from before this was kept.
    sa.Column("sent", sa.Double),
    sa.Index("lab_uploads_by_hash", "sha256"),
)
# Who needs each file: a job, by its id and with its owner, or "challenge NAME" with no owner.
file_uses = sa.Table(
    "lab_file_uses",
    metadata,
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text),
    sa.Index("lab_file_uses_by_hash", "sha256", "owner"),
)
challenges = sa.Table(
    "lab_challenges",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("device_class", sa.Text, nullable=False),
    sa.Column("daily_quota", sa.Integer, nullable=False),
    sa.Column("metric", sa.Text, nullable=False),
    # JSON: the arguments of `score`, and the hash of each file that they name.
    sa.Column("arguments", sa.Text, nullable=False),
    sa.Column("files", sa.Text, nullable=False),
    # Since when it takes no entries.
    sa.Column("closed", sa.Double),
)
jobs = sa.Table(
    "lab_jobs",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("device_class", sa.Text, nullable=False),
    sa.Column("challenge", sa.Text, sa.ForeignKey("lab_challenges.name")),
    sa.Column("is_charged", sa.Boolean, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    # Each time it is queued it gets a new ticket, and the holder of an old one can change nothing.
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
    # Of a job that is done: "succeeded", "incomplete" if some part failed, or "no result".
    sa.Column("outcome", sa.Text),
    # From the web form, so that sending one form twice makes one job.
    sa.Column("submission_key", sa.Text),
    # A challenge's job leaves its row when it is deleted, since it still counts against the quota.
    sa.Column("deleted", sa.Double),
    # The administrator's reason for taking it off its leaderboard.
    sa.Column("disqualified", sa.Text),
    # Its names, case-folded, since SQLite folds only ASCII.
    sa.Column("search_text", sa.Text),
    sa.Index("lab_jobs_by_key", "submission_key"),
    sa.Index("lab_jobs_by_owner", "owner", "number"),
    sa.Index("lab_jobs_by_state", "state", "device_class", "number"),
    sa.Index("lab_jobs_by_day", "owner", "challenge", "submitted"),
)
results = sa.Table(
    "lab_results",
    metadata,
    sa.Column("job", sa.Text, sa.ForeignKey("lab_jobs.id"), primary_key=True),
    # JSON, packed with gzip.
    sa.Column("record", sa.LargeBinary, nullable=False),
)
# Each entrant's best.
standings = sa.Table(
    "lab_standings",
    metadata,
    sa.Column("challenge", sa.Text, sa.ForeignKey("lab_challenges.name"), primary_key=True),
    sa.Column("owner", sa.Text, sa.ForeignKey("lab_users.name"), primary_key=True),
    sa.Column("job", sa.Text, sa.ForeignKey("lab_jobs.id"), nullable=False),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("accuracy", sa.Double, nullable=False),
    sa.Column("mean_ms", sa.Double, nullable=False),
    sa.Column("submitted", sa.Double, nullable=False),
    sa.Index("lab_standings_by_value", "challenge", "value"),
)
devices = sa.Table(
    "lab_devices",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("device_class", sa.Text, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    # The process that serves it, and a count that it raises while it lives. Hosts' clocks differ.
    sa.Column("session", sa.Text),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("out_because", sa.Text),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("usual_control_ms", sa.Double),
    sa.Column("control_ms", sa.Double),
)
