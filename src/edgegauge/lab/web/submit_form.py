"""The form that submits a job."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from edgegauge.data.preprocessing import PRESETS
from edgegauge.errors import EdgegaugeError, InputError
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
from edgegauge.lab.web.sent_files import MAX_FILES, SentFiles
from edgegauge.report.text import listed
from edgegauge.runtimes.registry import known_runtimes

MODEL, INPUTS = "model", "inputs"
FILE_FIELDS = {MODEL: ("files", "folder"), INPUTS: ("inputs",)}
# ONNX's test tensors have this suffix too, and its models never do.
AMBIGUOUS = ".pb"

router = APIRouter(include_in_schema=False, dependencies=[Depends(require_own_site)])


class Fields(NamedTuple):
    # "score:CHALLENGE", "run:CLASS" or "tune:CLASS".
    purpose: str = ""
    shapes: str = ""
    dims: str = ""
    runtimes: str = ""
    preset: str = ""
    # Random, and new each time that the form is shown.
    key: str = ""


@router.get("/submit")
def show_form(submissions: TheSubmissions, caller: Visitor, challenge: str = "") -> Response:
    return _form(submissions, caller, Fields(f"score:{challenge}" if challenge else ""))


@router.post("/submit")
async def submit(submissions: TheSubmissions, caller: Visitor, request: Request) -> Response:
    """The form is read here, so that nothing is received from a caller without a token."""
    async with request.form(max_files=MAX_FILES, max_fields=2 * len(Fields._fields)) as form:
        fields, added = Fields(*(str(form.get(name, "")) for name in Fields._fields)), set[str]()
        try:
            job_request = await asyncio.to_thread(_store, submissions, caller, fields, form, added)
            # A form that is filled in anew, after the Back button, is another submission.
            whole = f"{fields.key} {job_request.model_dump_json()}".encode(errors="replace")
            key = hashlib.sha256(whole).hexdigest() if fields.key else None
            await submissions.submit(caller, job_request, key, is_unchecked=True)
        except (EdgegaugeError, pydantic.ValidationError) as error:
            await asyncio.to_thread(files.release_these, submissions.database, caller.name, added)
            if not isinstance(error, InputError | pydantic.ValidationError):
                raise
            status = error.status if isinstance(error, RefusalError) else INVALID
            text = str(error) if isinstance(error, InputError) else _flaws_by_field(error)
            return await asyncio.to_thread(_form, submissions, caller, fields, status, text)
    return RedirectResponse("/", SEE_OTHER)


def _form(
    submissions: Submissions, caller: Caller, fields: Fields, status: int = 200, refusal: str = ""
) -> Response:
    devices, purposes = views.list_devices(submissions.database), {}
    for each in views.list_challenges(submissions.database, caller):
        if not each.closed:
            purposes[f"score:{each.name}"] = f"Enter {each.name} ({each.left_today} left today)"
    for name in sorted({each.device_class for each in devices if caller.role != "entrant"}):
        purposes[f"run:{name}"] = f"Rank the runtimes on {name}"
        purposes[f"tune:{name}"] = f"Tune it on {name}"
    return page(
        "submit",
        caller,
        status,
        purposes=purposes,
        fields=fields._replace(key=secrets.token_hex(16)),
        refusal=refusal,
        presets=[*PRESETS],
        most_bytes=submissions.upload_bytes,
    )


def _store(
    submissions: Submissions, caller: Caller, fields: Fields, form: FormData, added: set[str]
) -> JobRequest:
    """Store the files, and note in `added` those that the lab did not have."""
    kind, _, where = fields.purpose.partition(":")
    with SentFiles(submissions.upload_bytes) as sent:
        names = {
            folder: sent.add(folder, (each for field in own for each in form.getlist(field)))
            for folder, own in FILE_FIELDS.items()
        }
        if not names[MODEL]:
            raise InputError("there is no model in the form. Choose its file or its folder.")
        if not kind:
            raise InputError("the form does not say what the model is for. Choose from the list.")
        models = _models_among({name: sent.paths[name] for name in names[MODEL]})
        if models[1:] and kind != "run":
            both = listed([name.removeprefix(f"{MODEL}/") for name in models])
            raise InputError(
                f"{both} are each a model, and this takes one. Submit them one at a time."
            )
        settings = _settings(fields, names[INPUTS])
        if kind == "score" and settings:
            raise InputError(
                "a challenge takes only a model, with the shapes in its file. Leave the other "
                "fields empty."
            )
        digests = {}
        for name, path in sent.paths.items():
            with path.open("rb") as file:
                digests[name] = digest = hashlib.file_digest(file, "sha256").hexdigest()
                if not files.sizes_of(submissions.database, caller.name, [digest]):
                    added.add(digest)
                files.store(submissions.database, file, caller.name, submissions.stored_bytes)
    place = {"challenge" if kind == "score" else "device_class": where}
    return JobRequest.model_validate(
        {"kind": kind, "arguments": {"models": models, **settings}, "files": digests, **place}
    )


def _settings(fields: Fields, inputs: Sequence[str]) -> dict[str, Any]:
    def words(text: str) -> list[str]:
        """Spaces part the entries, and people also type them after a comma."""
        return re.sub(r"\s*([,=])\s*", r"\1", text).split()

    given = {
        "shapes": parse_shapes(words(fields.shapes)),
        "dims": parse_dims(words(fields.dims)),
        "runtimes": [each for word in words(fields.runtimes) for each in _candidates(word)],
        "preset": fields.preset,
        "inputs": [("", _common_place(inputs))] if inputs else None,
    }
    return {name: value for name, value in given.items() if value}


def _candidates(text: str) -> list[str]:
    """A comma starts an option, or the next candidate if a runtime's name follows it."""
    names = "|".join(map(re.escape, known_runtimes()))
    return re.split(rf",(?=(?:{names})(?:[:,]|$))", text)


def _flaws_by_field(error: pydantic.ValidationError) -> str:
    """The form's fields are the request's arguments."""
    return describe_flaws([{**each, "loc": each["loc"][1:2]} for each in error.errors()])


def _common_place(names: Sequence[str]) -> str:
    """Return the one file, or the deepest folder that holds them all."""
    columns = zip(*(name.split("/") for name in names), strict=False)
    shared = [parts[0] for parts in takewhile(lambda parts: len({*parts}) == 1, columns)]
    return "/".join(shared)


def _models_among(sent: Mapping[str, Path]) -> list[str]:
    """As opposed to their weights. Only names and first bytes are looked at: nothing is parsed."""

    def is_model(name: str) -> bool:
        with sent[name].open("rb") as file:
            head = file.read(HEAD_BYTES)
        certain = (each for each in FORMATS.all.values() if each.has_identifier)
        return name.lower().endswith(model_suffixes()) or any(f.recognises(head) for f in certain)

    if models := [*filter(is_model, sent)] if len(sent) > 1 else [*sent]:
        return [name for name in models if not name.lower().endswith(AMBIGUOUS)] or models
    raise InputError(
        f"none of the files is named as a model. Use one of {', '.join(model_suffixes())}."
    )
