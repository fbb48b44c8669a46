"""The code that `tune` prints for the winner. It defines `run(inputs)`."""

from collections.abc import Iterator

from edgegauge.extending import Setup


def write(setup: Setup, path: str) -> Iterator[str]:
    yield f"""import onnx.reference

evaluator = onnx.reference.ReferenceEvaluator(onnx.load({path!r}, format="json"))

def run(inputs):
    return evaluator.run(None, inputs)"""
