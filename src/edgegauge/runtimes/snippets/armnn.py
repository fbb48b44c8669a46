"""PyArmNN and its TFLite parser."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import outputs_of
from edgegauge.worker.runtimes.armnn import TUNING_LEVELS


def write(setup: Setup, path: str) -> Iterator[str]:
    options, backends = setup.options, setup.backend.name.split("+")
    yield "import pyarmnn as ann\n"
    yield "creation, optimizing = ann.CreationOptions(), ann.OptimizerOptions()"
    if "backends" in options:
        yield f"creation.m_DynamicBackendsPath = {options['backends']!r}"
    yield f"optimizing.m_ReduceFp32ToFp16 = {options['precision'] == 'fp16'}"
    if level := TUNING_LEVELS[options.get("tuning", "none")]:
        file = options.get("tuning_file", "tuning")
        yield "# The first start searches and writes the file. With level 0, later ones read it."
        yield from _options(
            "creation.m_BackendOptions", "GpuAcc", TuningLevel=level, TuningFile=file
        )
    if backends[0] != "CpuRef":
        threads = {"NumberOfThreads": setup.threads} if setup.threads else {}
        fast = options["fast_math"] == "on"
        yield from _options(
            "optimizing.m_ModelOptions", backends[0], FastMathEnabled=fast, **threads
        )
    yield f"""runtime, parser = ann.IRuntime(creation), ann.ITfLiteParser()
network = parser.CreateNetworkFromBinaryFile({path!r})
backends = [ann.BackendId(name) for name in {backends}]
optimized, _ = ann.Optimize(network, backends, runtime.GetDeviceSpec(), optimizing)
network_id, _ = runtime.LoadNetwork(optimized)

def run(inputs):
    given = [parser.GetNetworkInputBindingInfo(0, name) for name in inputs]
    taken = [parser.GetNetworkOutputBindingInfo(0, name) for name in {outputs_of(setup)}]
    outputs = ann.make_output_tensors(taken)
    runtime.EnqueueWorkload(network_id, ann.make_input_tensors(given, [*inputs.values()]), outputs)
    return [values.copy() for values in ann.workload_tensors_to_ndarray(outputs)]"""


def _options(place: str, backend: str, **values: object) -> Iterator[str]:
    yield f"group = ann.BackendOptions(ann.BackendId({backend!r}))"
    yield from (f"group.AddOption(ann.BackendOption({k!r}, {v!r}))" for k, v in values.items())
    yield f"{place} = (group,)"
