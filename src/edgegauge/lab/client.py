"""A lab, as its users reach it."""

import contextlib
import os
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from edgegauge import limits
from edgegauge.engine.options import PathText
from edgegauge.engine.repeat import repeat_command
from edgegauge.engine.saving import read_record, save_record
from edgegauge.engine.session import Progress, silent
from edgegauge.engine.tensors.reading import Models
from edgegauge.envs.cache_lock import using_cache
from edgegauge.errors import EdgegaugeError, InputError, TargetError
from edgegauge.flags.commands import BY_NAME, LAB_FLAGS
from edgegauge.lab.refusal import RefusalError
from edgegauge.lab.uploads import UploadBundle
from edgegauge.record.schema import Record
from edgegauge.sources.commit import commit_of

# A submission is answered once it has been validated.
REPLY_SECONDS = 600
POLL_SECONDS, MAX_OUTAGE_SECONDS = 0.5, 600

LOOPBACK = ("localhost", "127.0.0.1", "::1")

Job = dict[str, Any]


class Lab:
    """`url` and `token` default to EDGEGAUGE_LAB and EDGEGAUGE_LAB_TOKEN.

    A refusal raises InputError, and a lab that cannot be reached TargetError. Jobs, devices,
    challenges and standings are dictionaries, as the lab's /openapi.json describes them.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (
            url or os.environ.get("EDGEGAUGE_LAB") or f"http://127.0.0.1:{limits.LAB_PORT}"
        ).rstrip("/")
        token = (token or os.environ.get("EDGEGAUGE_LAB_TOKEN", "")).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(
                "a lab needs a token. Set EDGEGAUGE_LAB_TOKEN to the one that you were given."
            )
        try:
            address = httpx.URL(f"{self.url}/api/")
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https"):
            raise InputError(
                f"--lab {self.url}: give the lab's address, as http://HOST:{limits.LAB_PORT}."
            )
        self._http = httpx.Client(
            base_url=address,
            headers={"authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(REPLY_SECONDS, connect=10),
            # A proxy has no business with this machine's own lab.
            transport=httpx.HTTPTransport() if address.host in LOOPBACK else None,
        )

    def run(self, models: Models, runtimes: str | Sequence[str] = (), **arguments: Any) -> Record:
        """As `edgegauge.run`, with `device_class` in place of `target`."""
        return self._measure("run", models=models, runtimes=runtimes, **arguments)

    def tune(self, model: PathText, runtimes: str | Sequence[str] = (), **arguments: Any) -> Record:
        return self._measure("tune", models=model, runtimes=runtimes, **arguments)

    def evaluate(
        self, models: Models, runtimes: str | Sequence[str] = (), **arguments: Any
    ) -> Record:
        return self._measure("eval", models=models, runtimes=runtimes, **arguments)

    def submit(
        self,
        model: PathText,
        *,
        challenge: str | None = None,
        device_class: str | None = None,
        progress: Progress | None = None,
        **arguments: Any,
    ) -> Job:
        """Enters a challenge, or queues a `run` with these arguments. It does not wait."""
        kind = "run" if challenge is None else "score"
        return self._request(
            UploadBundle(),
            kind,
            {"models": model, **arguments},
            progress or silent,
            challenge=challenge,
            device_class=device_class,
        )

    def wait(self, job: str, progress: Progress | None = None) -> Record:
        """Also through a restart of the lab. Raises EdgegaugeError if it ends with no record."""
        report, heard = progress or silent, time.monotonic()
        while True:
            try:
                found = self.status(job)
                if found["state"] == "done":
                    content = self._ask("GET", f"jobs/{_step(job)}/record").content
                    record = read_record(content, f"job {job}")
                    record.repeat = record.repeat and [*record.repeat, "--lab", self.url]
                    return record
            except TargetError as error:
                if time.monotonic() > heard + MAX_OUTAGE_SECONDS:
                    raise TargetError(
                        f"{error} `edgegauge lab status {job}` will get the result."
                    ) from None
                report("waiting for the lab to come back", None)
            else:
                if found["finished"]:
                    raise EdgegaugeError(
                        f"job {job} {found['state']}: {found['message'] or 'it has no result.'}"
                    )
                heard = time.monotonic()
                report(f"job {job}: {describe_state(found)}", None)
            time.sleep(POLL_SECONDS)

    def status(self, job: str) -> Job:
        return dict(self._ask("GET", f"jobs/{_step(job)}").json())

    def cancel(self, job: str) -> Job:
        return dict(self._ask("POST", f"jobs/{_step(job)}/cancel").json())

    def delete(self, job: str) -> None:
        """With its result, and the files that no other job of yours uses. It must have ended."""
        self._ask("DELETE", f"jobs/{_step(job)}")

    def rules(self, challenge: str) -> dict[str, str]:
        """In words, with how the score is computed."""
        return dict(self._ask("GET", f"challenges/{_step(challenge)}/rules").json())

    def jobs(self) -> list[Job]:
        """The newest 50."""
        return list(self._ask("GET", "jobs").json())

    def devices(self) -> list[dict[str, Any]]:
        return list(self._ask("GET", "devices").json())

    def challenges(self) -> list[dict[str, Any]]:
        return list(self._ask("GET", "challenges").json())

    def leaderboard(self, challenge: str) -> list[dict[str, Any]]:
        return list(self._ask("GET", f"challenges/{_step(challenge)}/leaderboard").json())

    def _measure(
        self,
        kind: str,
        device_class: str | None = None,
        progress: Progress | None = None,
        command: Sequence[str] | None = None,
        **arguments: Any,
    ) -> Record:
        bundle = UploadBundle()
        queued = self._request(
            bundle, kind, arguments, progress or silent, device_class=device_class
        )
        job = queued["id"]
        try:
            record = self.wait(job, progress)
        except KeyboardInterrupt:
            with contextlib.suppress(EdgegaugeError):
                self.cancel(job)
            raise
        for model in record.models:
            model.source = bundle.sources.get(model.source, model.source)
            model.commit = commit_of(model.source)
        record.warnings += bundle.warnings
        record.command = None if command is None else list(command)
        # With the files' own paths, which only this side knows.
        given = {
            "model": arguments["models"],
            **arguments,
            "lab": self.url,
            "device_class": queued["device_class"],
        }
        record.repeat = repeat_command(kind, (*BY_NAME[kind], *LAB_FLAGS), given)
        save_record(record)
        return record

    @using_cache()
    def _request(
        self,
        bundle: UploadBundle,
        kind: str,
        arguments: dict[str, Any],
        progress: Progress,
        **where: str | None,
    ) -> Job:
        packed, digests = bundle.pack(arguments), bundle.digests()
        names = {digest: name for name, digest in digests.items()}
        missing = self._ask("POST", "missing-files", json=[*names]).json()
        for number, digest in enumerate(missing):
            progress("uploading", number / len(missing))
            path = bundle.paths[names[digest]]
            with path.open("rb") as file:
                self._ask("POST", "files", f"{path}: ", content=file)
        progress("submitting", None)
        job_request = {"kind": kind, "arguments": packed, "files": digests, **where}
        content = msgspec.json.encode(job_request)
        headers = {"content-type": "application/json"}
        return dict(self._ask("POST", "jobs", content=content, headers=headers).json())

    def _ask(self, method: str, route: str, subject: str = "", **body: Any) -> httpx.Response:
        try:
            reply = self._http.request(method, route, **body)
        except httpx.HTTPError as error:
            raise TargetError(
                f"the lab at {self.url} cannot be reached ({error}). Check --lab."
            ) from None
        is_lab = reply.headers.get("content-type", "").startswith("application/json")
        if not is_lab or reply.is_server_error:
            foreign = f"it answered {reply.status_code}, and not as a lab does."
            said = reply.json().get("detail") if is_lab else foreign
            raise TargetError(f"the lab at {self.url} cannot be used: {said}")
        if not reply.is_success:
            raise RefusalError(reply.status_code, f"{subject}{reply.json().get('detail')}")
        return reply


def describe_state(job: Job) -> str:
    if job["place"]:
        cause = f", but {job['waiting_because']}" if job.get("waiting_because") else ""
        return f"number {job['place']} in the queue for {job['device_class']}{cause}"
    state = job["state"] if job.get("outcome") in (None, "succeeded") else job["outcome"]
    return f"{state} on {job['device']}" if job["device"] else str(state)


def _step(text: str) -> str:
    return quote(text, safe="", errors="replace")
