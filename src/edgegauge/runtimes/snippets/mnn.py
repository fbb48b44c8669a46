"""MNN's session API, or its Module API where the row ran through that."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import has_any_shape, outputs_of
from edgegauge.worker.runtimes.mnn import HINT_WINOGRAD_MEMORY, choose_api, schedule_config


def resizes(setup: Setup) -> bool:
    return True


def write(setup: Setup, path: str) -> Iterator[str]:
    config = schedule_config(setup.backend.name, setup.threads, setup.options)
    api = choose_api(str(setup.artifact.model.path), setup.options["api"])
    return (_module if api == "module" else _session)(setup, path, config)


def _module(setup: Setup, path: str, config: dict[str, object]) -> Iterator[str]:
    has_cache = setup.options.get("cache") == "on"
    yield "import MNN\nimport numpy as np\nfrom MNN import expr\n"
    yield f"manager = MNN.nn.create_runtime_manager(({config},))"
    if setup.options.get("winograd") == "off":
        yield f"manager.set_hint({HINT_WINOGRAD_MEMORY}, 0)  # WINOGRAD_MEMORY_LEVEL"
    if has_cache:
        yield "manager.set_cache('kernels.mnncache')  # manager.update_cache() saves it"
    yield f"""names = {[*setup.artifact.shapes]}
model = MNN.nn.load_module_from_file({path!r}, names, {outputs_of(setup)}, runtime_manager=manager)
declared = model.get_info()["inputs"]

def unpacked(order):
    return expr.NCHW if order == expr.NC4HW4 else order

def run(inputs):
    given = []
    for name, info in zip(names, declared):
        variable = expr.placeholder([*inputs[name].shape], unpacked(info.data_format), info.dtype)
        if variable.size:
            variable.write(inputs[name])
        given.append(expr.convert(variable, info.data_format))
    results = [expr.convert(each, unpacked(each.data_format)) for each in model.forward(given)]
    assert results
    return [each.read().copy() if each.size else np.zeros(each.shape) for each in results]"""


def _session(setup: Setup, path: str, config: dict[str, object]) -> Iterator[str]:
    options = setup.options
    yield f"import MNN\n\nmodel = MNN.Interpreter({path!r})"
    if options.get("winograd") == "off":
        yield f"model.setSessionHint({HINT_WINOGRAD_MEMORY}, 0)  # WINOGRAD_MEMORY_LEVEL"
    if options.get("cache") == "on":
        yield "model.setCacheFile('kernels.mnncache')"
    yield f"session = model.createSession({config})"
    for name, shape in setup.artifact.shapes.items():
        yield f"model.resizeTensor(model.getSessionInput(session, {name!r}), {shape})"
    yield "model.resizeSession(session)"
    if options.get("cache") == "on":
        yield "model.updateCacheFile(session, 0)"
    yield "\ndef run(inputs):"
    if has_any_shape(setup):
        yield """    for name, values in inputs.items():
        model.resizeTensor(model.getSessionInput(session, name), values.shape)
    model.resizeSession(session)"""
    yield f"""    for name, values in inputs.items():
        tensor = model.getSessionInput(session, name)
        host = MNN.Tensor(tensor, tensor.getDimensionType())
        host.getNumpyData().reshape(-1)[:] = values.reshape(-1)
        tensor.copyFrom(host)
    if code := model.runSession(session):
        raise RuntimeError(f"MNN failed with code {{code}}")
    tensors = [model.getSessionOutput(session, name) for name in {outputs_of(setup)}]
    hosts = [MNN.Tensor(tensor, tensor.getDimensionType()) for tensor in tensors]
    for tensor, host in zip(tensors, hosts):
        tensor.copyToHostTensor(host)
    return [host.getNumpyData().copy() for host in hosts]"""
