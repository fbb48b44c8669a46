"""The runtime. This file alone is copied to the target, so it imports nothing of its package."""

from typing import Any

from edgegauge.worker.adapter import Adapter, Backend, Placement, Runtime


class OnnxReference(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import onnx.reference

        return onnx.__version__

    def load(self) -> None:
        import onnx

        self.model = onnx.load(self.job.model, format="json")

    def prepare(self) -> None:
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(self.model)

        def invoke() -> None:
            self.results = evaluator.run(self.job.outputs, self.feed)

        self.invoke = invoke

    def set_inputs(self, sample: dict[str, Any]) -> None:
        self.feed = sample

    def read_outputs(self) -> dict[str, Any]:
        return {n: value.copy() for n, value in zip(self.job.outputs, self.results, strict=True)}

    def placement(self) -> Placement:
        return Placement("numpy", precision="fp32")


RUNTIME = Runtime(
    name="onnx-reference",
    title="ONNX's reference evaluator",
    module="onnx",
    package="onnx",
    install="pip install onnx",
    formats=("onnx-json",),
    backends=(Backend("numpy", "plain NumPy", sets_threads=False),),
    default_backends=("numpy",),
    adapter=OnnxReference,
    import_runtime=OnnxReference.import_runtime,
)
