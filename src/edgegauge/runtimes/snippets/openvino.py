"""OpenVINO's compiled model."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.worker.runtimes.openvino import PRECISIONS


def write(setup: Setup, path: str) -> Iterator[str]:
    options = setup.options
    config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
    if precision := PRECISIONS.get(options.get("precision", "")):
        config["INFERENCE_PRECISION_HINT"] = precision
    if setup.threads:
        config["INFERENCE_NUM_THREADS"] = setup.threads
    if options["cache"] == "on":
        config["CACHE_DIR"] = "compiled"
    shapes = {name: [*shape] for name, shape in setup.artifact.shapes.items()}
    yield f"""import openvino

core = openvino.Core()
model = core.read_model({path!r})
model.reshape({shapes})
compiled = core.compile_model(model, {setup.backend.name.upper()!r}, {config})

def run(inputs):
    return list(compiled(inputs).values())"""
