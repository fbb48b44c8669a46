"""A lab's server and agents as separate processes, on loopback."""

import os
import re
import subprocess
from pathlib import Path

import psutil
from support import COMMAND

import edgegauge
from edgegauge.lab import accounts
from edgegauge.lab.database import Database
from rigs.rig import wait_for

# Other tests share the cores, which a control model would rightly call drift.
TOLERANT = ["--drift", "10000%"]
RULES = """
formats = ["tflite"]
ms_per_image = 1000
[[inputs]]
dtype = ["float32"]
shape = [1, "8..32", "any", 3]
[[outputs]]
shape = [1, 10]
"""


def postgres(action):
    script = Path(__file__).parents[2] / ".ci" / "postgres"
    subprocess.run([script, action, os.environ["EDGEGAUGE_TEST_POSTGRES"]], check=True)


class RunningLab:
    def __init__(self, folder, address):
        self.folder, self.address, self.port = folder, address, 0
        self.database = Database(address)
        self._processes = []

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def serve(self, *flags):
        """On the same port again, after a restart."""
        self.server, said = self._start("serve", "--port", self.port, *flags, until="The lab is at")
        self.port = int(re.search(r"http://127.0.0.1:(\d+)", said)[1])
        return said

    def agent(self, target, *flags, within=()):
        """`within` is a command that it runs under."""
        return self._start("agent", "--target", target, *flags, until="offering", within=within)[0]

    def token(self, name, role=None):
        return accounts.make_token(self.database, name, role)

    def client(self, name, role=None):
        return edgegauge.Lab(self.url, self.token(name, role))

    def stop(self):
        for process in self._processes:
            if process.poll() is None:
                family = psutil.Process(process.pid).children(recursive=True)
                process.kill(), process.wait()
                assert wait_for(lambda family=family: not any(map(is_alive, family)))
        self.database.engine.dispose()

    def _start(self, *arguments, until, within=()):
        log = self.folder / f"{len(self._processes)}.log"
        command = [
            *within,
            *COMMAND,
            "lab",
            *map(str, arguments),
            "--database",
            self.address,
            *TOLERANT,
        ]
        with log.open("wb") as file:
            process = subprocess.Popen(command, stdout=file, stderr=file)
        self._processes.append(process)
        wait_for(lambda: until in log.read_text() or process.poll() is not None, 120)
        assert until in log.read_text(), log.read_text()
        return process, log.read_text()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
