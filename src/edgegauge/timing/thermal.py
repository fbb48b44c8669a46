"""Watches one device's state through a job, and waits for it to cool."""

import time
from collections.abc import Callable

from edgegauge.record.schema import DeviceState
from edgegauge.record.timing import Timing

SECONDS_BETWEEN_READINGS = 2.0
# An idle chip's sensors wander by about this much.
AS_COOL_AS_AT_FIRST = 3.0
COUNTED = "the processor counted throttling events"


class ThermalMonitor:
    def __init__(
        self,
        read: Callable[[], DeviceState | None],
        rest: Callable[[float], None],
        timing: Timing,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read, self._rest, self._clock = read, rest, clock
        self._cool_to = timing.cool_to
        self.max_wait = timing.cool_wait or 0
        self._started = clock()
        self._highest_limits: dict[int, int] = {}
        self._events: int | None = None
        # The states that the screen has been in, in their order.
        self.screens: list[str] = []
        self.first: DeviceState | None = None
        self.latest: DeviceState | None = None
        # Spent on waiting, and on waiting and reading together. No budget includes either.
        self.cooling_seconds = self.seconds_away = 0.0
        # What it last waited for in vain. After that it waits no more: the room may be too warm.
        self.gave_up_on: str | None = None

    def observe(self) -> DeviceState | None:
        started = self._clock()
        state = self.latest = self._read()
        self.seconds_away += self._clock() - started
        if state is None:
            return None
        self.first = self.first or state
        state.seconds = round(started - self._started, 2)
        if state.screen and [state.screen] != self.screens[-1:]:
            self.screens.append(state.screen)
            # Phones set other limits with the screen off, and no waiting lifts those.
            self._highest_limits.clear()
        capped, counted = self._fallen_limit(state), self._new_events(state)
        state.throttling = state.throttling or capped or counted
        return state

    def cool(self, announce: Callable[[str], None], *, fully: bool = False) -> DeviceState | None:
        """Wait while the device is too hot. With `fully`, until it is as cool as at the start."""
        state, waited = self.latest, 0.0
        while state and not self.gave_up_on and (cause := self._why_too_hot(state, fully)):
            if waited >= self.max_wait:
                self.gave_up_on = cause
                break
            announce(f"waiting for the device to cool: {cause}")
            seconds = min(SECONDS_BETWEEN_READINGS, self.max_wait - waited)
            self._rest(seconds)
            waited += seconds
            self.cooling_seconds += seconds
            self.seconds_away += seconds
            state = self.observe()
        return state

    def accept_limits(self) -> None:
        """Take the present clock limits as normal: locked clocks are no throttling."""
        self._highest_limits.clear()
        self.observe()

    def _why_too_hot(self, state: DeviceState, fully: bool) -> str | None:
        limit = self._cool_to
        if limit is None and fully and self.first and self.first.celsius:
            limit = self.first.celsius + AS_COOL_AS_AT_FIRST
        if limit is not None and state.celsius and state.celsius > limit:
            return f"it is above {limit:g} °C"
        # The counter tells of the past, and a laptop's rises in every burst of turbo.
        return None if state.throttling == COUNTED else state.throttling

    def _fallen_limit(self, state: DeviceState) -> str | None:
        """Name a clock limit that is below the highest seen. Some limits never lift."""
        cause = None
        for core, khz in ((c.cores[0], c.limit_khz) for c in state.clocks if c.limit_khz):
            highest = self._highest_limits[core] = max(khz, self._highest_limits.get(core, 0))
            if khz < highest:
                cause = f"core {core} is held to {khz // 1000} of {highest // 1000} MHz"
        return cause

    def _new_events(self, state: DeviceState) -> str | None:
        before, self._events = self._events, state.throttle_events
        return COUNTED if before is not None and (self._events or 0) > before else None
