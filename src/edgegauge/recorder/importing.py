"""Learns when the program imports a module, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from typing import Any


class ImportWatcher:
    """A finder for `sys.meta_path`, which reports each named module once its code has run."""

    def __init__(self, names: Collection[str], on_import: Callable[[Any], None]) -> None:
        self._names = names
        self._on_import = on_import
        # Another watcher, which also asks every finder, would ask this one again.
        self._finding: set[str] = set()

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._names:
            if module := sys.modules.get(name):
                self._on_import(module)

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec: Any = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _ReportingLoader(spec.loader, self._on_import)
        return spec


class _ReportingLoader:
    def __init__(self, loader: Any, on_import: Callable[[Any], None]) -> None:
        self._loader = loader
        self._on_import = on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        # The module sees only its real loader.
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._on_import(module)
