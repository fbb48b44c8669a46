"""Imports NumPy's core now, and the rest of it only if something asks.

NumPy's import is most of a worker's start, and every generation pays it again. Workers and
runtimes need arrays, not the half of that time that goes to linear algebra, typing and docstrings.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import os
import sys
from typing import Any

DOCSTRING_MODULES = ("numpy._core._add_newdocs", "numpy._core._add_newdocs_scalars")


def load() -> None:
    spec = importlib.machinery.PathFinder.find_spec("numpy")
    if "numpy" in sys.modules or not spec or not spec.origin or not spec.loader:
        return
    folder, loader = os.path.dirname(spec.origin), spec.loader
    # NumPy 1 is laid out differently, and builds other than PyPI's may need their start-up hook.
    if not os.path.exists(os.path.join(folder, "_core", "numeric.py")):
        return
    if os.path.exists(os.path.join(folder, "_distributor_init_local.py")):
        return

    numpy = type(sys)("numpy")
    names = vars(numpy)
    names.update(
        __spec__=spec, __loader__=loader, __package__="numpy", __file__=spec.origin,
        __path__=[folder],
    )  # fmt: skip
    sys.modules["numpy"] = numpy
    for name in DOCSTRING_MODULES:
        sys.modules[name] = type(sys)(name)
    names["_NoValue"] = importlib.import_module("numpy._globals")._NoValue
    core = importlib.import_module("numpy._core")
    names.update({name: getattr(core, name) for name in core.__all__})
    names["__version__"] = importlib.import_module("numpy.version").version

    def import_the_rest(name: str) -> Any:
        del names["__getattr__"]
        loader.exec_module(numpy)
        return getattr(numpy, name)

    names["__getattr__"] = import_the_rest
