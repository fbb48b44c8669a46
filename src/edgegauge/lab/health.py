"""Whether a device is fit to measure: it answers, and a control model runs at its usual speed."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from edgegauge.errors import InputError
from edgegauge.files.home import Home
from edgegauge.lab.database import Database, retry_until_connected
from edgegauge.lab.isolation import Outcome, Task
from edgegauge.lab.tables import devices
from edgegauge.report.text import safe

CONTROL = Task(
    "run", {"models": ["zoo:mobilenet_v1_0.25_96"], "runtimes": "litert", "time": 1.5}, {}
)
# One odd control is noise.
CONTROL_TRIES = 3
# Faults of the device in a row. Then it stays out until an administrator restores it.
MAX_FAILURES = 3


class Health:
    def __init__(
        self, database: Database, device: str, drift: float, perform: Callable[[Task], Outcome]
    ) -> None:
        self._database, self._device, self._drift, self._perform = database, device, drift, perform

    def read(self) -> Any:
        query = sa.select(devices).filter_by(name=self._device)
        return retry_until_connected(self._database.row, query)

    def note_job(self, fault: str | None) -> bool:
        """Whether the device may go on. `fault` is what it did wrong, if anything."""
        self._write(failures=devices.c.failures + 1 if fault else 0)
        return not fault or self.check()

    def check(self) -> bool:
        reason = self._what_is_wrong(self.read())
        self._write(out_because=reason and safe(Home().hide(reason)))
        return not reason

    def _what_is_wrong(self, device: Any) -> str | None:
        if device.failures >= MAX_FAILURES:
            return (
                f"it failed {device.failures} jobs in a row. Mend it, and run `edgegauge lab "
                "restore`."
            )
        usual, reason = device.usual_control_ms, None
        for _ in range(CONTROL_TRIES):
            outcome = self._perform(CONTROL)
            if not outcome.record:
                return f"its control model does not run: {outcome.text}"
            (row,) = outcome.record.rows
            # Interference only adds time, so the quickest call is the steadiest figure.
            if not (quickest := row.latency_ms.min):
                is_absent = row.status == "unsupported" and not usual
                return None if is_absent else f"its control model is {row.status}: {row.reason}"
            self._write(control_ms=quickest, usual_control_ms=(usual := usual or quickest))
            if max(quickest / usual, usual / quickest) <= 1 + self._drift:
                return None
            reason = f"its control model has drifted from {usual:.3g} ms to {quickest:.3g} ms."
        return reason

    def _write(self, **values: object) -> None:
        update = devices.update().filter_by(name=self._device).values(values)
        retry_until_connected(self._database.change, update)


def restore(database: Database, device: str) -> None:
    """Forgets its failures, and takes its next control as the usual speed."""
    reset = devices.update().filter_by(name=device).values(failures=0, usual_control_ms=None)
    if not database.change(reset):
        known = ", ".join(row.name for row in database.rows(sa.select(devices.c.name)))
        raise InputError(f'there is no device "{device}". Choose from {known or "none yet"}.')
