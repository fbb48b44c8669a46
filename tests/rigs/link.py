"""A command that waits for its link to be opened."""

import contextlib
import json
import re
import subprocess

from support import COMMAND, need_browser


class Waiting:
    def __init__(self, process, record):
        self.process, self._record, self.said = process, record, ""
        self.link = self.read_until(r"https?://\S+")

    def read_until(self, pattern):
        for line in self.process.stderr:
            self.said += line
            if found := re.search(pattern, line):
                return found[0]
        raise AssertionError(self.said)

    def finish(self):
        self.said += self.process.communicate(timeout=300)[1]
        assert "Traceback" not in self.said, self.said
        return json.loads(self._record.read_text())


@contextlib.contextmanager
def waiting(folder, *arguments, target="browser:local"):
    need_browser()
    command = [*COMMAND, *arguments, "--target", target, "--json", folder / "record.json"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        try:
            yield Waiting(process, folder / "record.json")
        finally:
            process.terminate()
