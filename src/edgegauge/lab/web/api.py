"""The HTTP API. /openapi.json describes it."""

import asyncio
import tempfile
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from edgegauge.lab import files, queue, views
from edgegauge.lab.job_requests import MAX_FILES, Digest, JobRequest
from edgegauge.lab.refusal import CONFLICT, RefusalError
from edgegauge.lab.web.access import Client, TheSubmissions

RAW_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}
Before = Annotated[int | None, Query(ge=0, lt=2**31)]

router = APIRouter(prefix="/api")


@router.post("/files", status_code=201, openapi_extra=RAW_BODY)
async def upload(submissions: TheSubmissions, caller: Client, request: Request) -> dict[str, str]:
    """Stores the body, and gives the `sha256` by which an order names it."""
    with tempfile.SpooledTemporaryFile(files.CHUNK_BYTES) as file:
        async for piece in request.stream():
            file.write(piece)
        return {
            "sha256": await asyncio.to_thread(
                files.store, submissions.database, file, caller.name, submissions.stored_bytes
            )
        }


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
    """422 if the order or the model is not valid, and 429 past the quota."""
    job = await submissions.submit(caller, job_request)
    return await asyncio.to_thread(views.find_job, submissions.database, caller, job)


@router.get("/jobs")
def jobs(submissions: TheSubmissions, caller: Client, before: Before = None) -> list[views.Job]:
    """Your newest 50, or those under the number `before`."""
    return views.list_jobs(submissions.database, caller, before)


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


@router.get("/devices")
def devices(submissions: TheSubmissions, caller: Client) -> list[views.Device]:
    return views.list_devices(submissions.database)


@router.get("/challenges")
def challenges(submissions: TheSubmissions, caller: Client) -> list[views.Challenge]:
    return views.list_challenges(submissions.database, caller)


@router.get("/challenges/{name}/leaderboard")
def leaderboard(submissions: TheSubmissions, caller: Client, name: str) -> list[views.Standing]:
    return views.leaderboard(submissions.database, caller, name)
