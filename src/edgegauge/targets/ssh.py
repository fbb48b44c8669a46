"""Boards that the user's own ssh reaches, with their config, agent and known hosts."""

import re

from edgegauge.errors import InputError
from edgegauge.targets.remote import RemoteTarget, last_line
from edgegauge.targets.target import TargetKind

DESTINATION = re.compile(
    r"(?:\w[\w.@\\-]*@)?(?:\w[\w.-]*|[\da-fA-F:]*:[\da-fA-F]*:[\w:.%]*)", re.ASCII
)
# Only what the protocol cannot do without. A prompt would hang unseen.
OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none")


class SshTarget(RemoteTarget):
    folder = "${EDGEGAUGE_DEVICE_DIR:-$HOME/.cache}/edgegauge-device"
    # Every user of the board sees the same one.
    lock = "/tmp"
    advice = "Check the network and the board's power."

    def __init__(self, destination: str) -> None:
        if not DESTINATION.fullmatch(destination):
            raise InputError(
                f'--target: "{destination}" is no host. Write ssh:HOST or ssh:USER@HOST, and put '
                "a port or any other setting in ~/.ssh/config."
            )
        self._destination, self.name = destination, f"ssh:{destination}"

    def shell_command(self, line: str) -> list[str]:
        return ["ssh", *OPTIONS, "--", self._destination, line]

    def explain(self, said: str) -> str:
        cause = last_line(said) or "the link was cut"
        if "Host key verification failed" in said:
            return f"{cause}. Run `ssh {self._destination}` once, and check the key."
        if "Permission denied" in said:
            return f"{cause}. No password can be typed here: use `ssh-copy-id` or `ssh-add`."
        return f"{cause}. Check that `ssh {self._destination} true` works."


KIND = TargetKind("ssh", ("ssh:[USER@]HOST",), SshTarget)
