"""The HTTP API. /openapi.json describes it."""

import asyncio
import tempfile
import time
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from edgegauge.lab import files, moderation, queue, views
from edgegauge.lab.challenge_rules import describe_rules
from edgegauge.lab.challenges import find_challenge
from edgegauge.lab.deletion import delete_job
from edgegauge.lab.job_requests import MAX_FILES, Digest, JobRequest
from edgegauge.lab.refusal import CONFLICT, RefusalError
from edgegauge.lab.web.access import Client, TheSubmissions, require_admin

RAW_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}
Before = Annotated[int | None, Query(ge=0, lt=2**31)]

router = APIRouter(prefix="/api")


@router.post("/files", status_code=201, openapi_extra=RAW_BODY)
async def upload(submissions: TheSubmissions, caller: Client, request: Request) -> dict[str, str]:
    """Stores the body, and gives the `sha256` by which a job names it."""
    with tempfile.SpooledTemporaryFile(files.CHUNK_BYTES) as file:
        async for piece in request.stream():
            file.write(piece)
        digest = await asyncio.to_thread(
            files.store, submissions.database, file, caller.name, submissions.stored_bytes
        )
    return {"sha256": digest}


@router.post("/missing-files")
def missing_files(
    submissions: TheSubmissions,
    caller: Client,
    digests: Annotated[list[Digest], Body(max_length=MAX_FILES)],
) -> list[str]:
    """Those of these hashes that you have not uploaded."""
    return sorted({*digests} - files.sizes_of(submissions.database, caller.name, digests).keys())


@router.post("/jobs", status_code=201)
async def submit(submissions: TheSubmissions, caller: Client, job_request: JobRequest) -> views.Job:
    """422 if the request or the model is not valid, and 429 past the quota."""
    job = await submissions.submit(caller, job_request)
    return await asyncio.to_thread(views.find_job, submissions.database, caller, job)


@router.get("/jobs")
def jobs(
    submissions: TheSubmissions,
    caller: Client,
    before: Before = None,
    search: str = "",
    state: str = "",
) -> list[views.Job]:
    """Your newest 50, or those under the number `before`. `state` may also be an outcome."""
    return views.list_jobs(submissions.database, caller, before, search, state)


@router.get("/jobs/{job}")
def status(submissions: TheSubmissions, caller: Client, job: str) -> views.Job:
    return views.find_job(submissions.database, caller, job)


@router.get("/jobs/{job}/record")
def record(submissions: TheSubmissions, caller: Client, job: str) -> Response:
    """As `--json` writes it. 409 until the job is done."""
    return Response(
        views.find_record(submissions.database, caller, job), media_type="application/json"
    )


@router.post("/jobs/{job}/cancel")
def cancel(submissions: TheSubmissions, caller: Client, job: str) -> views.Job:
    """409 if it has ended."""
    queue.cancel(submissions.database, views.find_job(submissions.database, caller, job).id)
    found = views.find_job(submissions.database, caller, job)
    if found.state != "cancelled":
        raise RefusalError(CONFLICT, f"the job has already ended, as {found.state}.")
    return found


@router.delete("/jobs/{job}")
def delete(submissions: TheSubmissions, caller: Client, job: str) -> dict[str, str]:
    """With its result and its files. 409 if it has not ended, or holds a place on a leaderboard."""
    found = views.find_job(submissions.database, caller, job)
    delete_job(submissions.database, found.id, found.owner)
    return {"deleted": found.id}


@router.get("/devices")
def devices(submissions: TheSubmissions, caller: Client) -> list[views.Device]:
    return views.list_devices(submissions.database)


@router.get("/challenges")
def challenges(submissions: TheSubmissions, caller: Client) -> list[views.Challenge]:
    return views.list_challenges(submissions.database, caller)


@router.get("/challenges/{name}/leaderboard")
def leaderboard(submissions: TheSubmissions, caller: Client, name: str) -> list[views.Standing]:
    return views.leaderboard(submissions.database, caller, name)


@router.get("/challenges/{name}/rules")
def rules(submissions: TheSubmissions, caller: Client, name: str) -> dict[str, str]:
    """In words, with how the score is computed."""
    return describe_rules(submissions.database, find_challenge(submissions.database, name).name)


@router.delete("/files")
def free_unused(submissions: TheSubmissions, caller: Client) -> dict[str, int]:
    """Deletes your uploads that no job uses."""
    return {"deleted": files.release_unused(submissions.database, caller.name, time.time())}


@router.post("/jobs/{job}/disqualify")
def disqualify(
    submissions: TheSubmissions, caller: Client, job: str, reason: Annotated[str, Body(embed=True)]
) -> views.Job:
    """For an administrator. The entrant sees the reason, and their next best entry stands."""
    require_admin(caller)
    moderation.disqualify(submissions.database, job, reason)
    return views.find_job(submissions.database, caller, job)


@router.put("/challenges/{name}/closed")
def set_closed(
    submissions: TheSubmissions,
    caller: Client,
    name: str,
    closed: Annotated[bool, Body(embed=True)],
) -> dict[str, bool]:
    """For an administrator. A closed challenge takes no entries."""
    require_admin(caller)
    moderation.set_closed(submissions.database, name, closed)
    return {"closed": closed}


@router.delete("/challenges/{name}")
def remove_challenge(submissions: TheSubmissions, caller: Client, name: str) -> dict[str, int]:
    """For an administrator: with its data and all its entries. 409 unless it is closed."""
    require_admin(caller)
    return {"deleted_entries": moderation.remove_challenge(submissions.database, name)}
