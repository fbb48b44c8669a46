"""Facts of a TorchScript file: its `forward`, and the inputs that it was traced with."""

import ast
import contextlib
import io
import pickle
import pickletools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from edgegauge.errors import InputError
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.formats.graph import Graph, is_random, selection_of
from edgegauge.formats.pytorch.archive import Archive
from edgegauge.formats.pytorch.training import ARGUMENTS, training_effect
from edgegauge.formats.roles import with_roles
from edgegauge.formats.training import RANDOM_EFFECTS

DTYPES = {"Float": "float32", "Half": "float16", "Double": "float64", "Long": "int64",
          "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8",
          "Bool": "bool"}  # fmt: skip
# A pickle starts by naming the class of the whole model.
ROOT_CLASS = re.compile(rb"\x80.c(__torch__[\w.]*)\n(\w+)\n")
CALL = re.compile(r"\b(?:torch|ops\.\w+)\.(\w+)\(")


class _Example(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class _ExampleReader(pickle.Unpickler):
    """It imports and calls nothing: each name stands for a function of this file."""

    def find_class(self, module: str, name: str) -> Any:
        if name.endswith("Storage"):
            return DTYPES.get(name.removesuffix("Storage"), "unknown")
        if name.startswith("_rebuild_tensor"):
            return lambda dtype, offset, shape, *rest: _Example(dtype, tuple(shape))
        return lambda *arguments: arguments[0] if arguments else None

    def persistent_load(self, saved: Any) -> Any:
        return saved[1]


def read(data: Any) -> Facts:
    archive = Archive(data)
    if "constants.pkl" not in archive.files or not (
        root := ROOT_CLASS.match(archive.read("data.pkl"))
    ):
        raise InputError(
            "it is a PyTorch checkpoint, which holds weights but no graph. Load it into its model, "
            "and save that with torch.export.save."
        )
    code = {n: archive.read(n).decode() for n in archive.files if re.fullmatch(r"code/.*\.py", n)}
    module, name = (part.decode() for part in root.groups())
    forward = _forward(code[f"code/{module.replace('.', '/')}.py"], name)
    inputs = with_roles(_inputs(forward, archive), Graph())
    counts = dict(Counter(found for text in code.values() for found in CALL.findall(text)))
    returned = ast.unparse(forward.returns) if forward.returns else "Tensor"
    if re.search(r"List|Dict|Optional|__torch__", returned):
        raise InputError(
            f"its forward returns {returned}, whose size only running tells. Return a tensor or a "
            "tuple of them, or save the model with torch.export.save."
        )
    effects = sorted({effect for text in code.values() for effect in _training_effects(text)})
    reads_mode = any("self.training" in text for text in code.values())
    return Facts(
        format="torchscript",
        inputs=inputs,
        outputs=[Tensor(f"output_{n}", "unknown", None) for n in range(returned.count("Tensor"))],
        operators=counts,
        arithmetic="int8" if "quantize_per_tensor" in counts else "fp32",
        random=is_random(counts) or bool(RANDOM_EFFECTS & {*effects}),
        training_effects=effects,
        needs_eval=reads_mode and _has_training_module(archive.read("data.pkl")),
        selection=selection_of(counts),
    )


def _training_effects(source: str) -> Iterator[str]:
    """Yield what a trace has fixed: it writes the mode into each call as a constant."""
    for line in source.splitlines():
        if not any(name.rstrip("_") in ARGUMENTS for name in CALL.findall(line)):
            continue
        # Not every line of TorchScript is Python by itself.
        with contextlib.suppress(SyntaxError):
            for call in ast.walk(ast.parse(line.strip())):
                if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                    operator = call.func.attr.rstrip("_")
                    named = dict(zip(ARGUMENTS.get(operator, ()), call.args, strict=False))
                    given = {
                        name: value.value if isinstance(value, ast.Constant) else "other"
                        for name, value in named.items()
                    }
                    yield from filter(None, [training_effect(operator, given)])


def _has_training_module(state: bytes) -> bool:
    """Tell whether a module's `training` is True. The pickle is only listed, never loaded."""
    memo: dict[object, object] = {}
    last: object = None
    for code, argument, _ in pickletools.genops(state):
        if code.name == "NEWTRUE" and last == "training":
            return True
        if code.name.endswith("PUT"):
            memo[argument] = last
        else:
            last = memo.get(argument) if code.name.endswith("GET") else argument
    return False


def _forward(source: str, name: str) -> ast.FunctionDef:
    """The class's other members need not be valid Python."""
    body = re.split(rf"(?m)^class {name}\(.*\n", source)[1]
    body = re.split(r"(?m)^class ", body)[0]
    if not (found := re.search(r"(?s)  def (forward\(.*?\) -> [^\n]*:)\n", body)):
        raise InputError("it has no method called forward. Script or trace the one that you ship.")
    function = ast.parse(f"def {found[1]} pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    return function


def _inputs(forward: ast.FunctionDef, archive: Archive) -> list[Tensor]:
    """Only a trace keeps examples. Otherwise --shape must give the sizes, and the type is float."""
    required = forward.args.args[1 : len(forward.args.args) - len(forward.args.defaults)]
    for argument in required:
        if argument.annotation and ast.unparse(argument.annotation) != "Tensor":
            raise InputError(
                f'its forward takes "{argument.arg}", which is no tensor. Save the model with '
                "torch.export.save."
            )
    examples = []
    if "traced_inputs.pkl" in archive.files:
        (examples,) = _ExampleReader(io.BytesIO(archive.read("traced_inputs.pkl"))).load().values()
    if len(examples) != len(required):
        return [Tensor(argument.arg, "float32", None) for argument in required]
    return [Tensor(each.arg, *example) for each, example in zip(required, examples, strict=True)]
