"""What the phone and the board share: namespaces, a /sys that tests can change, and processes."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
CPUS = "devices/system/cpu"
LITTLE_KHZ, BIG_KHZ, LOWEST_KHZ = 1_800_000, 2_800_000, 300_000
# Not root, as on a real device.
AS_USER = "unshare --user --map-user=2000 --map-group=2000"


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Rig:
    # As `--target` takes it, and the daemon's name in a list of processes.
    target: str
    daemon: str

    def __init__(self, folder):
        self.folder, self.sys = folder, folder / "sys"
        # Goes first on the host's PATH.
        self.bin = folder / "bin"
        self.reset_hardware()

    def reset_hardware(self):
        """One little core, and the others big."""
        for name in ("possible", "present", "online", "kernel_max"):
            self.write(f"{CPUS}/{name}", Path("/sys", CPUS, name).read_text().strip())
        for core in range(os.cpu_count()):
            top = LITTLE_KHZ if core <= CORES[0] else BIG_KHZ
            files = dict.fromkeys(["cpuinfo_max_freq", "scaling_max_freq", "scaling_cur_freq"], top)
            files |= dict.fromkeys(["cpuinfo_min_freq", "scaling_min_freq"], LOWEST_KHZ)
            files["scaling_available_frequencies"] = f"{LOWEST_KHZ} {top // 2} {top}"
            for name, value in {**files, "scaling_governor": "schedutil"}.items():
                self.write(f"{CPUS}/cpu{core}/cpufreq/{name}", value)
        self.heat(40)

    def write(self, name, value):
        """In one step, since the device may be reading it."""
        path = self.sys / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(f"{value}\n")
        path.with_suffix(".new").replace(path)

    def clock_limits(self, core):
        folder = self.sys / CPUS / f"cpu{core}/cpufreq"
        return [int((folder / f"scaling_{end}_freq").read_text() or 0) for end in ("min", "max")]

    def start(self, script, *namespaces):
        isolate = [
            "unshare",
            "--user",
            "--map-root-user",
            "--mount",
            "--pid",
            "--fork",
            *namespaces,
        ]
        confine = [sys.executable, Path(__file__).with_name("confine.py")]
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [*confine, *isolate, "--kill-child", "--mount-proc", "sh", "-ec", script],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if not wait_for(self.connect):
            self.stop()
            raise AssertionError((self.folder / "log").read_text())

    def stop(self):
        """Ending the namespace ends every process in it."""
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def processes(self, pattern):
        """Those on the device whose command line has that in it."""
        found = []
        for process in psutil.Process(self._process.pid).children()[0].children(recursive=True):
            try:
                if pattern in " ".join(process.cmdline()):
                    found.append(process)
            except psutil.Error:
                pass
        return found

    def ours(self):
        return self.processes("/supervisors/")

    def shell(self, line):
        return subprocess.run(self.shell_command(line), input="", capture_output=True, text=True)
