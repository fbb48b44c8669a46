"""Exports a PyTorch file with a maker's converter: `boot.py export KIND REQUEST.json`."""

from __future__ import annotations

import gc
import json
import re
import sys
import traceback
from typing import Any, NamedTuple

import numpy as np

from edgegauge.worker.pytorch.loading import flat_module, import_torch, load_program

# As PyTorch and its exporters spell one: aten.foo.default, aten::foo or torch.ops.mine.foo.
OPERATOR = re.compile(r"(?:\b(?:torch\.ops\.|op=')(\w+)\.|\b(aten|prim)(?:\.|::))(\w+)")


class Request(NamedTuple):
    source: str
    destination: str
    # By input: an .npy file.
    examples: dict[str, str]
    outputs: list[str]

    def tensors(self) -> tuple[Any, ...]:
        return tuple(import_torch().from_numpy(np.load(path)) for path in self.examples.values())

    def module(self) -> Any:
        return flat_module(self.source, for_export=True)

    def fixed_program(self) -> Any:
        """With the examples' shapes, and no argument but the tensors."""
        return import_torch().export.export(self.module(), self.tensors(), strict=False)


def to_onnx(request: Request) -> None:
    torch = import_torch()
    torch.onnx.export(
        load_program(request.source),
        f=request.destination,
        input_names=list(request.examples),
        output_names=request.outputs,
        external_data=False,
        verbose=False,
    )


def to_openvino(request: Request) -> None:
    import openvino

    model = openvino.convert_model(request.fixed_program())
    for ports, names in ((model.inputs, request.examples), (model.outputs, request.outputs)):
        for port, name in zip(ports, names, strict=True):
            port.get_tensor().set_names({name})
    # It opens dimensions that were fixed.
    examples = zip(request.examples, request.tensors(), strict=True)
    model.reshape({name: list(tensor.shape) for name, tensor in examples})
    openvino.save_model(model, request.destination, compress_to_fp16=False)


def to_litert(request: Request) -> None:
    import litert_torch

    torch, flat = import_torch(), request.module()

    class Named(torch.nn.Module):  # type: ignore[misc,name-defined]
        """Only keywords and a dictionary give the file's tensors their names."""

        def __init__(self) -> None:
            super().__init__()
            self.model = flat

        def forward(self, **tensors: Any) -> Any:
            results = self.model(*(tensors[name] for name in request.examples))
            return dict(zip(request.outputs, results, strict=True))

    named = dict(zip(request.examples, request.tensors(), strict=True))
    litert_torch.convert(Named().eval(), sample_kwargs=named).export(request.destination)


def to_executorch(request: Request, *, delegate: bool = True) -> None:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    partitioners = [XnnpackPartitioner()] if delegate else []
    lowered = to_edge_transform_and_lower(request.fixed_program(), partitioner=partitioners)
    lowered.to_executorch().save(request.destination)


def to_torchscript(request: Request) -> None:
    torch = import_torch()
    with torch.no_grad():
        # A trace cannot record open sizes.
        fixed = request.fixed_program().module(check_guards=False)
        traced = torch.jit.trace(fixed, request.tensors(), check_trace=False)
    traced.save(request.destination)


def from_torchscript(request: Request) -> None:
    torch = import_torch()
    from torch._export.converter import TS2EPConverter

    scripted = torch.jit.load(request.source, "cpu").eval()
    torch.export.save(TS2EPConverter(scripted, request.tensors()).convert(), request.destination)


EXPORTERS = {
    "onnx": to_onnx,
    "openvino": to_openvino,
    "litert": to_litert,
    "executorch": to_executorch,
    "portable": lambda request: to_executorch(request, delegate=False),
    "torchscript": to_torchscript,
    "pt2": from_torchscript,
}


def cause_of(error: BaseException) -> str:
    """The innermost error says most, and any of them may name the operator."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    said = "".join(str(chain[-1]).strip().splitlines()[:1]) or type(chain[-1]).__name__
    found = next(filter(None, (OPERATOR.search(str(each)) for each in reversed(chain))), None)
    return f"at the operator {found[1] or found[2]}::{found[3]}: {said}" if found else said


def main(kind: str, path: str) -> None:
    gc.enable()
    with open(path) as file:
        request = Request(**json.load(file))
    try:
        EXPORTERS[kind](request)
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"export failed: {cause_of(error)}")
