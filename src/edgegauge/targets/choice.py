"""From the text of `--target` to a target."""

from edgegauge.errors import InputError
from edgegauge.targets.local import LocalTarget
from edgegauge.targets.target import Target


def choose_target(text: str) -> Target:
    if text == LocalTarget.name:
        return LocalTarget()
    raise InputError(f'--target: there is no target "{text}". This version runs on "local" only.')
