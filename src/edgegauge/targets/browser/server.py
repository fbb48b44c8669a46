"""Serves the page and the job's files, to the one browser that came first with the secret."""

import contextlib
import hmac
import secrets
import select
import shutil
import socket
import socketserver
import ssl
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from edgegauge.envs.cache import PACKAGE
from edgegauge.targets.browser import messages
from edgegauge.targets.browser.messages import BadMessageError, encode, parse
from edgegauge.targets.browser.tab import ReplacedError, Tab

WEB = PACKAGE / "worker" / "web"
PAGE_FILES = {"": WEB / "index.html", **{path.name: path for path in WEB.glob("*.js")}}
TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}
HEADERS = {
    # With these two a page is isolated, and so gets threads and a fine timer.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": "default-src 'self' blob: data:; script-src 'self' blob: "
    "'unsafe-eval'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # The user's model must not stay on the device.
    "Cache-Control": "no-store",
}
COOKIE = "edgegauge"
MAX_CONNECTIONS, MAX_SMALL_MESSAGE = 64, 16 << 10
# For a connection that has not shown the secret, and for one that has.
STRANGER_SECONDS, IDLE_SECONDS = 10, 120
COOKIE_SECONDS = 24 * 3600


class PageServer(socketserver.ThreadingTCPServer):
    daemon_threads, allow_reuse_address, request_queue_size = True, True, MAX_CONNECTIONS

    def __init__(
        self,
        address: tuple[str, int],
        tls: ssl.SSLContext | None,
        tab: Tab,
        files: Mapping[str, Path],
    ) -> None:
        """`files` go by their addresses under the page's, and may be added to."""
        super().__init__(address, _Handler)
        self.tls, self.tab, self.files = tls, tab, files
        self.port = self.server_address[1]
        self._origin = f"{'https' if tls else 'http'}://{address[0]}:{self.port}"
        self.claiming = threading.Lock()
        self._connections = threading.Semaphore(MAX_CONNECTIONS)
        self.renew_secret()

    @property
    def link(self) -> str:
        return f"{self._origin}/{self.secret}/"

    def renew_secret(self) -> None:
        self.secret = secrets.token_hex(16)
        # The browser that has used the link holds this as a cookie.
        self.token: str | None = None

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            # A browser cuts its first connection to show its warning, and a tab may die anywhere.
            with contextlib.suppress(OSError):
                request.settimeout(STRANGER_SECONDS)
                with (
                    self.tls.wrap_socket(request, server_side=True) if self.tls else request as own
                ):
                    _Handler(own, client_address, self)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        if (name := self._admitted()) is None:
            return
        # Whatever previews a link fetches the page too, so that alone does not use it up.
        path = PAGE_FILES.get(name) or (self.server.token and self.server.files.get(name))
        if not path:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such file.")
            return
        with path.open("rb") as file:
            self._begin(HTTPStatus.OK, path.stat().st_size, TYPES.get(path.suffix))
            shutil.copyfileobj(file, self.wfile)

    def do_POST(self) -> None:
        if (route := self._admitted()) is None:
            return
        try:
            if route == "hello":
                self._greet()
            elif self.server.token and route in ("next", "watch", "state"):
                self._converse(route)
            else:
                self._refuse(HTTPStatus.NOT_FOUND, "There is no such route.")
        except ReplacedError:
            self._refuse(HTTPStatus.CONFLICT, "Another tab has taken over.")
        except BadMessageError as error:
            if route != "next":
                self._refuse(HTTPStatus.BAD_REQUEST, f"The message was refused: {error}.")
                return
            # It costs the candidate that was at work, and the page goes on.
            self.server.tab.refuse(error)
            self.close_connection = True
            self._answer(encode(None))

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since every address holds the secret."""

    def _admitted(self) -> str | None:
        """Return the address under the secret, or refuse the request."""
        secret, slash, rest = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not (slash and _is_same(secret, self.server.secret)):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole link that edgegauge printed.")
        elif self.server.token and not self._has_token():
            self._refuse(HTTPStatus.FORBIDDEN, "Another browser has used this link.")
        else:
            self.connection.settimeout(IDLE_SECONDS)
            return unquote(rest)
        return None

    def _has_token(self) -> bool:
        cookies = map(str.strip, self.headers.get("Cookie", "").split(";"))
        return any(_is_same(each, f"{COOKIE}={self.server.token}") for each in cookies)

    def _greet(self) -> None:
        server, (hello, _) = self.server, parse(self._read(MAX_SMALL_MESSAGE), messages.Hello)
        with server.claiming:
            if server.token and not self._has_token():
                raise ReplacedError
            token = server.token = server.token or secrets.token_urlsafe(16)
        server.tab.greet(hello)
        cookie = f"{COOKIE}={token}; Path=/{server.secret}/; Max-Age={COOKIE_SECONDS}; HttpOnly"
        self._answer(encode(None), f"{cookie}; SameSite=Lax{'; Secure' if server.tls else ''}")

    def _converse(self, route: str) -> None:
        tab = self.server.tab
        if route == "next":
            content = self._read(messages.MAX_HEADER_BYTES + tab.max_body_bytes)
            self._answer(tab.next_order(*parse(content, messages.Next)))
        elif route == "state":
            tab.note_state(parse(self._read(MAX_SMALL_MESSAGE), messages.State)[0])
            self._answer(encode(None))
        else:
            asked, _ = parse(self._read(MAX_SMALL_MESSAGE), messages.Watch)
            self._answer(encode(status := tab.watch(asked.page, asked.seen, self._is_closed)))
            if status.has_ended:
                tab.note_end_shown()

    def _is_closed(self) -> bool:
        """A browser sends nothing more on a connection whose answer is due, but its end."""
        connection: socket.socket = self.connection
        return bool(select.select([connection], [], [], 0)[0])

    def _read(self, max_bytes: int) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (
            length.isascii() and length.isdigit() and len(length) < 16 and int(length) <= max_bytes
        ):
            raise BadMessageError("it is longer than was asked for")
        if len(content := self.rfile.read(int(length))) < int(length):
            raise ConnectionResetError
        return content

    def _answer(self, content: bytes, cookie: str | None = None) -> None:
        self._begin(HTTPStatus.OK, len(content), None, cookie)
        self.wfile.write(content)

    def _refuse(self, status: HTTPStatus, text: str) -> None:
        # Its body may be unread.
        self.close_connection = True
        self._begin(status, len(content := text.encode()), "text/plain; charset=utf-8")
        self.wfile.write(content)

    def _begin(
        self, status: HTTPStatus, size: int, kind: str | None, cookie: str | None = None
    ) -> None:
        self.send_response(status)
        own = {"Content-Type": kind or "application/octet-stream", "Content-Length": str(size)}
        own |= {"Set-Cookie": cookie} if cookie else {}
        own |= {"Connection": "close"} if self.close_connection else {}
        for name, value in (HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
