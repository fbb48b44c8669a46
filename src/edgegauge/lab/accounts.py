"""Users, and their tokens, of which only hashes are kept."""

import hashlib
import secrets
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from edgegauge.errors import InputError
from edgegauge.lab.database import Database
from edgegauge.lab.refusal import UNKNOWN_CALLER, RefusalError
from edgegauge.lab.tables import tokens, users
from edgegauge.report.text import safe

# An entrant enters challenges, a member may also run anything, and an admin sees everyone's jobs.
ROLES = ("entrant", "member", "admin")
MAX_NAME, ID_LENGTH = 80, 12


class Caller(NamedTuple):
    name: str
    role: str


class RevokedError(RefusalError):
    """Its text is for whoever held the token."""


def require_name(what: str, name: str) -> str:
    if not name.isprintable() or not name.strip() or len(name) > MAX_NAME:
        raise InputError(f"{what} needs a name of 1 to {MAX_NAME} printable characters.")
    return name


def make_token(database: Database, name: str, role: str | None) -> str:
    """A new user is an entrant unless `role` says otherwise."""
    if role not in (None, *ROLES):
        raise InputError(f'--role cannot be "{role}". Choose from {", ".join(ROLES)}.')
    token = "eg_" + secrets.token_urlsafe(32)
    user = database.insert(users).values(
        name=require_name("a user", name), role=role or ROLES[0], stored_bytes=0
    )
    with database.engine.begin() as connection:
        connection.execute(
            user.on_conflict_do_update(index_elements=["name"], set_={"role": role or users.c.role})
        )
        connection.execute(
            tokens.insert().values(sha256=_digest(token), owner=name, created=time.time())
        )
    return token


def identify(database: Database, token: str | None) -> Caller:
    is_valid = (tokens.c.sha256 == _digest(token or "")) & tokens.c.revoked.is_(None)
    if found := database.row(sa.select(users.c.name, users.c.role).join(tokens).where(is_valid)):
        return Caller(*found)
    if known := database.row(sa.select(tokens).filter_by(sha256=_digest(token or ""))):
        when = time.strftime("%Y-%m-%d", time.gmtime(known.revoked))
        why = f": {known.revoked_because}" if known.revoked_because else ""
        raise RevokedError(
            UNKNOWN_CALLER,
            f"the lab's administrator revoked this token on {when}{why}. Ask for a new one.",
        )
    raise RefusalError(
        UNKNOWN_CALLER,
        "the token is missing or unknown. Ask the lab's administrator for one.",
    )


def list_tokens(database: Database) -> list[Any]:
    short = sa.func.substr(tokens.c.sha256, 1, ID_LENGTH).label("id")
    return database.rows(
        sa.select(short, tokens, users.c.role).join(users).order_by(tokens.c.created)
    )


def revoke(database: Database, text: str, reason: str | None = None) -> int:
    """`text` is a token's id, or a user, who then loses all of theirs."""
    is_meant = (tokens.c.owner == text) | (sa.func.substr(tokens.c.sha256, 1, ID_LENGTH) == text)
    valid = tokens.update().where(is_meant, tokens.c.revoked.is_(None))
    why = reason and safe(reason).rstrip(".")
    count = database.change(valid.values(revoked=time.time(), revoked_because=why))
    if not count:
        raise InputError(
            f'no valid token has the id or the user "{text}". `edgegauge lab token list` shows '
            "them."
        )
    return count


def _digest(token: str) -> str:
    """A token is 256 random bits, so it needs no salt or slow hash."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
