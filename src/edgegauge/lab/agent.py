"""Keeps one process running for each device of this host."""

import contextlib
import logging
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence

import filelock
import msgspec

from edgegauge.envs.cache import key_of
from edgegauge.envs.folders import lab_folder
from edgegauge.errors import InputError
from edgegauge.lab.database import Database
from edgegauge.lab.device_config import DeviceConfig, register

RESTART_SECONDS, GLANCE_SECONDS = 2.0, 0.5
DEVICE_COMMAND = (sys.executable, "-P", "-m", "edgegauge.lab.device")


@contextlib.contextmanager
def offering(
    database: Database, configs: Sequence[DeviceConfig], command: Sequence[str] = DEVICE_COMMAND
) -> Iterator[None]:
    """A job that is running when this ends goes to another device."""
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        lab_folder().mkdir(parents=True, exist_ok=True)
        for config in configs:
            lock = lab_folder() / f"{key_of(config.database, config.name)}.lock"
            try:
                stack.enter_context(filelock.FileLock(lock, timeout=0))
            except filelock.Timeout:
                raise InputError(
                    f"{config.target} is already offered from this host. Stop that agent first."
                ) from None
        for config in configs:
            # Now, so that an order for its class is not refused while its process starts.
            register(database, config, None)
            keeper = threading.Thread(
                target=_keep_serving, args=(config, command, stop), daemon=True
            )
            keeper.start()
            stack.callback(keeper.join)
        try:
            yield
        finally:
            stop.set()


def _keep_serving(config: DeviceConfig, command: Sequence[str], stop: threading.Event) -> None:
    while not stop.is_set():
        # Leaving this block closes its stdin, which ends it.
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True
            ) as process,
        ):
            assert process.stdin
            process.stdin.write(msgspec.json.encode(config) + b"\n")
            while process.poll() is None and not stop.wait(GLANCE_SECONDS):
                pass
        if not stop.wait(RESTART_SECONDS):
            logging.getLogger(__name__).warning(
                "%s stopped taking jobs, and is being checked", config.name
            )
