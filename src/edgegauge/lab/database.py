"""Opens the lab's database, SQLite or PostgreSQL, and brings its schema up to date."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from sqlalchemy.dialects import postgresql, sqlite

from edgegauge.envs.folders import lab_folder
from edgegauge.errors import EdgegaugeError, InputError

Given = ParamSpec("Given")
Result = TypeVar("Result")

APPLICATION = "edgegauge"
# The workflow's name and arguments are all that processes of different releases must agree on.
PROTOCOL = "1"
MIGRATION_LOCK = 0x6564_6765
BUSY_SECONDS, RETRY_SECONDS = 60, 1.0
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)


class Database:
    def __init__(self, address: str | None) -> None:
        """`address` is a URL, or SQLite's file. Without one, it is a file in the data folder."""
        url = _as_url(address)
        self.url = url.render_as_string(hide_password=False)
        self.shown = url.set(query={}).render_as_string()
        self.is_sqlite = url.get_backend_name() == "sqlite"
        waiting = {"timeout": BUSY_SECONDS} if self.is_sqlite else {"connect_timeout": 10}
        self.engine = sa.create_engine(
            url, pool_pre_ping=True, pool_size=2, max_overflow=18, connect_args=waiting
        )
        self.queue = DBOSClient(
            system_database_url=self.url,
            system_database_engine=self.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            retry_connection_errors=False,
            lazy=True,
        )

    def migrate(self) -> "Database":
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        with self.blamed(), self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError:
                raise InputError(
                    f"{self.shown} was made by a newer edgegauge. Upgrade this one."
                ) from None
            connection.commit()
            DBOS.migrate(self.url)
        return self

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise EdgegaugeError(
                f"the database {self.shown} cannot be used: {cause}. Check --database."
            ) from None

    def rows(self, query: sa.Executable) -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def row(self, query: sa.Executable) -> Any:
        return next(iter(self.rows(query)), None)

    def change(self, statement: sa.Executable) -> int:
        """How many rows it changed."""
        with self.engine.begin() as connection:
            return connection.execute(statement).rowcount

    def insert(self, table: sa.Table) -> Any:
        """One that has the `on_conflict_` methods."""
        return (sqlite.insert if self.is_sqlite else postgresql.insert)(table)


def retry_until_connected(
    action: Callable[Given, Result], *args: Given.args, **kwargs: Given.kwargs
) -> Result:
    """Call `action`, through an outage of any length. The action must be safe to repeat."""
    while True:
        try:
            return action(*args, **kwargs)
        except OUTAGES:
            time.sleep(RETRY_SECONDS)


def _as_url(address: str | None) -> sa.URL:
    try:
        if address and "://" in address:
            url = sa.make_url(address)
        else:
            url = sa.URL.create("sqlite", database=address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(
            "--database takes a file, or postgresql://USER@HOST/NAME. Give one of them."
        )
    path = Path(url.database or lab_folder() / "lab.sqlite").expanduser().absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # It holds hidden data sets and other people's models. Opening and closing a database that
        # is in use would drop this process's locks on it.
        if not path.exists():
            path.touch(0o600)
    except OSError as error:
        raise InputError(
            f"--database: {path} cannot be made: {error.strerror}. Name another."
        ) from None
    return url.set(database=str(path))
