"""A script that is put together from written lines and from copies of real functions."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

PIECES = "edgegauge.exporting.pieces"
# The one name that a copied function may take from edgegauge.
ARRAY = "Array"
# What pip is given for a module, where that is not its name. tokenizers 1.0 has another API.
PACKAGES = {
    "PIL": "pillow",
    "onnxruntime_ep_webgpu": "onnxruntime-ep-webgpu",
    "onnxruntime_qnn": "onnxruntime-qnn",
    "tokenizers": "'tokenizers<1'",
}


class Script:
    """The user's texts go in only through `repr`, so that none of them becomes code."""

    def __init__(self) -> None:
        # For each module, the names taken from it. None stands for the module itself.
        self._imports: dict[str, set[str | None]] = {"numpy as np": {None}}
        self._copied: dict[str, str] = {}
        self.constants: list[str] = []
        self.functions: list[str] = []
        # What it assumes or leaves out, for its head and for the user's first screen.
        self.notes: list[str] = []

    def require(self, module: str, name: str | None = None) -> None:
        """Add `import module`, or `from module import name`."""
        self._imports.setdefault(module, set()).add(name)

    def copy(self, name: str, module: str) -> str:
        """Copy a definition with all that it uses, and return its name.

        `module` is a file in `pieces`, or the full name of a module.
        """
        module = module if "." in module else f"{PIECES}.{module}"
        if name in self._copied or name not in (definitions := _definitions(module)):
            return name
        node, text = definitions[name]
        if name == ARRAY:
            self._copied[name] = f"{ARRAY} = np.ndarray"
        elif isinstance(node, ast.ImportFrom) and node.module and PIECES in node.module:
            self.copy(name, node.module)
        elif isinstance(node, ast.ImportFrom):
            assert node.module and not node.module.startswith("edgegauge"), f"{module}: {name}"
            self.require(node.module, name)
        elif isinstance(node, ast.Import):
            self.require(text.removeprefix("import "))
        else:
            for used in _names_in(node, ast.Load):
                if used != name and (isinstance(node, ast.Assign) or used not in _locals(node)):
                    self.copy(used, module)
            # One statement may define several names.
            self._copied[name] = "" if text in self._copied.values() else text
        return name

    def define(self, head: str, body: Iterable[str]) -> None:
        self.functions.append("\n    ".join([f"def {head}:", *body]))

    @property
    def packages(self) -> set[str]:
        modules = {_top_level(module) for module in self._imports} - sys.stdlib_module_names
        return {PACKAGES.get(module, module) for module in modules}

    def import_lines(self) -> list[str]:
        """Return them with the standard library's first, and a blank line after those."""
        groups: tuple[list[str], list[str]] = [], []
        for module, names in sorted(self._imports.items(), key=lambda each: each[0].lower()):
            group = groups[_top_level(module) not in sys.stdlib_module_names]
            group += [f"import {module}"] if None in names else []
            if taken := sorted(filter(None, names)):
                group.append(f"from {module} import {', '.join(taken)}")
        standard, others = (sorted(g, key=lambda line: line.startswith("from")) for g in groups)
        return [*standard, "", *others]

    def blocks(self) -> list[str]:
        """Return the constants as one block, and then each function as one."""
        copies = list(filter(None, self._copied.values()))
        functions = [text for text in copies if text.startswith(("def ", "class "))]
        constants = [*(text for text in copies if text not in functions), *self.constants]
        return [*filter(None, ["\n".join(constants)]), *functions, *self.functions]


def dictionary(head: str, entries: Iterable[tuple[str, str]], tail: str = "") -> list[str]:
    """Return the lines of a dictionary from these names to these expressions."""
    return [f"{head}{{", *(f"    {name!r}: {value}," for name, value in entries), f"}}{tail}"]


@functools.cache
def _definitions(module: str) -> dict[str, tuple[ast.stmt, str]]:
    """Return each top-level name's statement, and its text with the comments above it."""
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    source = Path(spec.origin).read_text("utf-8")
    lines = source.splitlines()
    found: dict[str, tuple[ast.stmt, str]] = {}
    for node in ast.parse(source).body:
        start = node.lineno - 1
        while isinstance(node, ast.Assign) and lines[start - 1].startswith("#"):
            start -= 1
        text = "\n".join(lines[start : node.end_lineno])
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.asname or alias.name for alias in node.names]
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        else:
            names = list(_names_in(node, ast.Store))
        found |= dict.fromkeys(names, (node, text))
    return found


def _names_in(node: ast.AST, use: type[ast.expr_context]) -> Iterator[str]:
    return (n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, use))


def _locals(node: ast.AST) -> set[str]:
    parameters = (each.arg for each in ast.walk(node) if isinstance(each, ast.arg))
    return {*parameters, *_names_in(node, ast.Store)}


def _top_level(module: str) -> str:
    return module.split()[0].partition(".")[0]
