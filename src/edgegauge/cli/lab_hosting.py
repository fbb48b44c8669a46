"""`edgegauge lab serve`, `agent`, and the other commands that use the database."""

import contextlib
import importlib.util
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgegauge import limits
from edgegauge.cli.options import Keywords, takes
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.flags.commands import DATA_FLAGS
from edgegauge.flags.flag import Flag, Topic
from edgegauge.flags.parsing import parse_duration, parse_percentage, parse_size

if TYPE_CHECKING:
    from edgegauge.lab.database import Database

Address = Annotated[
    str | None,
    Option(
        "--database",
        metavar="URL|FILE",
        envvar="EDGEGAUGE_LAB_DATABASE",
        help="postgresql://USER@HOST/NAME.  [default: SQLite, in the data folder]",
    ),
]
Offered = Annotated[
    list[str] | None,
    Option(
        "--target",
        metavar="[CLASS=]TARGET",
        help="A device to offer (e.g. pixel8=adb:SERIAL). Repeatable.",
    ),
]


JOB_LIMITS = (
    Flag(
        "--job-time",
        str,
        "DURATION",
        "The longest that a job may run.",
        Topic.GOAL,
        api_name="job_seconds",
        default=f"{limits.LAB_JOB_SECONDS / 60:g}m",
        bounds=(1, limits.BUDGET_SECONDS),
        parse=parse_duration,
    ),
    Flag(
        "--job-memory",
        str,
        "SIZE",
        "The memory limit for each of a job's processes on this host.",
        Topic.GOAL,
        api_name="job_memory_bytes",
        default=limits.describe_bytes(limits.LAB_JOB_BYTES),
        bounds=(256 * limits.MIB, 2**50),
        parse=parse_size,
    ),
    Flag(
        "--control-every",
        str,
        "DURATION",
        "How often a control model checks each device's speed.",
        Topic.DEVICE,
        api_name="control_seconds",
        default=f"{limits.LAB_CONTROL_SECONDS / 60:g}m",
        bounds=(1, 365 * limits.BUDGET_SECONDS),
        parse=parse_duration,
    ),
    Flag(
        "--drift",
        str,
        "PERCENT",
        "Take a device out of service if that model's latency changes by more than this.",
        Topic.DEVICE,
        default=f"{limits.LAB_DRIFT:.0%}",
        parse=parse_percentage,
    ),
)


EXPIRE_AFTER = Flag(
    "--expire-after",
    str,
    "DURATION",
    "Delete jobs this long after they end (e.g. 90d), except those on a leaderboard.",
    Topic.GOAL,
    default="never",
    bounds=(1, 36_500 * limits.BUDGET_SECONDS),
    parse=parse_duration,
)


@takes(terms=JOB_LIMITS, storage=[EXPIRE_AFTER])
def serve(
    *,
    target: Offered = None,
    database: Address = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N")] = limits.LAB_PORT,
    max_upload: Annotated[
        str, Option(metavar="SIZE", help="The largest file that may be uploaded.")
    ] = limits.describe_bytes(limits.LAB_UPLOAD_BYTES),
    max_stored: Annotated[
        str, Option(metavar="SIZE", help="The storage for each user's files.")
    ] = limits.describe_bytes(limits.LAB_STORED_BYTES),
    patience: Annotated[
        float, Option(metavar="SECONDS", min=3, help="How long an agent may be silent.")
    ] = limits.LAB_PATIENCE_SECONDS,
    storage: Keywords,
    terms: Keywords,
) -> None:
    """Serve the lab's API and pages, and with --target offer devices too."""
    with _opened(database) as opened:
        from edgegauge.lab import accounts
        from edgegauge.lab.submissions import Submissions
        from edgegauge.lab.web import server

        submissions = Submissions(
            opened,
            parse_size("--max-upload", max_upload) or 0,
            parse_size("--max-stored", max_stored) or 0,
        )
        with server.listen(host, port) as listener, _offering(opened, target or (), terms):
            if not accounts.list_tokens(opened):
                print("The administrator's token, which is shown only now:")
                token = accounts.make_token(opened, "admin", "admin")
                print(f"  export EDGEGAUGE_LAB_TOKEN={token}")
            address = f"[{host}]" if ":" in host else host
            print(f"The lab is at http://{address}:{listener.getsockname()[1]}", flush=True)
            server.serve(submissions, listener, patience, **storage)


@takes(terms=JOB_LIMITS)
def agent(*, target: Offered = None, database: Address = None, terms: Keywords) -> None:
    """Offer this host's devices to a lab."""
    if not target:
        raise InputError("there is no device to offer. Name one, as --target adb:SERIAL.")
    with _opened(database) as opened, _offering(opened, target, terms):
        threading.Event().wait()


def add_token(
    user: Annotated[str, Argument(metavar="USER")],
    role: Annotated[
        str | None, Option(metavar="NAME", help="entrant (a new user's default), member or admin.")
    ] = None,
    database: Address = None,
) -> None:
    """Make a token, and print it. Only its hash is kept."""
    with _opened(database) as opened:
        from edgegauge.lab.accounts import make_token

        print(make_token(opened, user, role))


def list_tokens(database: Address = None) -> None:
    """List the tokens by their ids."""
    with _opened(database) as opened:
        from edgegauge.cli.output import deliver
        from edgegauge.lab import accounts
        from edgegauge.report.text import Column

        found = accounts.list_tokens(opened)
        columns = [
            Column("id", [each.id for each in found]),
            Column("owner", [each.owner for each in found]),
            Column("role", [each.role for each in found]),
            Column("made", [time.strftime("%Y-%m-%d", time.gmtime(t.created)) for t in found]),
            Column("state", ["revoked" if each.revoked else "valid" for each in found]),
        ]
        deliver(lambda page: page.table(columns), [])


def revoke_token(
    which: Annotated[str, Argument(metavar="ID|USER")],
    reason: Annotated[str | None, Option(metavar="TEXT", help="What its holder is told.")] = None,
    database: Address = None,
) -> None:
    """Revoke one token, or all of a user's."""
    with _opened(database) as opened:
        from edgegauge.lab.accounts import revoke

        print(f"Revoked: {revoke(opened, which, reason)}.")


@takes(given=(declared.RULES, declared.DATA, *DATA_FLAGS))
def add_challenge(
    *,
    name: Annotated[str, Argument(metavar="NAME")],
    device_class: Annotated[str, Option(metavar="CLASS", help="The devices that score it.")],
    quota: Annotated[int, Option(metavar="N", help="Submissions a day for each entrant.")] = 3,
    given: Keywords,
    database: Address = None,
) -> None:
    """Add a challenge. Its rules and data are copied into the database."""
    with _opened(database) as opened:
        from edgegauge.cli.output import warn
        from edgegauge.lab import challenges, views

        count = challenges.add_challenge(
            opened, name, device_class=device_class, quota=quota, **given
        )
        print(f"The challenge is open, with {count} files.")
        if cause := views.why_no_device(device_class, views.list_devices(opened)):
            warn(f"warning: its jobs will wait, because {cause}.")


def close_challenge(
    name: Annotated[str, Argument(metavar="NAME")], database: Address = None
) -> None:
    """Take no more entries. The leaderboard stays."""
    with _opened(database) as opened:
        from edgegauge.lab.moderation import set_closed

        set_closed(opened, name, True)


def open_challenge(
    name: Annotated[str, Argument(metavar="NAME")], database: Address = None
) -> None:
    """Take entries again."""
    with _opened(database) as opened:
        from edgegauge.lab.moderation import set_closed

        set_closed(opened, name, False)


def remove_challenge(
    name: Annotated[str, Argument(metavar="NAME")], database: Address = None
) -> None:
    """Delete a closed challenge with its data, its leaderboard and its entries."""
    with _opened(database) as opened:
        from edgegauge.lab import moderation

        print(f"Entries deleted: {moderation.remove_challenge(opened, name)}.")


def disqualify(
    job: Annotated[str, Argument(metavar="JOB")],
    reason: Annotated[str, Option(metavar="TEXT", help="What the entrant is told.")],
    database: Address = None,
) -> None:
    """Take an entry off its leaderboard. Its owner's next best one stands."""
    with _opened(database) as opened:
        from edgegauge.lab import moderation

        moderation.disqualify(opened, job, reason)


def restore(device: Annotated[str, Argument(metavar="DEVICE")], database: Address = None) -> None:
    """Put a device back in service, and take its present speed as normal."""
    with _opened(database) as opened:
        from edgegauge.lab import health

        health.restore(opened, device)


@contextlib.contextmanager
def _opened(address: str | None) -> Iterator["Database"]:
    if not all(map(importlib.util.find_spec, ("alembic", "dbos", "fastapi", "uvicorn"))):
        raise InputError(
            'hosting a lab needs its extra. In the source folder, run `pip install ".[lab]"`.'
        )
    from edgegauge.lab.database import Database

    database = Database(address)
    with database.blamed():
        yield database.migrate()


@contextlib.contextmanager
def _offering(database: "Database", targets: Sequence[str], terms: Keywords) -> Iterator[None]:
    from msgspec.structs import replace

    from edgegauge.cli.output import warn
    from edgegauge.lab.agent import offering
    from edgegauge.lab.device_config import configure_device

    offers = [replace(configure_device(text, database.url), **terms) for text in targets]
    with offering(database, offers), contextlib.suppress(KeyboardInterrupt):
        for offer in offers:
            warn(f"offering {offer.name} as {offer.device_class}")
        yield
