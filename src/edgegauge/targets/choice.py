"""From the text of `--target` to targets."""

from collections.abc import Sequence
from importlib.metadata import EntryPoint

from edgegauge.errors import InputError
from edgegauge.plugins import Registry, load_as
from edgegauge.targets.local import LocalTarget
from edgegauge.targets.target import Target, TargetKind

BUILT_IN = {name: f"edgegauge.targets.{name}:KIND" for name in ("local", "adb", "ssh")}
BUILT_IN["browser"] = "edgegauge.targets.browser.target:KIND"


def _load(entry: EntryPoint) -> tuple[str, TargetKind]:
    kind = load_as(TargetKind, entry)
    return kind.name, kind


TARGET_KINDS = Registry("target", BUILT_IN, _load)


def choose_target(text: str) -> Target:
    name, _, address = text.partition(":")
    if (kind := TARGET_KINDS.all.get(name)) and kind.accepts(text):
        return kind.choose(address)
    if failure := TARGET_KINDS.failures.get(name):
        raise InputError(f"--target: {failure}")
    *forms, last = (form for kind in TARGET_KINDS.all.values() for form in kind.forms)
    raise InputError(f'--target: there is no target "{text}". Write {", ".join(forms)} or {last}.')


def choose_targets(texts: str | Sequence[str]) -> list[Target]:
    targets = [choose_target(text) for text in ([texts] if isinstance(texts, str) else texts)]
    names = [target.name for target in targets]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"--target: {twice} is named twice. Name each once.")
    return targets or [LocalTarget()]
