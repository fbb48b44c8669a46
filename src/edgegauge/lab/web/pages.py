"""The lab's web pages."""

import asyncio
import time
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import UploadFile

from edgegauge.formats.registry import model_suffixes
from edgegauge.lab import files, views
from edgegauge.lab.accounts import Caller, identify
from edgegauge.lab.job_requests import JobRequest
from edgegauge.lab.refusal import INVALID, RefusalError
from edgegauge.lab.web import api
from edgegauge.lab.web.access import COOKIE, TheSubmissions, Visitor, require_own_site
from edgegauge.record.files import from_json
from edgegauge.report.accuracy import METRICS, describe_metric
from edgegauge.report.drawing import scatter
from edgegauge.report.formats import render
from edgegauge.report.html import environment, inline_script
from edgegauge.report.phrases import describe_time

TEMPLATES = Path(__file__).with_name("templates")
SEE_OTHER, MAX_PLOTTED, MAX_UPLOADED = 303, 20, 8

router = APIRouter(include_in_schema=False, dependencies=[Depends(require_own_site)])


def page(name: str, caller: Caller | None, status: int = 200, **values: object) -> HTMLResponse:
    helpers = {"when": _when, "ms": describe_time, "metric": describe_metric, "metrics": METRICS}
    template = environment(TEMPLATES).get_template(f"{name}.html")
    live = inline_script(TEMPLATES / "live.js")
    return HTMLResponse(
        template.render(caller=caller, here=name, live=live, **helpers, **values), status
    )


@router.post("/login")
def log_in(
    submissions: TheSubmissions, request: Request, token: Annotated[str, Form()] = ""
) -> Response:
    identify(submissions.database, token.strip())
    response = RedirectResponse("/", SEE_OTHER)
    response.set_cookie(
        COOKIE,
        token.strip(),
        httponly=True,
        samesite="strict",
        secure=request.url.scheme == "https",
    )
    return response


@router.post("/logout")
def log_out() -> Response:
    response = RedirectResponse("/", SEE_OTHER)
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
def jobs(submissions: TheSubmissions, caller: Visitor, before: api.Before = None) -> Response:
    found = views.list_jobs(submissions.database, caller, before)
    return page("jobs", caller, jobs=found, has_more=len(found) == views.JOBS_A_PAGE)


@router.get("/submit")
def submission_form(submissions: TheSubmissions, caller: Visitor) -> Response:
    classes = sorted({each.device_class for each in views.list_devices(submissions.database)})
    challenges = views.list_challenges(submissions.database, caller)
    return page(
        "submit", caller, challenges=challenges, classes=classes * (caller.role != "entrant")
    )


@router.post("/submit")
async def submit(submissions: TheSubmissions, caller: Visitor, request: Request) -> Response:
    """The form is read here, so that nothing is received from a caller without a token."""
    async with request.form(max_files=MAX_UPLOADED, max_fields=4) as form:
        sent = {
            f"model/{each.filename}": each
            for each in form.getlist("files")
            if isinstance(each, UploadFile) and each.filename
        }
        if not sent:
            raise RefusalError(INVALID, "there is no model in the form. Choose its file.")
        kind, _, where = str(form.get("purpose", "")).partition(":")
        digests = {
            name: await asyncio.to_thread(
                files.store, submissions.database, each.file, caller.name, submissions.stored_bytes
            )
            for name, each in sent.items()
        }
    model = max(digests, key=lambda name: name.endswith(model_suffixes()))
    place = {"challenge" if kind == "score" else "device_class": where}
    job_request = JobRequest.model_validate(
        {"kind": kind, "arguments": {"models": [model]}, "files": digests, **place}
    )
    await submissions.submit(caller, job_request)
    return RedirectResponse("/", SEE_OTHER)


@router.get("/jobs/{job}")
def report(submissions: TheSubmissions, caller: Visitor, job: str) -> Response:
    return HTMLResponse(
        render(from_json(views.find_record(submissions.database, caller, job), job), "html")
    )


@router.post("/jobs/{job}/cancel")
def cancel(submissions: TheSubmissions, caller: Visitor, job: str) -> Response:
    api.cancel(submissions, caller, job)
    return RedirectResponse("/", SEE_OTHER)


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
    plot = (
        scatter("Accuracy against latency", "By rank. Up and to the left is better.", points)
        if points
        else None
    )
    return page("leaderboard", caller, challenge=challenge, standings=standings, plot=plot)


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
