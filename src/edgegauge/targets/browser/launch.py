"""Opens the link for the user: in a browser that is started for it, or on a phone."""

import contextlib
import glob
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from edgegauge.errors import InputError, TargetError
from edgegauge.targets.adb import AdbTarget
from edgegauge.targets.device_info import ACCELERATOR_FILES
from edgegauge.targets.remote import last_line
from edgegauge.worker.child import detach

MAC = "/Applications/{0}.app/Contents/MacOS/{1}"
PROGRAMS = {
    "chromium": (
        *("chromium", "chromium-browser", "google-chrome"),
        *(MAC.format(each, each) for each in ("Chromium", "Google Chrome")),
    ),
    "firefox": ("firefox", "firefox-esr", MAC.format("Firefox", "firefox")),
}
PROGRAM, FLAGS = "EDGEGAUGE_BROWSER", "EDGEGAUGE_BROWSER_FLAGS"
# In both, no name resolves, so the browser's own services reach nothing.
CHROMIUM_FLAGS = (
    "--headless",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-extensions",
    "--password-store=basic",
    "--use-mock-keychain",
)
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "termsofuse.bypassNotification": True,
    "browser.shell.checkDefaultBrowser": False,
    "browser.sessionstore.resume_from_crash": False,
    "toolkit.startup.max_resumed_crashes": -1,
}
CLOSING_SECONDS, ADB_SECONDS = 5, 20


def find_browser(kind: str) -> str:
    names = [own] if (own := os.environ.get(PROGRAM)) else PROGRAMS[kind]
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise InputError(f"--target: {names[0]} was not found. Install it, or name it in {PROGRAM}.")


class Opener:
    """Leaves the opening to the user."""

    opens_by_itself = False

    def open(self, link: str, port: int) -> None:
        """Open the link, or open it again. Raises TargetError."""

    def check(self) -> None:
        """Raise TargetError if the link will not be opened after all."""

    def close(self) -> None:
        pass


class LocalBrowser(Opener):
    opens_by_itself = True

    def __init__(self, kind: str, program: str, folder: Path) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._log, profile = tempfile.TemporaryFile(), folder / "profile"  # noqa: SIM115
        profile.mkdir()
        if kind == "firefox":
            lines = (
                f"user_pref({json.dumps(k)}, {json.dumps(v)});\n"
                for k, v in FIREFOX_PREFERENCES.items()
            )
            (profile / "user.js").write_text("".join(lines))
            flags = ["--headless", "--no-remote", "--profile", str(profile)]
        else:
            # It does not start as root with its sandbox.
            flags = [
                *CHROMIUM_FLAGS,
                f"--user-data-dir={profile}",
                *["--no-sandbox"] * (os.geteuid() == 0),
            ]
            # Headless, it uses no GPU unless told to. Where there is none, that breaks SwiftShader.
            has_gpu = sys.platform == "darwin" or any(
                map(glob.glob, ACCELERATOR_FILES["GPU"].split())
            )
            flags += ["--enable-gpu"] if has_gpu else []
        self._command = [program, *flags, *shlex.split(os.environ.get(FLAGS, ""))]

    def open(self, link: str, port: int) -> None:
        self.close()
        self._process = subprocess.Popen(
            [*self._command, link],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env={**os.environ, "MOZ_CRASHREPORTER_DISABLE": "1"},
            preexec_fn=lambda: detach([]),
        )

    def check(self) -> None:
        if self._process and self._process.poll() is not None:
            self._log.seek(0)
            said = last_line(self._log.read().decode(errors="replace")) or "it gave no reason"
            raise TargetError(f"{self._command[0]} ended before it opened the page: {said}.")

    def close(self) -> None:
        if not self._process:
            return
        # Gently first, so that it saves the page's note of whose turn it was.
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process = None


class PhoneBrowser(Opener):
    """To the phone the page is on its own loopback, which is secure without a certificate."""

    opens_by_itself = True

    def __init__(self, serial: str) -> None:
        self._phone, self._port = AdbTarget(serial), 0

    def open(self, link: str, port: int) -> None:
        self._adb("reverse", f"tcp:{port}", f"tcp:{port}")
        self._port = port
        said = self._adb(
            "shell", shlex.join(["am", "start", "-a", "android.intent.action.VIEW", "-d", link])
        )
        if "Error" in said:
            raise TargetError(
                f"{self._phone.name} opens no link. Install a browser, and unlock it."
            )

    def close(self) -> None:
        if self._port:
            with contextlib.suppress(TargetError):
                self._adb("reverse", "--remove", f"tcp:{self._port}")

    def _adb(self, *arguments: str) -> str:
        command = self._phone.command(*arguments)
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=ADB_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TargetError(f"{self._phone.name} does not answer. {self._phone.advice}") from None
        if done.returncode:
            raise TargetError(
                f"{self._phone.name} cannot be reached: {self._phone.explain(done.stderr)}"
            )
        return done.stdout + done.stderr
