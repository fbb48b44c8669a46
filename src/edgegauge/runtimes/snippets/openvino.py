"""OpenVINO's compiled model."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import has_any_shape, outputs_of
from edgegauge.worker.runtimes.openvino import PRECISIONS


def resizes(setup: Setup) -> bool:
    return setup.backend.device != "npu"


def write(setup: Setup, path: str) -> Iterator[str]:
    options = setup.options
    config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
    if precision := PRECISIONS.get(options.get("precision", "")):
        config["INFERENCE_PRECISION_HINT"] = precision
    if setup.threads:
        config["INFERENCE_NUM_THREADS"] = setup.threads
    if options["cache"] == "on":
        config["CACHE_DIR"] = "compiled"
    yield f"""import sys
sys.modules['openvino.tools.ovc'] = None  # The converter is not needed, and reports its use.
import openvino

core = openvino.Core()
model = core.read_model({path!r})

def ports_for(names, ports):
    # OpenVINO may reorder the tensors of a file, or rename them.
    named = {{name: index for index, port in enumerate(ports) for name in port.names}}
    return [named[name] for name in names] if set(names) <= set(named) else range(len(names))

names = {[*setup.artifact.shapes]}
given = dict(zip(names, ports_for(names, model.inputs)))
taken = ports_for({outputs_of(setup)}, model.outputs)"""
    open_axes = setup.artifact.model.facts.open_axes if has_any_shape(setup) else {}
    shapes = []
    for name, shape in setup.artifact.shapes.items():
        sizes = [-1 if axis in open_axes.get(name, ()) else n for axis, n in enumerate(shape)]
        shapes.append(f"given[{name!r}]: {sizes}")
    yield f"model.reshape({{{', '.join(shapes)}}})"
    yield f"""compiled = core.compile_model(model, {setup.backend.name.upper()!r}, {config})

def run(inputs):
    results = compiled({{given[name]: values for name, values in inputs.items()}})
    return [results[index] for index in taken]"""
