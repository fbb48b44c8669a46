"""The process that serves one device. It ends to stop taking jobs, and its agent starts another."""

import contextlib
import json
import os
import secrets
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec
from dbos import DBOS, DBOSPortableJSONSerializer, WorkflowSerializationFormat

from edgegauge.lab import queue
from edgegauge.lab.challenges import HIDDEN, conceal, scoring_task
from edgegauge.lab.child import end_with_parent
from edgegauge.lab.database import APPLICATION, OUTAGES, PROTOCOL, Database, retry_until_connected
from edgegauge.lab.device_config import DeviceConfig, register
from edgegauge.lab.health import Health
from edgegauge.lab.isolation import Isolation, Outcome, Task, Watcher
from edgegauge.lab.tables import devices
from edgegauge.record.schema import Validation
from edgegauge.report.kinds import conclusion_of

BEAT_SECONDS, POLL_SECONDS, RECHECK_SECONDS = 1.0, 0.15, 60.0


class Device:
    def __init__(self, config: DeviceConfig) -> None:
        self._config = config
        self._database = Database(config.database)
        self._session = secrets.token_hex(8)
        self._health = Health(self._database, config.name, config.drift, self.perform)
        # Held for a job or a control, so that there is only ever one.
        self._in_use = threading.Lock()

    def perform(self, task: Task, watch: Watcher = lambda text: True) -> Outcome:
        config = self._config
        isolation = Isolation(config.target, config.job_seconds, config.job_memory_bytes)
        return isolation.perform(self._database, task, watch)

    def serve(self) -> NoReturn:
        # A new session for each process, so DBOS never takes up an earlier one's job by itself.
        retry_until_connected(register, self._database, self._config, self._session)
        threading.Thread(target=self._beat, daemon=True).start()
        while not self._health.check():
            self._await_recheck()
        self._listen()
        while True:
            time.sleep(self._config.control_seconds)
            with self._in_use:
                if not self._health.check():
                    self._leave()

    def _beat(self) -> NoReturn:
        beat = devices.update().filter_by(session=self._session).values(beats=devices.c.beats + 1)
        while retry_until_connected(self._database.change, beat):
            time.sleep(BEAT_SECONDS)
        # It was given up for dead, and its job has gone to another.
        self._leave()

    def _leave(self) -> NoReturn:
        os._exit(0)

    def _await_recheck(self) -> None:
        before, until = self._health.read(), time.monotonic() + RECHECK_SECONDS
        while time.monotonic() < until:
            time.sleep(BEAT_SECONDS)
            now = self._health.read()
            if (now.failures, now.usual_control_ms) != (before.failures, before.usual_control_ms):
                return

    def _listen(self) -> None:
        name = queue.queue_of(self._config.device_class)
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._database.url,
                "system_database_engine": self._database.engine,
                "application_version": PROTOCOL,
                "executor_id": self._session,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "enable_otlp": False,
                "log_level": "ERROR",
            }
        )

        @DBOS.workflow(name=queue.WORKFLOW, serialization_type=WorkflowSerializationFormat.PORTABLE)
        def attempt(job: str, ticket: int) -> None:
            with self._in_use:
                DBOS.run_step(None, self._attempt, job, ticket)

        DBOS.listen_queues([name])
        DBOS.launch()
        DBOS.register_queue(
            name,
            worker_concurrency=1,
            polling_interval_sec=POLL_SECONDS,
            on_conflict="always_update",
        )

    def _attempt(self, job: str, ticket: int) -> None:
        database = self._database
        found = retry_until_connected(queue.claim, database, job, ticket, self._config.name)
        if not found:
            return
        outcome = self.perform(
            retry_until_connected(self._task_of, found), self._watcher(job, ticket)
        )
        record, text, private = outcome.record, outcome.text, ""
        if found.challenge:
            # Any message may quote the data.
            text, private = f"{HIDDEN}.", conceal(record) if record else text
        if isinstance(record, Validation) and found.challenge:
            record.rules = found.challenge
        if record and record.repeat:
            name = json.loads(found.arguments)["models"][0].rpartition("/")[2]
            entry = ["edgegauge", "lab", "submit", name, "--challenge", found.challenge, "--wait"]
            chosen = [*record.repeat, "--device-class", found.device_class]
            record.repeat = entry if found.challenge else chosen
        if outcome.fault != "device":
            message = conclusion_of([record]) if record else text
            retry_until_connected(queue.finish, database, job, ticket, record, message, private)
            self._health.note_job(None)
            return
        cause = f"{self._config.name} failed" + ("." if found.challenge else f": {text}")
        retry_until_connected(queue.retry, database, job, ticket, cause, private)
        if not self._health.note_job(outcome.text):
            self._leave()

    def _task_of(self, job: Any) -> Task:
        arguments, files = json.loads(job.arguments), json.loads(job.files)
        if job.challenge:
            return scoring_task(self._database, job.challenge, arguments["models"][0], files)
        return Task(job.kind, arguments, files)

    def _watcher(self, job: str, ticket: int) -> Watcher:
        due = time.monotonic() + BEAT_SECONDS

        def watch(text: str) -> bool:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + BEAT_SECONDS
                with contextlib.suppress(*OUTAGES):
                    return queue.report_progress(self._database, job, ticket, text)
            return True

        return watch


def main(make: Callable[[DeviceConfig], Device] = Device) -> None:
    """The offer comes on stdin, since the database's address may hold a password."""
    config = msgspec.json.decode(sys.stdin.buffer.readline(), type=DeviceConfig)
    threading.Thread(target=end_with_parent, daemon=True).start()
    make(config).serve()


if __name__ == "__main__":
    main()
