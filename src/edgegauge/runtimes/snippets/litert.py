"""LiteRT's Interpreter, or its CompiledModel for what only that can set."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import NoSnippetError, has_any_shape, settings_of
from edgegauge.worker.runtimes._litert_compiled import XNNPACK_FP16_FLAGS
from edgegauge.worker.runtimes.litert import RESOLVERS


def resizes(setup: Setup) -> bool:
    return setup.backend.name != "external" and not _needs_compiled_model(setup)


def _needs_compiled_model(setup: Setup) -> bool:
    options, is_gpu = setup.options, setup.backend.name == "gpu"
    return is_gpu or options.get("precision") == "fp16" or options.get("cache") == "on"


def write(setup: Setup, path: str) -> Iterator[str]:
    options, backend = setup.options, setup.backend.name
    if backend == "nnapi" or "ops" in options:
        raise NoSnippetError
    if _needs_compiled_model(setup):
        yield from _compiled(setup, path)
        return
    yield "from ai_edge_litert import interpreter as litert\n"
    yield f"model = litert.Interpreter(\n    {path!r},\n    num_threads={setup.threads},"
    yield f"    experimental_op_resolver_type=litert.OpResolverType.{RESOLVERS[backend]},"
    if backend == "external":
        delegate = f"litert.load_delegate({options['library']!r}, {settings_of(setup)})"
        yield f"    experimental_delegates=[{delegate}],"
    yield ")\nports = {port['name']: port['index'] for port in model.get_input_details()}"
    if has_any_shape(setup) and resizes(setup):
        yield """
def run(inputs):
    for name, values in inputs.items():
        model.resize_tensor_input(ports[name], values.shape)
    model.allocate_tensors()"""
    else:
        for name, shape in _resized(setup):
            yield f"model.resize_tensor_input(ports[{name!r}], {shape})"
        yield "model.allocate_tensors()\n\ndef run(inputs):"
    yield """    for name, values in inputs.items():
        model.set_tensor(ports[name], values)
    model.invoke()
    return [model.get_tensor(port['index']) for port in model.get_output_details()]"""


def _compiled(setup: Setup, path: str) -> Iterator[str]:
    options, facts = setup.options, setup.artifact.model.facts
    if _resized(setup):
        raise NoSnippetError
    yield "import math\nfrom ai_edge_litert.compiled_model import CompiledModel"
    yield "from ai_edge_litert.options import HardwareAccelerator, Options\n\noptions = Options()"
    if setup.backend.name == "gpu":
        yield "options.hardware_accelerators = HardwareAccelerator.GPU | HardwareAccelerator.CPU"
        yield f"options.gpu_options.enforce_f32 = {options['precision'] == 'fp32'}"
    else:
        yield f"options.cpu_options.num_threads = {setup.threads or 1}"
        if options["precision"] == "fp16":
            yield f"options.cpu_options.xnnpack_flags = {XNNPACK_FP16_FLAGS:#b}  # with FORCE_FP16"
        if options["cache"] == "on":
            yield "options.cpu_options.xnnpack_weight_cache_path = 'weights.xnnpack'"
    yield f"model = CompiledModel.from_file({path!r}, options=options)"
    yield f"""key, signature = next(iter(model.get_signature_list().items()))
given = {{name: model.create_input_buffer_by_name(key, name) for name in signature['inputs']}}
taken = {{name: model.create_output_buffer_by_name(key, name) for name in signature['outputs']}}
aliases = { {t.name: t.alias or t.name for t in facts.inputs} }

def run(inputs):
    for name, values in inputs.items():
        given[aliases[name]].write(values)
    model.run_by_name(key, given, taken)
    outputs = [taken[name] for name in {[t.alias or t.name for t in facts.outputs]}]
    details = [buffer.get_tensor_details() for buffer in outputs]
    return [
        buffer.read(math.prod(each['shape']), each['dtype']).reshape(each['shape'])
        for buffer, each in zip(outputs, details)
    ]"""


def _resized(setup: Setup) -> list[tuple[str, list[int]]]:
    stored = {tensor.name: tensor.stored_shape for tensor in setup.artifact.model.facts.inputs}
    return [(n, [*shape]) for n, shape in setup.artifact.shapes.items() if shape != stored[n]]
