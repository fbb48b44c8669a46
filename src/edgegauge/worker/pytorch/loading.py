"""A PyTorch file as a module that takes tensors one by one, and returns a flat tuple of them."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import re
import zipfile
from typing import Any

# The module of a type in the JSON of a call's structure, which is itself a JSON string.
OUTPUT_CLASS = re.compile(rb'"type\\": \\"(transformers(?:\.\w+)+)\.\w+\\"')


def import_torch() -> Any:
    """With the parts that loading would import, which take seconds."""
    import torch
    import torch._export.serde.serialize
    import torch.export._unlift
    import torch.export.pt2_archive._package

    return torch


@functools.cache
def allow_torchvision() -> None:
    """Beside a CPU build of torch, its usual wheel lacks operators that its import needs."""
    torch = import_torch()
    is_cpu_build = "+cpu" in torch.__version__ and importlib.util.find_spec("torchvision")
    if is_cpu_build and "+cpu" not in importlib.metadata.version("torchvision"):
        for name in ("nms", "qnms"):
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)


def load_program(path: str) -> Any:
    """Load a .pt2 file. If it returns one of transformers' classes, that must be imported first."""
    torch = import_torch()
    with zipfile.ZipFile(path) as archive:
        graphs = [name for name in archive.namelist() if name.endswith("/models/model.json")]
        modules = {found for name in graphs for found in OUTPUT_CLASS.findall(archive.read(name))}
    for module in modules:
        allow_torchvision()
        importlib.import_module(module.decode())
    return torch.export.load(path)


def flat_module(path: str, *, for_export: bool = False) -> Any:
    torch = import_torch()
    from torch.utils import _pytree as trees

    if path.endswith(".pt2"):
        program = load_program(path)
        inner, layout = program.module(check_guards=not for_export), program.call_spec.in_spec
        # The export has baked in arguments that are no tensors, and wants them again.
        specs = program.graph_signature.input_specs
        slots = [spec.arg for spec in specs if spec.kind.name == "USER_INPUT"]
    else:
        inner, layout, slots = torch.jit.load(path, "cpu").eval(), None, []

    class Flat(torch.nn.Module):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = inner

        def leaves(self, tensors: Any) -> list[Any]:
            given = iter(tensors)
            return [slot.value if hasattr(slot, "value") else next(given) for slot in slots]

        def arguments(self, tensors: Any) -> Any:
            if layout is None:
                return tensors, {}
            return trees.tree_unflatten(self.leaves(tensors), layout)

        def forward(self, *tensors: Any) -> Any:
            if for_export and layout is not None:
                # Only node by node does a second export keep the names of the model's modules.
                with torch.fx.traceback.preserve_node_meta():
                    run = torch.fx.Interpreter(self.model).run
                    return tensors_in(run(*self.leaves(tensors), enable_io_processing=False))
            positional, named = self.arguments(tensors)
            return tensors_in(self.model(*positional, **named))

        def train(self, mode: bool = True) -> Any:
            """Exporters call it, and an exported module refuses."""
            self.training = mode
            return self

    flat = Flat().eval()
    # Nothing here trains, and a buffer that stores a layer's output must not ask for gradients.
    for tensor in (*flat.parameters(), *flat.buffers()):
        if tensor.is_leaf:
            tensor.requires_grad_(False)
    return flat


def tensors_in(result: Any) -> tuple[Any, ...]:
    import torch
    from torch.utils import _pytree as trees

    return tuple(filter(torch.is_tensor, trees.tree_leaves(result)))
