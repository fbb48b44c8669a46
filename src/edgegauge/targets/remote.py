"""A device behind a remote shell: what it is, and getting a supervisor onto it.

No exit status is trusted, since adb gives 0 when the link drops. Every script ends with a word of
its own.
"""

import hashlib
import io
import shlex
import subprocess
import zipfile
from abc import abstractmethod
from dataclasses import dataclass, replace

from edgegauge.envs.cache import PACKAGE
from edgegauge.envs.native_build import native_executable
from edgegauge.envs.platforms import Platform
from edgegauge.errors import DeviceFullError, InputError, TargetError
from edgegauge.targets.target import Site, Target
from edgegauge.targets.traffic import log_command, log_output

BEGIN, END = "edgegauge-begin", "edgegauge-end"
# Raspberry Pi OS has a 64-bit kernel under 32-bit programs, so the loader decides.
LOADERS = {"aarch64": "/lib/ld-linux-aarch64.so.1", "x86_64": "/lib64/ld-linux-x86-64.so.2"}
ANDROID_LOADER = "/system/bin/linker64"
DESCRIBE_PYTHON = (
    "import sys; assert sys.version_info >= (3, 10); "
    'print("python=" + sys.executable); print("python_version=%d.%d" % sys.version_info[:2])'
)
UNPACK = (
    "import io, sys, zipfile; "
    "zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read())).extractall(sys.argv[1])"
)


@dataclass(frozen=True)
class Glance:
    """What one call tells of a device, without putting anything on it."""

    folder: str
    machine: str
    platform: Platform | None
    python: str | None
    python_version: str | None
    emulator: tuple[str, ...]
    supervisors: list[str]


class RemoteTarget(Target):
    is_remote = True
    controller_patience = 20.0
    supervisor_patience = 40.0
    # As the device's shell is to expand it.
    folder: str
    lock: str

    @abstractmethod
    def shell_command(self, line: str) -> list[str]:
        """A command on the host that gives a line to the device's shell, with no terminal."""

    @abstractmethod
    def explain(self, said: str) -> str:
        """The cause and the next step, from what a call that never got through printed."""

    def reach(self) -> Site:
        glance = self.glance()
        if glance.python:
            content = _worker_archive()
        elif glance.platform:
            content = native_executable(glance.platform).read_bytes()
        else:
            raise TargetError(
                f"{self.name} ({glance.machine}) has no Python from 3.10 on, and the native worker "
                "needs 64-bit Android, or glibc on arm64 or x86-64. Install Python there."
            )
        name = hashlib.sha256(content).hexdigest()[:24]
        path = f"{glance.folder}/supervisors/{name}"
        site = Site([], glance.folder, self.lock, glance.platform, emulator=glance.emulator)
        if name not in glance.supervisors:
            self._upload(content, path, glance.python)
            site = replace(site, pushed_bytes=len(content))
        if glance.python:
            packages = f"{glance.folder}/python{glance.python_version}"
            site = replace(
                site, python=glance.python, boot=f"{path}/worker/boot.py", packages=packages
            )
            start = [glance.python, "-S", str(site.boot)]
        else:
            site, start = replace(site, native=path), [*glance.emulator, path]
        line = "exec " + shlex.join([*start, "supervisor", str(self.supervisor_patience)])
        return replace(site, supervisor=self.shell_command(line))

    def glance(self) -> Glance:
        loaders = " ".join([ANDROID_LOADER, *LOADERS.values()])
        lines = self._run(
            f'echo "folder={self.folder}"; echo "machine=$(uname -m)"; '
            'echo "emulator=$EDGEGAUGE_EMULATOR"; '
            f'for path in {loaders}; do [ -e $path ] && echo "$path=1"; done; '
            f'echo supervisors=$(ls "{self.folder}/supervisors" 2>/dev/null); '
            f"python3 -c {shlex.quote(DESCRIBE_PYTHON)} 2>/dev/null; true"
        )
        said = {key: value for key, _, value in (line.partition("=") for line in lines)}
        machine, emulator, platform = said["machine"], tuple(said["emulator"].split()), None
        if machine in LOADERS and ANDROID_LOADER in said:
            platform = Platform("android", machine)
        elif machine in LOADERS and (LOADERS[machine] in said or emulator):
            platform = Platform("linux", machine)
        return Glance(
            said["folder"],
            machine,
            platform,
            said.get("python"),
            said.get("python_version"),
            emulator,
            said["supervisors"].split(),
        )

    def clean(self) -> int:
        """Removes edgegauge's folder, and returns how many bytes it held."""
        lines = self._run(
            f'du -sk "{self.folder}" 2>/dev/null; rm -rf "{self.folder}"', seconds=300
        )
        return 1024 * int(lines[0].split()[0]) if lines else 0

    def _upload(self, content: bytes, path: str, python: str | None) -> None:
        """Under its name only once it is whole."""
        if python:
            write = f'{shlex.join([python, "-c", UNPACK])} "$draft"'
        else:
            write = (
                f'cat >"$draft" && [ $(wc -c <"$draft") = {len(content)} ] && chmod 755 "$draft"'
            )
        self._run(
            f'path={shlex.quote(path)}; draft="$path.$$"; trap \'rm -rf "$draft"\' EXIT; '
            f'mkdir -p "${{path%/*}}" && {write} && {{ [ -e "$path" ] || mv "$draft" "$path"; }}',
            content,
        )

    def _run(self, script: str, content: bytes = b"", seconds: float = 0) -> list[str]:
        # The user's login shell may be no Bourne shell.
        line = shlex.join(["sh", "-c", f"echo; echo {BEGIN}; {script} && echo {END}"])
        command, seconds = self.shell_command(line), seconds or self.controller_patience
        log_command(self.name, command)
        try:
            finished = subprocess.run(command, input=content, capture_output=True, timeout=seconds)
        except FileNotFoundError:
            raise InputError(
                f"{self.name} needs the program {command[0]}. Put it on the PATH."
            ) from None
        except subprocess.TimeoutExpired:
            raise TargetError(
                f"{self.name} did not answer within {seconds:g} s. {self.advice}"
            ) from None
        lines = finished.stdout.decode("utf-8", "surrogateescape").splitlines()
        said = finished.stderr.decode("utf-8", "replace").strip()
        log_output(self.name, said)
        if BEGIN not in lines:
            raise TargetError(f"{self.name} cannot be reached: {self.explain(said)}")
        if END in lines:
            return lines[lines.index(BEGIN) + 1 : lines.index(END)]
        if "No space left" in said:
            raise DeviceFullError(
                f"{self.name} has no space left. Free some, or run "
                f"`edgegauge clean --target {self.name}`."
            )
        raise TargetError(
            f"a command on {self.name} did not finish: {last_line(said) or 'the link was cut'}."
        )


def last_line(text: str) -> str:
    return "".join(text.strip().splitlines()[-1:]).rstrip(".")


def _worker_archive() -> bytes:
    """The same bytes for the same source: entries carry no dates."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted((PACKAGE / "worker").rglob("*.py")):
            archive.writestr(zipfile.ZipInfo(str(path.relative_to(PACKAGE))), path.read_bytes())
    return content.getvalue()
