"""The interface that every place to run things implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from edgegauge.envs.platforms import Platform


@dataclass(frozen=True)
class Site:
    """A target that has been reached. Paths are those on the target."""

    # A command on the host whose stdin and stdout reach a supervisor there.
    supervisor: list[str]
    # Holds everything that edgegauge keeps there.
    folder: str
    # The folder whose lock stands for the whole device.
    lock: str
    # None where the native worker cannot run.
    platform: Platform | None
    # An interpreter that can host workers, and `worker/boot.py`.
    python: str | None = None
    boot: str | None = None
    # Where `install` puts runtimes for that interpreter, one folder each.
    packages: str | None = None
    # The native executable, if it is there already, and what has to start it.
    native: str | None = None
    emulator: tuple[str, ...] = ()
    pushed_bytes: int = 0

    def python_command(self, role: str, *arguments: str, python: str | None = None) -> list[str]:
        assert self.python and self.boot
        # -u also unbuffers C's stdout, or a runtime's last words would die with it.
        return [python or self.python, "-u", self.boot, role, *arguments]


class Target(ABC):
    name: str
    is_remote: bool
    # How long each side of the link bears hearing nothing from the other.
    controller_patience: float
    supervisor_patience: float
    # Follows the news that the link has failed.
    advice = ""
    # It runs scripts in place of processes. So it has no shell, its supervisor answers `describe`,
    # and it shows the progress and the ranking.
    is_page = False

    @property
    def is_on_host(self) -> bool:
        """Whether it computes on this machine's processor, which other work must then leave."""
        return not self.is_remote

    @abstractmethod
    def reach(self) -> Site:
        """Puts a supervisor there if need be. Raises TargetError."""


@dataclass(frozen=True)
class TargetKind:
    """What `--target NAME` and `--target NAME:ADDRESS` stand for."""

    name: str
    # Each way to write it, for messages, e.g. "adb:SERIAL".
    forms: tuple[str, ...]
    # Gets the address, or "" for the name alone. It raises InputError for a bad address. The
    # target's own name must choose it again, since records, suites and the lab keep only that.
    choose: Callable[[str], Target]

    def accepts(self, text: str) -> bool:
        """Return whether the text has an address, or lacks one, as one of the forms does."""
        has_address = bool(text.partition(":")[2]) and text.isprintable()
        return any(has_address if ":" in form else text == form for form in self.forms)
