"""From the text of `--target` to targets."""

from collections.abc import Sequence

from edgegauge.errors import InputError
from edgegauge.targets.adb import AdbTarget, only_device
from edgegauge.targets.local import LocalTarget
from edgegauge.targets.ssh import SshTarget
from edgegauge.targets.target import Target


def choose_target(text: str) -> Target:
    kind, _, address = text.partition(":")
    if text == LocalTarget.name:
        return LocalTarget()
    if text == "adb":
        return only_device()
    if kind == "adb" and address and address.isprintable():
        return AdbTarget(address)
    if kind == "ssh":
        return SshTarget(address)
    raise InputError(
        f'--target: there is no target "{text}". Write local, adb, adb:SERIAL or ssh:[USER@]HOST.'
    )


def choose_targets(texts: str | Sequence[str]) -> list[Target]:
    targets = [choose_target(text) for text in ([texts] if isinstance(texts, str) else texts)]
    names = [target.name for target in targets]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"--target: {twice} is named twice. Name each once.")
    return targets or [LocalTarget()]
