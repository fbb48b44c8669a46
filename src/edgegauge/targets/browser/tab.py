"""The one tab that measures: whether it is there and in front, and its requests and replies.

The server's threads and the relay's meet here, under one condition.
"""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from edgegauge.targets.browser.messages import BadMessageError, Hello, Next, Reply, State, encode

# A request is held for this long at most, so that nothing between takes it for dead.
HOLD_SECONDS, GLANCE_SECONDS = 5.0, 0.25
# A tab is gone this long after its connection closed, or after it was last heard or answered.
DROPPED_SECONDS, SILENT_SECONDS = 2.0, 8.0


class RankedRow(Struct):
    label: str
    outcome: str
    ms: float | None
    reason: str | None


class Status(Struct):
    number: int = 0
    text: str = "Starting"
    done: float | None = None
    rows: list[RankedRow] = []
    has_ended: bool = False


@dataclass
class Exchange:
    id: int
    message: bytes
    max_body_bytes: int
    is_delivered: bool = False
    answer: tuple[Reply, memoryview] | BadMessageError | None = None


class ReplacedError(Exception):
    """The request is from an earlier life of the page."""


class PageLostError(Exception):
    """The page began a new life with a request unanswered."""

    def __init__(self, *, was_at_work: bool, worker: str | None) -> None:
        self.was_at_work, self.worker = was_at_work, worker


class Tab:
    def __init__(self) -> None:
        self._changed, self._ids = threading.Condition(), itertools.count(1)
        self.hello: Hello | None = None
        self.is_hidden = self._was_hidden = False
        self._state_changes = 0
        self._exchange: Exchange | None = None
        self._status, self._has_seen_end = Status(), False
        self._heard, self._patience = time.monotonic(), 0.0

    @property
    def life(self) -> str | None:
        return self.hello.page if self.hello else None

    @property
    def is_gone(self) -> bool:
        return self.seconds_silent >= self._patience

    @property
    def seconds_silent(self) -> float:
        return time.monotonic() - self._heard

    @property
    def max_body_bytes(self) -> int:
        return exchange.max_body_bytes if (exchange := self._exchange) else 0

    # For the relay. `tick` is called now and then while it waits, and may raise.

    def await_page(self, tick: Callable[[], None]) -> None:
        self._await(lambda: not (self.is_gone or self.is_hidden), tick)

    def exchange(
        self,
        life: str | None,
        order: dict[str, object],
        body: bytes,
        max_body_bytes: int,
        tick: Callable[[], None],
    ) -> tuple[Reply, memoryview]:
        """Ask that life of the page. Raises PageLostError or BadMessageError."""
        number = next(self._ids)
        ours = Exchange(number, encode({**order, "id": number}, body), max_body_bytes)
        with self._changed:
            self._exchange = ours if self.life == life else None
            self._changed.notify_all()
        self._await(lambda: bool(ours.answer) or self.life != life, tick)
        if isinstance(ours.answer, BadMessageError):
            raise ours.answer
        if ours.answer:
            return ours.answer
        request, _, worker = ((self.hello and self.hello.last_turn) or "").partition(" ")
        # A system may discard any tab that is out of sight.
        was_at_work = ours.is_delivered and not self._was_hidden
        raise PageLostError(
            was_at_work=was_at_work, worker=worker if request == str(number) else None
        )

    def show(self, status: Status) -> None:
        with self._changed:
            if not self._status.has_ended:
                status.number, self._status = self._status.number + 1, status
                self._changed.notify_all()

    def await_end_shown(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._has_seen_end or self.is_gone, seconds)

    def _await(self, is_done: Callable[[], bool], tick: Callable[[], None]) -> None:
        while True:
            with self._changed:
                if self._changed.wait_for(is_done, GLANCE_SECONDS):
                    return
            tick()

    # For the server. Each raises ReplacedError for another life than the present one.

    def greet(self, hello: Hello) -> None:
        with self._changed:
            if hello.page != self.life:
                # A page that is reloaded is hidden for its last moment.
                self._was_hidden = (
                    self.is_hidden and time.monotonic() > self._hidden_at + DROPPED_SECONDS
                )
                self.hello, self._exchange, self._state_changes = hello, None, 0
                self._set_hidden(hello.hidden)
            self._hear(hello.page)

    def note_state(self, state: State) -> None:
        with self._changed:
            self._hear(state.page)
            if state.change >= self._state_changes:
                self._state_changes = state.change
                self._set_hidden(state.hidden)

    def refuse(self, error: BadMessageError) -> None:
        with self._changed:
            if self._exchange and self._exchange.is_delivered:
                self._exchange.answer, self._exchange = error, None
                self._changed.notify_all()

    def next_order(self, message: Next, body: memoryview) -> bytes:
        """Take a reply, and return the next request. One that got lost is sent again."""
        with self._changed:
            self._hear(message.page)
            if self._exchange and self._exchange.id == message.id:
                self._exchange.answer, self._exchange = (message.reply, body), None
            self._changed.wait_for(
                lambda: self._exchange or self.life != message.page, HOLD_SECONDS
            )
            if self.life != message.page:
                raise ReplacedError
            if not self._exchange:
                return encode(None)
            self._exchange.is_delivered = True
            return self._exchange.message

    def watch(self, page: str, seen: int, is_closed: Callable[[], bool]) -> Status:
        """Return the status once it has changed, and notice if the tab dies meanwhile."""
        end = time.monotonic() + HOLD_SECONDS
        with self._changed:
            self._hear(page)
            while self._status.number == seen and time.monotonic() < end and self.life == page:
                if is_closed():
                    self._heard, self._patience = time.monotonic(), DROPPED_SECONDS
                    break
                self._heard = time.monotonic()
                self._changed.wait(GLANCE_SECONDS)
            return self._status

    def note_end_shown(self) -> None:
        with self._changed:
            self._has_seen_end = True
            self._changed.notify_all()

    def _set_hidden(self, is_hidden: bool) -> None:
        self.is_hidden, self._hidden_at = is_hidden, time.monotonic()

    def _hear(self, page: str) -> None:
        if page != self.life:
            raise ReplacedError
        self._heard, self._patience = time.monotonic(), SILENT_SECONDS
        self._changed.notify_all()
