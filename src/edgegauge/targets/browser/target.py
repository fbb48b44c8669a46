"""`--target browser` and its forms."""

import os
import re
import sys
from typing import Literal

import msgspec

from edgegauge.envs.browser_packages import installed_files
from edgegauge.envs.cache import PACKAGE
from edgegauge.envs.host_lock import lock_folder
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.targets.adb import AdbTarget, only_device
from edgegauge.targets.browser.launch import PROGRAMS, find_browser
from edgegauge.targets.target import Site, Target, TargetKind

FORMS = ("browser", *(f"browser:{each}" for each in (*PROGRAMS, "local", "adb", "HOST[:PORT]")))
ADDRESS = re.compile(r"(localhost|[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+|local)(?::([0-9]{1,5}))?")
CERTIFICATE, KEY = "EDGEGAUGE_BROWSER_CERT", "EDGEGAUGE_BROWSER_KEY"
# The controller's files have paths under this, and the relay keeps them where it likes.
FOLDER = "/job"
START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from edgegauge.targets.browser.relay import main; main(sys.argv[2])"
)
LOOPBACK = "127.0.0.1"


class Serving(msgspec.Struct):
    """Where the relay listens, and who opens the link."""

    opener: Literal["user", "chromium", "firefox", "adb"] = "user"
    # The browser's program, or the phone's serial.
    subject: str = ""
    # None: this machine's address on its own network.
    host: str | None = LOOPBACK
    port: int = 0
    certificate: str | None = None
    key: str | None = None


class BrowserTarget(Target):
    is_remote = True
    is_page = True
    controller_patience = 120.0

    def __init__(self, name: str, serving: Serving) -> None:
        self.name, self._serving = name, serving

    @property
    def is_on_host(self) -> bool:
        return self._serving.opener != "adb" and self._serving.host in (LOOPBACK, "localhost")

    def reach(self) -> Site:
        installed_files()
        serving = self._serving
        if serving.opener in PROGRAMS:
            serving = msgspec.structs.replace(serving, subject=find_browser(serving.opener))
        arguments = [str(PACKAGE.parent), msgspec.json.encode(serving).decode()]
        lock = lock_folder() if self.is_on_host else FOLDER
        return Site([sys.executable, "-P", "-c", START, *arguments], FOLDER, lock, None)


def choose(address: str) -> BrowserTarget:
    name, (word, _, serial) = f"browser:{address}".rstrip(":"), address.partition(":")
    if address in ("chromium", "firefox"):
        return BrowserTarget(name, Serving("chromium" if address == "chromium" else "firefox"))
    if word == "adb":
        phone = AdbTarget(serial) if serial else only_device()
        return BrowserTarget(f"browser:{phone.name}", Serving("adb", phone.serial))
    found = ADDRESS.fullmatch(address)
    if address and (not found or int(found[2] or 0) > 65535 or found[1] == "0.0.0.0"):
        raise InputError(
            f'--target: there is no target "{name}". Write {", ".join(FORMS[:-1])}, or '
            f"{FORMS[-1]} with an address at which the device reaches this machine."
        )
    host, port = (found[1], int(found[2] or 0)) if found else (None, 0)
    if host == "local":
        return BrowserTarget(name, Serving(port=port))
    files = {variable: os.environ.get(variable) or None for variable in (CERTIFICATE, KEY)}
    for variable, path in files.items():
        if path and not os.path.isfile(path):
            raise InputError(f"{variable} names {path}, which is not a file.")
        note_read(path)
    return BrowserTarget(name, Serving("user", "", host, port, *files.values()))


KIND = TargetKind("browser", FORMS, choose)
