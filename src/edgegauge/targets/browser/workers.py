"""The page's Workers. One that the page lost through no fault of its own is made again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from edgegauge.errors import TargetError
from edgegauge.targets.browser.messages import BadMessageError, Reply
from edgegauge.targets.browser.tab import PageLostError

START_SECONDS = 60.0
# So many of a Worker's turns are played again to warm its successor.
MAX_REPEATED_TURNS = 40
# For one request, with nobody to blame.
MAX_LOSSES = 3
KILLED = "lost its tab, which was reloaded or was killed, most often for lack of memory,"
NO_CULPRIT = (
    "the tab keeps dying while the candidates take turns, and cannot say in whose. They may not "
    "fit in its memory together: add --one-at-a-time."
)
Answer = tuple[Reply, memoryview]


class Request(NamedTuple):
    order: dict[str, Any]
    body: bytes = b""
    max_reply_bytes: int = 0


class Page(Protocol):
    def present_life(self) -> str | None:
        """Wait until the page is there and in front."""

    def send(self, life: str | None, request: Request) -> Answer:
        """Raises PageLostError or BadMessageError."""


class _SpoiledError(Exception):
    """The tab was hidden."""


class _FailedError(Exception):
    def __init__(self, name: str, reply: Reply) -> None:
        self.name, self.reply = name, reply


@dataclass
class _Worker:
    # The requests that bring a new one to the same state: up to the first call, and since.
    opening: list[Request]
    latest: list[Request] = field(default_factory=list)
    # That of the page in which it exists.
    life: str | None = None

    @property
    def is_replaying(self) -> bool:
        return any(each.order.get("op") == "calls" for each in (*self.opening, *self.latest[:2]))

    def remember(self, request: Request) -> None:
        op = request.order["op"]
        if self.opening[-1].order.get("op") != "first":
            self.opening.append(request)
        elif op == "inputs":
            self.latest = [request]
        elif op in ("calls", "turn", "infer"):
            if self.latest[MAX_REPEATED_TURNS:] and not self.is_replaying:
                self.latest.pop()
            self.latest.append(request)


class Workers:
    def __init__(self, page: Page) -> None:
        self._page, self._workers = page, dict[str, _Worker]()

    def start(self, name: str, script: str) -> None:
        """It is made with its first request."""
        order = {"command": "start", "worker": name, "script": script, "deadline": START_SECONDS}
        self._workers[name] = _Worker([Request({**order, "workers": [name]})])

    def stop(self, names: Sequence[str]) -> None:
        lives = {each.life for name in names if (each := self._workers.pop(name, None))}
        if lives - {None}:
            self._deliver([], Request({"command": "stop", "workers": names}))

    def ask(self, name: str, request: Request) -> Answer:
        if name not in self._workers:
            return Reply("lost", "is no longer running"), memoryview(b"")
        try:
            answer = self._deliver([name], request)
        except _FailedError as failure:
            self.stop([name])
            return failure.reply, memoryview(b"")
        if not answer[0].error:
            self._workers[name].remember(request)
        return answer

    def play(self, turns: Sequence[dict[str, Any]]) -> list[Reply]:
        """Return a reply for each turn. After a loss they are all played again, to stay pairs."""
        names = [*dict.fromkeys(turn["worker"] for turn in turns)]
        failed = {n: Reply("lost", "is no longer running") for n in names if n not in self._workers}
        while True:
            live = [turn for turn in turns if turn["worker"] not in failed]
            order = {"command": "play", "turns": live, "deadline": sum(t["deadline"] for t in live)}
            try:
                reply, _ = self._deliver([n for n in names if n not in failed], Request(order))
                break
            except _FailedError as failure:
                failed[failure.name] = failure.reply
                self.stop([failure.name])
        if len(reply.turns) != len(live):
            raise BadMessageError("it played other turns than were asked for")
        for turn in live:
            self._workers[turn["worker"]].remember(
                Request({**turn, "command": "ask", "op": "turn"})
            )
        replies = iter(reply.turns)
        return [failed.get(turn["worker"]) or next(replies) for turn in turns]

    def _deliver(self, names: Sequence[str], request: Request) -> Answer:
        """Raises _FailedError for the one that was at work when the tab died."""
        losses = 0
        while True:
            life = self._page.present_life()
            try:
                for name in names:
                    worker = self._workers[name]
                    for asked in () if worker.life == life else (*worker.opening, *worker.latest):
                        if (reply := self._send(life, asked)[0]).error:
                            raise _FailedError(name, reply)
                    worker.life = life
                return self._send(life, request)
            except _SpoiledError:
                # A first call cannot be made twice, and a stopped thread pool is no longer warm.
                for name in names:
                    self._workers[name].life = None
            except PageLostError as loss:
                losses += loss.was_at_work
                # The page's own note says whose turn it was. It has none if it died idle.
                if loss.was_at_work and loss.worker in names:
                    raise _FailedError(str(loss.worker), Reply("lost", KILLED)) from None
                if losses >= MAX_LOSSES and names[1:]:
                    raise TargetError(NO_CULPRIT) from None
                if losses >= MAX_LOSSES and names:
                    raise _FailedError(names[0], Reply("lost", KILLED)) from None

    def _send(self, life: str | None, request: Request) -> Answer:
        answer = self._page.send(life, request)
        if answer[0].spoiled:
            raise _SpoiledError
        return answer
