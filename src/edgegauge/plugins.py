"""Finds declarations: the built-in ones, and those that other packages add by entry points."""

import functools
import importlib.metadata
import sys
import warnings
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Generic, TypeVar

Declaration = TypeVar("Declaration")


class PluginWarning(UserWarning):
    pass


class Registry(Generic[Declaration]):
    def __init__(
        self,
        kind: str,
        built_in: Mapping[str, str],
        load: Callable[[EntryPoint], tuple[str, Declaration]],
    ) -> None:
        """`built_in` has entry points as a package writes them. `load` also gives the name."""
        self._kind, self._group, self._load = kind, f"edgegauge.{kind}s", load
        self._built_in = [EntryPoint(name, value, self._group) for name, value in built_in.items()]
        # For each plug-in that could not be loaded: why.
        self.failures: dict[str, str] = {}

    @functools.cached_property
    def all(self) -> dict[str, Declaration]:
        """In the order of `built_in`, and then of the plug-ins' names."""
        found = dict(map(self._load, self._built_in))
        for entry in self._plugins:
            try:
                name, declaration = self._load(entry)
            # Another package's code can fail in any way.
            except (Exception, SystemExit) as error:
                self.failures[entry.name] = message = (
                    f'the {self._kind} plug-in "{entry.name}" cannot be loaded: {error}. '
                    f"Upgrade or uninstall {_package_of(entry)}."
                )
                warnings.warn(message, PluginWarning, stacklevel=1)
                continue
            if name in found:
                message = f'{_package_of(entry)} replaces the {self._kind} "{name}" with its own.'
                warnings.warn(message, PluginWarning, stacklevel=1)
            found[name] = declaration
        return found

    @functools.cached_property
    def plugin_versions(self) -> list[object]:
        """For a cache's key. It changes with a plug-in's release, and with its module's text."""
        loaded = [entry for entry in self._plugins if self.all and entry.name not in self.failures]
        files = (getattr(sys.modules.get(entry.module), "__file__", None) for entry in loaded)
        versions = [(entry.value, entry.dist and entry.dist.version) for entry in loaded]
        return [*versions, *(Path(file).read_bytes() for file in files if file)]

    @property
    def _plugins(self) -> list[EntryPoint]:
        return sorted((e for e in _entry_points() if e.group == self._group), key=lambda e: e.name)


def load_as(kind: type[Declaration], entry: EntryPoint) -> Declaration:
    found = entry.load()
    if not isinstance(found, kind):
        raise TypeError(f"{entry.value} is a {type(found).__name__}, not a {kind.__name__}")
    return found


@functools.cache
def _entry_points() -> list[EntryPoint]:
    """Of every group, since each search reads all the installed packages."""
    packages = importlib.metadata.distributions()
    ours = [e for each in packages for e in each.entry_points if e.group.startswith("edgegauge.")]
    # A package may be on the path twice. The first one is the one that is imported.
    return [*{(entry.group, entry.name, entry.value): entry for entry in reversed(ours)}.values()]


def _package_of(entry: EntryPoint) -> str:
    return f"the package {entry.dist.name}" if entry.dist else "its package"
