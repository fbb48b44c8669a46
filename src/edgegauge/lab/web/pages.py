"""The lab's web pages."""

import re
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from edgegauge.engine.saving import read_record
from edgegauge.lab import files, views
from edgegauge.lab.accounts import identify
from edgegauge.lab.refusal import RefusalError
from edgegauge.lab.web import api
from edgegauge.lab.web.access import COOKIE, TheSubmissions, Visitor, require_own_site
from edgegauge.lab.web.rendering import SEE_OTHER, page
from edgegauge.record.schema import Validation
from edgegauge.report.drawing import scatter
from edgegauge.report.formats import html_parts
from edgegauge.report.html import report_values

MAX_PLOTTED = 20
STATES = (
    "queued",
    "running",
    "done",
    "succeeded",
    "incomplete",
    "no result",
    "failed",
    "cancelled",
)

router = APIRouter(include_in_schema=False, dependencies=[Depends(require_own_site)])


def own_address(text: str) -> str:
    """Where a form may send the visitor next: nowhere but to a page of this lab."""
    return text if re.fullmatch(r"/(?![/\\])[!-~]*", text) else "/"


@router.get("/login")
def login_form(next: str = "/") -> Response:
    return page("login", None, problem="", next=own_address(next))


@router.post("/login")
def log_in(
    submissions: TheSubmissions,
    request: Request,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    try:
        identify(submissions.database, token.strip())
    except RefusalError as error:
        return page("login", None, error.status, problem=str(error), next=own_address(next))
    response = RedirectResponse(own_address(next), SEE_OTHER)
    # With "strict", a link from a mail or a chat would ask for the token each time.
    is_secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, token.strip(), httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/logout")
def log_out() -> Response:
    response = RedirectResponse("/", SEE_OTHER)
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
def jobs(
    submissions: TheSubmissions,
    caller: Visitor,
    before: api.Before = None,
    search: str = "",
    state: str = "",
    sort: str = "",
    skip: api.Before = None,
) -> Response:
    database, count = submissions.database, views.JOBS_A_PAGE
    found = views.list_jobs(database, caller, before, search, state, count + 1, sort, skip or 0)
    return page(
        "jobs",
        caller,
        jobs=found[:count],
        has_older=bool(found[count:]),
        before=before,
        chosen={"search": search, "state": state},
        sort=sort if sort.removeprefix("-") in views.ORDERS else "",
        skip=skip or 0,
        unused=files.unused_bytes(database, caller.name),
        states=STATES,
        stored=views.stored_bytes(database, caller),
        allowance=submissions.stored_bytes,
    )


@router.get("/jobs/{job}")
def report(submissions: TheSubmissions, caller: Visitor, request: Request, job: str) -> Response:
    found = views.find_job(submissions.database, caller, job)
    if found.state != "done":
        return page("job", caller, job=found)
    record = read_record(views.find_record(submissions.database, caller, job), job)
    if isinstance(record, Validation) and found.challenge:
        record.rules = found.challenge
    record.repeat = record.repeat and [*record.repeat, "--lab", str(request.base_url).rstrip("/")]
    return page(
        "result", caller, job=found, layout="lab.html", **report_values(*html_parts([record]))
    )


@router.post("/jobs/{job}/cancel")
def cancel(
    submissions: TheSubmissions, caller: Visitor, job: str, next: Annotated[str, Form()] = "/"
) -> Response:
    api.cancel(submissions, caller, job)
    return RedirectResponse(own_address(next), SEE_OTHER)


@router.post("/jobs/{job}/delete")
def delete(
    submissions: TheSubmissions, caller: Visitor, job: str, next: Annotated[str, Form()] = "/"
) -> Response:
    api.delete(submissions, caller, job)
    return RedirectResponse(own_address(next), SEE_OTHER)


@router.post("/jobs/{job}/disqualify")
def disqualify(
    submissions: TheSubmissions,
    caller: Visitor,
    job: str,
    reason: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    api.disqualify(submissions, caller, job, reason)
    return RedirectResponse(own_address(next), SEE_OTHER)


@router.post("/files/free")
def free_unused(submissions: TheSubmissions, caller: Visitor) -> Response:
    api.free_unused(submissions, caller)
    return RedirectResponse("/", SEE_OTHER)


@router.post("/challenges/{name}/closed")
def set_closed(
    submissions: TheSubmissions, caller: Visitor, name: str, closed: Annotated[bool, Form()]
) -> Response:
    api.set_closed(submissions, caller, name, closed)
    return RedirectResponse(f"/challenges/{quote(name, '')}", SEE_OTHER)


@router.post("/challenges/{name}/remove")
def remove_challenge(submissions: TheSubmissions, caller: Visitor, name: str) -> Response:
    api.remove_challenge(submissions, caller, name)
    return RedirectResponse("/challenges", SEE_OTHER)


@router.get("/devices")
def devices(submissions: TheSubmissions, caller: Visitor) -> Response:
    return page("devices", caller, devices=views.list_devices(submissions.database))


@router.get("/challenges")
def challenges(submissions: TheSubmissions, caller: Visitor) -> Response:
    return page(
        "challenges", caller, challenges=views.list_challenges(submissions.database, caller)
    )


@router.get("/challenges/{name}")
def leaderboard(submissions: TheSubmissions, caller: Visitor, name: str) -> Response:
    standings = views.leaderboard(submissions.database, caller, name)
    (challenge,) = (
        each for each in views.list_challenges(submissions.database, caller) if each.name == name
    )
    points = [
        (each.owner, each.mean_ms, each.accuracy, None, None) for each in standings[:MAX_PLOTTED]
    ]
    caption = "By rank. Up and to the left is better."
    return page(
        "leaderboard",
        caller,
        challenge=challenge,
        standings=standings,
        plot=scatter("Accuracy against latency", caption, points) if points else None,
        rules=api.rules(submissions, caller, name),
        no_device=views.why_no_device(
            challenge.device_class, views.list_devices(submissions.database)
        ),
    )
