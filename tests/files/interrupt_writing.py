"""Runs a command once, and lets its writing fail at every step, each time in a forked child.

Arguments: `kill` or `fill`, the output folder, a folder for what each failure leaves, the command.
"""

import contextlib
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from edgegauge.cli.app import app
from edgegauge.commands import run

way, folder, results, *arguments = sys.argv[1:]
write_files = run.write_files
PAGE_BYTES = 4096


def kill_at(step):
    """Python announces each call that opens, renames or removes a file before it makes it."""
    steps = itertools.count()

    def count(event, details):
        is_ours = event.startswith("os.") or (event == "open" and folder in str(details[0]))
        if is_ours and event not in ("os.kill", "os.listdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


def fill_disk(pages_left):
    filler = Path(folder).with_name("filler")
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(PAGE_BYTES))
    os.truncate(filler, filler.stat().st_size - pages_left * PAGE_BYTES)


def fail_at_every_step(record, *others):
    shutil.copytree(folder, earlier := f"{results}/earlier")
    for step in itertools.count():
        shutil.rmtree(folder)
        Path(folder).with_name("filler").unlink(missing_ok=True)
        shutil.copytree(earlier, folder)
        if not (child := os.fork()):
            (kill_at if way == "kill" else fill_disk)(step)
            write_files(record, *others)
            is_reported = "No space left on device" in "".join(record.errors)
            os._exit(2 * is_reported or any(record.errors))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL if way == "kill" else 2), status
        shutil.copytree(folder, f"{results}/{f'failed-{step}' if status else 'finished'}")
        if not status:
            return


run.write_files = fail_at_every_step
app(arguments)
