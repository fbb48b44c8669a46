"""Notices devices whose agents fell silent, and queues their jobs again."""

import logging
import threading
import time
from collections.abc import Callable

import sqlalchemy as sa

from edgegauge.lab import queue
from edgegauge.lab.database import Database
from edgegauge.lab.tables import devices

SWEEP_SECONDS = 1.0


class Reaper:
    def __init__(
        self, database: Database, patience: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._database, self._patience, self._clock = database, patience, clock
        # For each session: its count of heartbeats, and for how long that has been seen unchanged.
        self._silences: dict[str, tuple[int, float]] = {}
        self._last_sweep = clock()

    def keep_watch(self, stop: threading.Event) -> None:
        while not stop.wait(SWEEP_SECONDS):
            try:
                self.sweep()
            # It must outlive whatever an outage raises.
            except Exception as error:
                logging.getLogger(__name__).warning(
                    "the database did not answer: %s", str(error).partition("\n")[0]
                )
                # Nobody could beat meanwhile, so everyone starts afresh.
                self._silences = {}

    def sweep(self) -> None:
        database = self._database
        # First, since a session is registered before it can take a job.
        taken = database.queue.list_workflows(
            status=["PENDING", "ERROR"], load_input=False, load_output=False
        )
        live = self._live_sessions()
        for workflow in taken:
            if workflow.status == "ERROR" or workflow.executor_id not in live:
                job, _, ticket = workflow.workflow_id.partition("-")
                queue.retry(database, job, int(ticket), "its agent stopped.")
                database.queue.delete_workflow(workflow.workflow_id)

    def _live_sessions(self) -> set[str]:
        found = self._database.rows(
            sa.select(devices.c.session, devices.c.beats).where(devices.c.session.is_not(None))
        )
        # Time in which this process or the database stood still is held against nobody.
        elapsed = min(self._clock() - self._last_sweep, 2 * SWEEP_SECONDS)
        before, self._silences, self._last_sweep = self._silences, {}, self._clock()
        for session, beats in found:
            known, silence = before.get(session, (None, 0.0))
            silence = silence + elapsed if beats == known else 0.0
            ending = devices.update().filter_by(session=session, beats=beats).values(session=None)
            if silence <= self._patience or not self._database.change(ending):
                self._silences[session] = beats, silence
        return set(self._silences)
