"""The supervisor for a browser: a process on the host, between the controller and the page."""

import contextlib
import os
import queue
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import msgspec

from edgegauge.envs.browser_packages import VERSIONS, installed_files, packages_folder
from edgegauge.errors import EdgegaugeError, TargetError
from edgegauge.targets.browser.machine import describe_machine
from edgegauge.targets.browser.messages import BadMessageError
from edgegauge.targets.browser.serving import Service
from edgegauge.targets.browser.tab import RankedRow, Status, Tab
from edgegauge.targets.browser.target import FOLDER, Serving
from edgegauge.targets.browser.translation import PACKAGES, Translator, broke_protocol
from edgegauge.targets.browser.workers import Answer, Request, Workers
from edgegauge.worker.device import Device
from edgegauge.worker.protocol import HANDSHAKE, READ_BYTES, Frame, FrameReader, write_all

# How long the page may be unopened, hidden or gone.
WAIT_MINUTES = 10
# The page enforces each deadline. This much later it is itself presumed stuck.
GRACE_SECONDS = 60
ALIVE_SECONDS, LAST_WORDS_SECONDS = 1.0, 2.0
# A browser that was told to open the link is told again after this long.
OPENING_SECONDS = 60
FINISHED = "Finished. The computer that measured has the whole result."
STOPPED = "This run has ended. You can close the page."


class ControllerGoneError(Exception):
    pass


class Relay:
    def __init__(self, serving: Serving, folder: Path) -> None:
        self._folder, self._device, self._tab = folder, Device(), Tab()
        gzipped = installed_files()
        self._files = {PACKAGES + name: packages_folder() / name for name in gzipped}
        self._service = Service(serving, folder, self._tab, self._files)
        self._translator = Translator(Workers(self), self._files, gzipped)
        self._requests: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._is_abandoned = False
        self._reported = self._opened = self._away_since = self._due = 0.0

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        write_all(1, HANDSHAKE)
        try:
            while request := self._requests.get():
                write_all(1, self._obey(request).encode())
        finally:
            self._tab.show(Status(text=STOPPED, has_ended=True))
            self._tab.await_end_shown(LAST_WORDS_SECONDS)
            self._service.close()

    def present_life(self) -> str | None:
        self._due = float("inf")
        self._tab.await_page(self._tick)
        return self._tab.life

    def send(self, life: str | None, request: Request) -> Answer:
        self._due = time.monotonic() + request.order.get("deadline", 0) + GRACE_SECONDS
        return self._tab.exchange(life, *request, self._tick)

    def _listen(self) -> None:
        """In a thread, so that the controller's end is noticed in the middle of a request."""
        frames = FrameReader(expect_handshake=False)
        while data := os.read(0, READ_BYTES):
            frames.feed(data)
            while frame := frames.take():
                if frame["command"] == "show":
                    done = frame.get("done")
                    self._tab.show(Status(text=frame["text"], done=float(done) if done else None))
                elif frame["command"] != "heartbeat":
                    self._requests.put(frame)
        self._is_abandoned = True
        self._requests.put(None)

    def _obey(self, request: Frame) -> Frame:
        handlers = {
            "lock": self._lock,
            "describe": self._describe,
            "size": lambda request: Frame(),
            "put": self._put,
            "start": self._translator.start,
            "greet": lambda request: Frame(),
            "ask": self._translator.ask,
            "play": self._translator.play,
            "stop": self._translator.stop,
            "conclude": self._conclude,
        }
        handler = handlers.get(request["command"])
        self._away_since = 0.0
        try:
            return handler(request) if handler else Frame(error="lost", reason="needs a shell")
        except BadMessageError as error:
            return Frame(error="lost", reason=broke_protocol(error).reason)
        except EdgegaugeError as error:
            return Frame(fatal=error)
        except OSError as error:
            return Frame(error="failed", errno=error.errno, reason=error.strerror)

    def _lock(self, request: Frame) -> Frame:
        return Frame() if request["path"] == FOLDER else self._device.lock(request)

    def _put(self, request: Frame) -> Frame:
        name = request["path"].removeprefix(f"{FOLDER}/")
        request["path"] = path = self._folder / "job" / name
        self._device.put(request)
        if request.flag("last"):
            self._files[name] = path
        return Frame()

    def _describe(self, request: Frame) -> Frame:
        if invitation := self._service.start(has_colour=request.flag("colour")):
            write_all(1, Frame(alive=True, notice=invitation).encode())
        self._opened = time.monotonic()
        self.present_life()
        assert self._tab.hello
        machine = describe_machine(self._tab.hello.browser)
        return Frame(msgspec.json.encode(machine)).put_group("installed", VERSIONS)

    def _conclude(self, request: Frame) -> Frame:
        rows = msgspec.json.decode(request.body, type=list[RankedRow])
        self._tab.show(Status(text=FINISHED, rows=rows, has_ended=True))
        return Frame()

    def _tick(self) -> None:
        """Keep the controller informed while the page works, and bring back one that has gone."""
        tab, now = self._tab, time.monotonic()
        if self._is_abandoned:
            raise ControllerGoneError
        is_stuck = now > self._due and not tab.is_hidden
        if (tab.is_gone and not tab.is_hidden) or is_stuck:
            self._bring_back()
        reason = self._why_away() or ("the page does not answer; reload it" if is_stuck else None)
        if reason and not self._away_since and tab.hello and tab.is_gone:
            write_all(1, Frame(alive=True, seconds_lost=tab.seconds_silent).encode())
        if not reason:
            self._away_since = 0.0
        elif now - (away := self._away_since or now) > 60 * WAIT_MINUTES:
            raise TargetError(f"the browser was given up after {WAIT_MINUTES} minutes: {reason}.")
        else:
            self._away_since = away
        if now - self._reported >= ALIVE_SECONDS:
            waiting = reason and f"waiting for the browser: {reason}"
            write_all(1, Frame(alive=True, waiting=waiting).encode())
            self._reported = now

    def _why_away(self) -> str | None:
        tab = self._tab
        if tab.is_hidden:
            # A phone freezes a hidden tab, which then looks closed.
            return "its tab is hidden or closed; bring it to the front, or open the link again"
        if not tab.is_gone:
            return None
        if self._service.opens_by_itself:
            return "it is opening the page"
        if not tab.hello:
            return "the link has not been opened"
        return "the page has closed; open the link again in the same browser"

    def _bring_back(self) -> None:
        if (
            self._tab.life != self._service.reopened_after
            or time.monotonic() > self._opened + OPENING_SECONDS
        ):
            self._service.reopen(self._tab.life)
            self._opened = time.monotonic()
        else:
            self._service.check()


def main(serving: str) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    with (
        tempfile.TemporaryDirectory(prefix="edgegauge-", ignore_cleanup_errors=True) as folder,
        contextlib.suppress(ControllerGoneError, BrokenPipeError),
    ):
        Relay(msgspec.json.decode(serving, type=Serving), Path(folder)).serve()
