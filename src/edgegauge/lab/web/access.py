"""Who is asking, and how much they may send."""

from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgegauge import limits
from edgegauge.lab.accounts import Caller, identify
from edgegauge.lab.refusal import FORBIDDEN, TOO_LARGE, RefusalError
from edgegauge.lab.submissions import Submissions

COOKIE = "edgegauge_token"
HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"frame-ancestors 'none'; form-action 'self'"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


async def _submissions(request: Request) -> Submissions:
    submissions: Submissions = request.app.state.submissions
    return submissions


TheSubmissions = Annotated[Submissions, Depends(_submissions)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _client(submissions: TheSubmissions, bearer: Bearer) -> Caller:
    return identify(submissions.database, bearer.credentials if bearer else None)


def _visitor(submissions: TheSubmissions, request: Request, bearer: Bearer) -> Caller:
    return identify(
        submissions.database, bearer.credentials if bearer else request.cookies.get(COOKIE)
    )


Client = Annotated[Caller, Depends(_client)]
Visitor = Annotated[Caller, Depends(_visitor)]


def require_admin(caller: Caller) -> None:
    if caller.role != "admin":
        raise RefusalError(FORBIDDEN, "only the lab's administrator can do that.")


async def require_own_site(request: Request) -> None:
    """A browser sends its cookie with a form from another port of this host, too."""
    origin = request.headers.get("origin")
    if (
        request.method == "POST"
        and origin
        and urlsplit(origin).netloc != request.headers.get("host")
    ):
        raise RefusalError(FORBIDDEN, "the form came from another site. Use the lab's own page.")


class Guard:
    """Refuses a body as soon as it is known to be too long, and marks every reply."""

    def __init__(self, app: ASGIApp, limit_for: Callable[[str], int]) -> None:
        self._app, self._limit_for = app, limit_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        limit, received = self._limit_for(scope["path"]), 0
        announced = int(dict(scope["headers"]).get(b"content-length", 0))

        async def limited() -> Message:
            nonlocal received
            if announced <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(
                TOO_LARGE,
                f"it is over the lab's limit of {limits.describe_bytes(limit)}. Send less.",
            )

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        await self._app(scope, limited, marked)
