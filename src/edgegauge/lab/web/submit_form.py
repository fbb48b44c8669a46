"""The form that submits a job."""

import asyncio
import hashlib
import secrets
from collections.abc import Mapping
from typing import NamedTuple

import pydantic
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile

from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_dims, parse_shapes
from edgegauge.formats.detect import HEAD_BYTES
from edgegauge.formats.registry import FORMATS, model_suffixes
from edgegauge.lab import files, views
from edgegauge.lab.accounts import Caller
from edgegauge.lab.job_requests import JobRequest, describe_flaws
from edgegauge.lab.refusal import INVALID, RefusalError
from edgegauge.lab.submissions import Submissions
from edgegauge.lab.web.access import TheSubmissions, Visitor, require_own_site
from edgegauge.lab.web.rendering import SEE_OTHER, page
from edgegauge.report.text import listed

MAX_UPLOADED = 8

router = APIRouter(include_in_schema=False, dependencies=[Depends(require_own_site)])


class Fields(NamedTuple):
    # "score:CHALLENGE", "run:CLASS" or "tune:CLASS".
    purpose: str = ""
    shapes: str = ""
    dims: str = ""
    # Random, and new each time that the form is shown.
    key: str = ""


@router.get("/submit")
def show_form(submissions: TheSubmissions, caller: Visitor, challenge: str = "") -> Response:
    return _form(submissions, caller, Fields(f"score:{challenge}" if challenge else ""))


@router.post("/submit")
async def submit(submissions: TheSubmissions, caller: Visitor, request: Request) -> Response:
    """The form is read here, so that nothing is received from a caller without a token."""
    async with request.form(max_files=MAX_UPLOADED, max_fields=len(Fields._fields) + 1) as form:
        fields = Fields(*(str(form.get(name, "")) for name in Fields._fields))
        try:
            job_request = await asyncio.to_thread(_job_request, submissions, caller, fields, form)
            # A form that is filled in anew, after the Back button, is another submission.
            whole = f"{fields.key} {job_request.model_dump_json()}".encode(errors="replace")
            key = hashlib.sha256(whole).hexdigest() if fields.key else None
            await submissions.submit(caller, job_request, key)
        except (InputError, pydantic.ValidationError) as error:
            status = error.status if isinstance(error, RefusalError) else INVALID
            text = str(error) if isinstance(error, InputError) else describe_flaws(error.errors())
            return await asyncio.to_thread(_form, submissions, caller, fields, status, text)
    return RedirectResponse("/", SEE_OTHER)


def _form(
    submissions: Submissions, caller: Caller, fields: Fields, status: int = 200, refusal: str = ""
) -> Response:
    devices, purposes = views.list_devices(submissions.database), {}
    for each in views.list_challenges(submissions.database, caller):
        purposes[f"score:{each.name}"] = f"Enter {each.name} ({each.left_today} left today)"
    for name in sorted({each.device_class for each in devices if caller.role != "entrant"}):
        purposes[f"run:{name}"] = f"Rank the runtimes on {name}"
        purposes[f"tune:{name}"] = f"Tune it on {name}"
    fields = fields._replace(key=secrets.token_hex(16))
    return page("submit", caller, status, purposes=purposes, fields=fields, refusal=refusal)


def _job_request(
    submissions: Submissions, caller: Caller, fields: Fields, form: FormData
) -> JobRequest:
    sent = [
        each for each in form.getlist("files") if isinstance(each, UploadFile) and each.filename
    ]
    named = {f"model/{each.filename}": each for each in sent}
    kind, _, where = fields.purpose.partition(":")
    if not sent:
        raise InputError("there is no model in the form. Choose its file.")
    if len(named) < len(sent):
        raise InputError("two of the files have one name. Rename one of them.")
    if not kind:
        raise InputError("the form does not say what the model is for. Choose from the list.")
    models = _models_among(named)
    if models[1:] and kind != "run":
        names = listed([name.removeprefix("model/") for name in models])
        raise InputError(
            f"{names} are each a model, and this takes one. Submit them one at a time."
        )
    sizes = {"shapes": parse_shapes(fields.shapes.split()), "dims": parse_dims(fields.dims.split())}
    if kind == "score" and any(sizes.values()):
        raise InputError(
            "a challenge takes a model with the shapes in its file. Export it with those."
        )
    digests = {
        name: files.store(submissions.database, each.file, caller.name, submissions.stored_bytes)
        for name, each in named.items()
    }
    arguments = {"models": models, **{name: value for name, value in sizes.items() if value}}
    place = {"challenge" if kind == "score" else "device_class": where}
    return JobRequest.model_validate(
        {"kind": kind, "arguments": arguments, "files": digests, **place}
    )


def _models_among(sent: Mapping[str, UploadFile]) -> list[str]:
    """As opposed to their weights. Only names and first bytes are looked at: nothing is parsed."""

    def is_model(name: str) -> bool:
        head = sent[name].file.read(HEAD_BYTES)
        certain = (each for each in FORMATS.all.values() if each.has_identifier)
        return name.lower().endswith(model_suffixes()) or any(f.recognises(head) for f in certain)

    if models := [*filter(is_model, sent)] if len(sent) > 1 else [*sent]:
        return models
    raise InputError(
        f"none of the files is named as a model. Use one of {', '.join(model_suffixes())}."
    )
