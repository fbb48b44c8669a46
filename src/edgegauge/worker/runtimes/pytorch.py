"""PyTorch itself, one operator after another: the reference, and what the others must beat."""

from __future__ import annotations

from typing import Any

from edgegauge.worker.adapter import Adapter, Backend, Placement, Reference, Runtime, Sample
from edgegauge.worker.pytorch.loading import flat_module, import_torch, tensors_in


class PyTorch(Adapter):
    # An operator that works in place may be given an input.
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        return str(import_torch().__version__)

    def load(self) -> None:
        import torch

        torch.set_grad_enabled(False)
        if self.job.threads:
            torch.set_num_threads(self.job.threads)
        self._flat = flat_module(self.job.model)

    def prepare(self) -> None:
        import torch

        self._arrays = {name: values.copy() for name, values in self.job.inputs.items()}
        positional, named = self._flat.arguments([*map(torch.from_numpy, self._arrays.values())])
        model = self._flat.model

        def invoke() -> None:
            self._result: Any = model(*positional, **named)

        self.invoke = invoke

    def resize(self, sample: Sample) -> None:
        self.job = self.job._replace(inputs=sample)
        self.prepare()

    def set_inputs(self, sample: Sample) -> None:
        for name, values in sample.items():
            self._arrays[name][...] = values

    def read_outputs(self) -> Sample:
        import torch

        # NumPy has no bfloat16.
        results = (t.float() if t.dtype == torch.bfloat16 else t for t in tensors_in(self._result))
        return {n: t.numpy().copy() for n, t in zip(self.job.outputs, results, strict=True)}

    def placement(self) -> Placement:
        import torch

        return Placement("cpu", "fp32", torch.get_num_threads())


RUNTIME = Runtime(
    name="pytorch",
    title="PyTorch",
    module="torch",
    package="torch",
    install="edgegauge install pytorch",
    formats=("pt2", "torchscript"),
    backends=(Backend("cpu", "its own kernels, with no compiler"),),
    default_backends=("cpu",),
    references=(Reference("cpu"),),
    own_family_only=True,
    adapter=PyTorch,
    import_runtime=PyTorch.import_runtime,
)
