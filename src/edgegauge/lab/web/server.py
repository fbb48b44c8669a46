"""The lab's server: the API, the pages and the reaper."""

import contextlib
import socket
import threading
from urllib.parse import quote

import pydantic
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import edgegauge
from edgegauge import limits
from edgegauge.errors import EdgegaugeError, InputError
from edgegauge.files.home import Home
from edgegauge.lab.accounts import RevokedError, identify
from edgegauge.lab.database import OUTAGES
from edgegauge.lab.deletion import keep_expiring
from edgegauge.lab.job_requests import describe_flaws
from edgegauge.lab.reaper import Reaper
from edgegauge.lab.refusal import INVALID, UNKNOWN_CALLER, RefusalError
from edgegauge.lab.submissions import Submissions
from edgegauge.lab.web import api, pages, submit_form
from edgegauge.lab.web.access import COOKIE, Guard
from edgegauge.lab.web.rendering import page
from edgegauge.report.text import safe

# A job request lists its files.
REQUEST_BYTES, FORM_BYTES = 16 * limits.MIB, 4096
# For the headers of a form's many files.
PARTS_BYTES = limits.MIB
UNAVAILABLE, MAX_DETAIL, CLOSING_SECONDS = 503, 4000, 5


def create_app(submissions: Submissions) -> FastAPI:
    # The interactive documentation would load scripts from the internet.
    app = FastAPI(
        title="edgegauge lab", version=edgegauge.__version__, docs_url=None, redoc_url=None
    )
    app.state.submissions = submissions
    app.include_router(api.router)
    app.include_router(pages.router)
    app.include_router(submit_form.router)
    sizes = {
        "/api/files": submissions.upload_bytes,
        "/submit": submissions.upload_bytes + PARTS_BYTES,
    }
    sizes |= dict.fromkeys(("/api/jobs", "/api/missing-files"), REQUEST_BYTES)
    app.add_middleware(Guard, limit_for=lambda path: sizes.get(path, FORM_BYTES))
    for kind in (
        EdgegaugeError,
        HTTPException,
        RequestValidationError,
        pydantic.ValidationError,
        ClientDisconnect,
        *OUTAGES,
    ):
        app.add_exception_handler(kind, _refuse)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"the lab cannot listen on {host}, port {port}: {error}. Choose another --port."
        ) from None


def serve(
    submissions: Submissions,
    listener: socket.socket,
    patience: float,
    expire_after: float | None = None,
) -> None:
    """Until Ctrl-C. An agent that is silent for `patience` seconds loses its jobs."""
    # Accepted sockets inherit it. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stop = threading.Event()
    threading.Thread(
        target=Reaper(submissions.database, patience).keep_watch, args=(stop,), daemon=True
    ).start()
    if expire_after:
        arguments = submissions.database, expire_after, stop
        threading.Thread(target=keep_expiring, args=arguments, daemon=True).start()
    try:
        config = uvicorn.Config(
            create_app(submissions), log_level="warning", timeout_graceful_shutdown=CLOSING_SECONDS
        )
        uvicorn.Server(config).run([listener])
    finally:
        stop.set()


def _refuse(request: Request, error: Exception) -> Response:
    status, text = UNAVAILABLE, "the lab's database is not answering. Try again shortly."
    if isinstance(error, RequestValidationError | pydantic.ValidationError):
        status, text = INVALID, describe_flaws(error.errors())
    elif isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, EdgegaugeError):
        status, text = error.status if isinstance(error, RefusalError) else UNAVAILABLE, str(error)
    text = safe(Home().hide(text)[:MAX_DETAIL])
    if request.url.path.startswith("/api/"):
        return JSONResponse(
            {"detail": text},
            status,
            {"www-authenticate": "Bearer"} if status == UNKNOWN_CALLER else None,
        )
    if status == UNKNOWN_CALLER:
        asked = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        wanted = pages.own_address(quote(asked, "/?&=%+")) if request.method == "GET" else "/"
        return page(
            "login",
            None,
            status,
            problem=text if isinstance(error, RevokedError) else "",
            next=wanted,
        )
    caller = None
    with contextlib.suppress(RefusalError, *OUTAGES):
        if status != UNAVAILABLE:
            caller = identify(request.app.state.submissions.database, request.cookies.get(COOKIE))
    return page("refusal", caller, status, text=text)
