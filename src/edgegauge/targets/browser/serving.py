"""Puts the page on the network, and gets its link opened."""

import threading
from collections.abc import Mapping
from pathlib import Path

from edgegauge.errors import TargetError
from edgegauge.targets.browser.address import invitation, own_address, secure_context
from edgegauge.targets.browser.launch import LocalBrowser, Opener, PhoneBrowser
from edgegauge.targets.browser.server import PageServer
from edgegauge.targets.browser.tab import Tab
from edgegauge.targets.browser.target import LOOPBACK, Serving

NO_NETWORK = (
    "This machine has no address in a private network, so no other device can open the link. To "
    "serve it at another address, use --target browser:HOST.\n"
)


class Service:
    _server: PageServer

    def __init__(self, serving: Serving, folder: Path, tab: Tab, files: Mapping[str, Path]) -> None:
        self._serving, self._folder, self._tab, self._files = serving, folder, tab, files
        self._opener = Opener()
        if serving.opener == "adb":
            self._opener = PhoneBrowser(serving.subject)
        elif serving.opener != "user":
            self._opener = LocalBrowser(serving.opener, serving.subject, folder)
        # The life of the page after which the link was last opened.
        self.reopened_after: str | None = None

    @property
    def opens_by_itself(self) -> bool:
        return self._opener.opens_by_itself

    def start(self, *, has_colour: bool) -> str | None:
        """Return what the user must read, if they are to open the link. Raises TargetError."""
        serving = self._serving
        host = serving.host or own_address() or LOOPBACK
        try:
            tls, fingerprint = secure_context(serving, host, self._folder)
            self._server = server = PageServer((host, serving.port), tls, self._tab, self._files)
        except (OSError, ValueError) as error:
            raise TargetError(
                f"the page cannot be served at {host}: {getattr(error, 'strerror', error)}. Name "
                "an address of this machine and a free port, as browser:HOST:PORT."
            ) from None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._opener.open(server.link, server.port)
        if self._opener.opens_by_itself:
            return None
        is_loopback = host in (LOOPBACK, "localhost")
        text = invitation(server.link, fingerprint, is_loopback=is_loopback, has_colour=has_colour)
        return NO_NETWORK + text if is_loopback and not serving.host else text

    def reopen(self, life: str | None) -> None:
        self.reopened_after = life
        if isinstance(self._opener, LocalBrowser):
            # One that was killed may not have saved its cookie, so it gets a new link.
            self._opener.close()
            self._server.renew_secret()
        self._opener.open(self._server.link, self._server.port)

    def check(self) -> None:
        self._opener.check()

    def close(self) -> None:
        self._opener.close()
