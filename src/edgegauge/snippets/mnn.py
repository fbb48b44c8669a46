"""MNN's session API."""

from collections.abc import Iterator

from edgegauge.measure.setup import Setup
from edgegauge.snippets.compose import outputs_of
from edgegauge.worker.runtimes.mnn import HINT_WINOGRAD_MEMORY, session_config


def write(setup: Setup, path: str) -> Iterator[str]:
    options = setup.options
    yield f"import MNN\n\nmodel = MNN.Interpreter({path!r})"
    if options.get("winograd") == "off":
        yield f"model.setSessionHint({HINT_WINOGRAD_MEMORY}, 0)  # WINOGRAD_MEMORY_LEVEL"
    if options.get("cache") == "on":
        yield "model.setCacheFile('kernels.mnncache')"
    config = session_config(setup.backend.name, setup.threads, options)
    yield f"session = model.createSession({config})"
    for name, shape in setup.artifact.shapes.items():
        yield f"model.resizeTensor(model.getSessionInput(session, {name!r}), {shape})"
    yield "model.resizeSession(session)"
    if options.get("cache") == "on":
        yield "model.updateCacheFile(session, 0)"
    yield f"""
def run(inputs):
    for name, values in inputs.items():
        tensor = model.getSessionInput(session, name)
        host = MNN.Tensor(tensor, tensor.getDimensionType())
        host.getNumpyData().reshape(-1)[:] = values.reshape(-1)
        tensor.copyFrom(host)
    assert model.runSession(session) == 0
    tensors = [model.getSessionOutput(session, name) for name in {outputs_of(setup)}]
    hosts = [MNN.Tensor(tensor, tensor.getDimensionType()) for tensor in tensors]
    for tensor, host in zip(tensors, hosts):
        tensor.copyToHostTensor(host)
    return [host.getNumpyData().copy() for host in hosts]"""
