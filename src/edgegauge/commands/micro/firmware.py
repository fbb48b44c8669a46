"""Runs a build of TFLite Micro's generic benchmark on QEMU, counting instructions."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.programs.generic_benchmark import UnfinishedError, read_run, split_runs, tick_rates
from edgegauge.programs.logs import plain_text
from edgegauge.record.profile import FirmwareRun
from edgegauge.runners.failure import CandidateError, with_cause
from edgegauge.targets.local import execute_here

QEMU = "qemu-system-arm"
# With shift=0 an instruction is a nanosecond, whatever the host is doing.
FLAGS = ("-icount", "shift=0", "-nographic", "-semihosting", "-nic", "none", "-no-reboot")
TIMER_HZ = dict.fromkeys(("mps2-an385", "mps2-an386", "mps2-an500"), 25_000_000)


class Firmware:
    def __init__(self, path: Path, board: str) -> None:
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        self._path, self._board = path.absolute(), board
        try:
            with path.open("rb") as file:
                self._sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                elf = ELFFile(file)
                machine = elf["e_machine"]
                self.flash_bytes: int = sum(s["p_filesz"] for s in elf.iter_segments("PT_LOAD"))
        except OSError as error:
            raise InputError(f"--firmware: {path} cannot be read: {error.strerror}.") from None
        except ELFError:
            raise InputError(
                f"--firmware: {path} is no ELF file. Name the linker's output."
            ) from None
        if machine != "EM_ARM":
            raise InputError(f"--firmware: {path} is for {machine}. Build it for a Cortex-M.")
        if not (qemu := shutil.which(QEMU)):
            raise InputError(f"--firmware needs {QEMU}. Install the package of that name.")
        self._qemu = qemu
        listed = execute_here([qemu, "-machine", "help"], 30, Path.cwd()).log
        boards = [line.split()[0] for line in listed.splitlines()[1:] if line.strip()]
        if board not in boards:
            known = ", ".join(name for name in boards if name.startswith("mps"))
            raise InputError(f'--board: QEMU has no machine "{board}". Choose one such as {known}.')

    def run(self, seconds: float) -> FirmwareRun:
        """Raises CandidateError."""
        argv = [self._qemu, "-machine", self._board, *FLAGS, "-kernel", str(self._path)]
        with tempfile.TemporaryDirectory() as folder:
            finished = execute_here(argv, seconds, Path(folder))
        log = plain_text(finished.stdout.decode("utf-8", "replace") + finished.stderr)
        try:
            found = read_run(split_runs(log)[-1])
        except UnfinishedError as error:
            ending = "" if finished.status == 0 else f"; QEMU {finished.ending}"
            raise CandidateError(
                "failed", with_cause(f"{error}{ending}", log, str(error))
            ) from None
        found.board, found.sha256, found.ms = self._board, self._sha256, None
        hertz, rates = TIMER_HZ.get(self._board), tick_rates(log)
        if found.ticks and hertz and rates and rates[0] <= hertz <= rates[1]:
            found.instructions = found.ticks * (10**9 // hertz)
        return found
