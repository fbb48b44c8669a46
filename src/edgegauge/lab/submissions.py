"""Where job requests come in: who may ask for what, and validation before quota."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from edgegauge import limits
from edgegauge.errors import EdgegaugeError
from edgegauge.lab import queue
from edgegauge.lab.accounts import Caller
from edgegauge.lab.challenges import find_challenge, scoring_task, validating_task
from edgegauge.lab.database import Database
from edgegauge.lab.files import sizes_of
from edgegauge.lab.isolation import Isolation, Task
from edgegauge.lab.job_requests import JobRequest
from edgegauge.lab.refusal import FORBIDDEN, INVALID, TOO_LARGE, RefusalError
from edgegauge.lab.tables import devices

VALIDATION = Isolation("local", 180, limits.LAB_JOB_BYTES, is_aside=True)
VALIDATIONS_AT_ONCE = 2


@dataclass
class Submissions:
    database: Database
    upload_bytes: int = limits.LAB_UPLOAD_BYTES
    stored_bytes: int = limits.LAB_STORED_BYTES

    def __post_init__(self) -> None:
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._validators = asyncio.Semaphore(VALIDATIONS_AT_ONCE)

    async def submit(
        self,
        caller: Caller,
        job_request: JobRequest,
        key: str | None = None,
        *,
        is_unchecked: bool = False,
    ) -> str:
        """A user's requests are taken in turn, so that none is validated only to miss the quota.
        The quota itself is held by the database. Requests with one `key` make one job.

        `is_unchecked` is for files that no client has read, and that are read here first.
        """
        async with self._turns[caller.name]:
            if key and (earlier := await asyncio.to_thread(self._job_with_key, caller, key)):
                return earlier
            challenge, device_class = await asyncio.to_thread(self._vet, caller, job_request)
            if is_unchecked and (not challenge or len(job_request.files) > 1):
                async with self._validators:
                    await asyncio.to_thread(self._read_files, job_request)
            if challenge:
                async with self._validators:
                    await asyncio.to_thread(self._validate, challenge.name, job_request)
            terms = job_request.kind, job_request.given, job_request.files, device_class, challenge
            return await asyncio.to_thread(queue.admit, self.database, caller.name, *terms, key)

    def _job_with_key(self, caller: Caller, key: str) -> str | None:
        with self.database.engine.connect() as connection:
            return queue.job_with_key(connection, caller.name, key)

    def _vet(self, caller: Caller, job_request: JobRequest) -> tuple[Any, str]:
        if caller.role == "entrant" and job_request.challenge is None:
            raise RefusalError(
                FORBIDDEN, "an entrant can only enter challenges. Name one with --challenge."
            )
        sizes = sizes_of(self.database, caller.name, job_request.files.values())
        for name in (name for name, digest in job_request.files.items() if digest not in sizes):
            raise RefusalError(INVALID, f"you have not uploaded {name}. Send it first.")
        if sum(sizes[digest] for digest in job_request.files.values()) > self.stored_bytes:
            raise RefusalError(
                TOO_LARGE,
                f"its files are over {limits.describe_bytes(self.stored_bytes)}. Send fewer.",
            )
        if job_request.challenge is None:
            return None, self._device_class(job_request.device_class)
        challenge = find_challenge(self.database, job_request.challenge)
        if job_request.device_class not in (None, challenge.device_class):
            raise RefusalError(
                INVALID, f"{challenge.name} runs on {challenge.device_class}. Leave the class out."
            )
        with self.database.engine.connect() as connection:
            queue.require_room(connection, caller.name, challenge)
        return challenge, challenge.device_class

    def _device_class(self, asked: str | None) -> str:
        known: list[str] = sorted(
            row[0] for row in self.database.rows(sa.select(devices.c.device_class).distinct())
        )
        if asked in known or (asked is None and len(known) == 1):
            return asked or known[0]
        if not known:
            raise RefusalError(INVALID, "the lab has no device yet. Start `edgegauge lab agent`.")
        raise RefusalError(
            INVALID, f"choose a class of device with --device-class: {', '.join(known)}."
        )

    def _read_files(self, job_request: JobRequest) -> None:
        arguments = {key: value for key, value in job_request.given.items() if key != "runtimes"}
        outcome = VALIDATION.perform(self.database, Task("vet", arguments, job_request.files))
        if outcome.fault == "device":
            raise EdgegaugeError(f"the lab could not read the files: {outcome.text}")
        if outcome.fault:
            raise RefusalError(INVALID, outcome.text)

    def _validate(self, challenge: str, job_request: JobRequest) -> None:
        task = scoring_task(
            self.database, challenge, job_request.arguments.models[0], job_request.files
        )
        outcome = VALIDATION.perform(self.database, validating_task(task))
        if outcome.fault == "device":
            raise EdgegaugeError(f"the lab could not validate it: {outcome.text}")
        flaws = outcome.text
        if outcome.record:
            flaws = "; ".join(
                f"{each.rule}: expected {each.expected}, found {each.found}"
                for model in outcome.record.models
                for each in model.requirements
                if not each.met
            )
        if not (outcome.record and outcome.record.succeeded):
            raise RefusalError(
                INVALID, f"the model is not valid for {challenge}, and cost no quota. {flaws}"
            )
