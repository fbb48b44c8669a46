"""ONNX Runtime's InferenceSession."""

from collections.abc import Iterator

from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import NoSnippetError, outputs_of
from edgegauge.worker.runtimes._onnxruntime_providers import (
    NVIDIA,
    PLUGINS,
    SUFFIX,
    TF32_VARIABLE,
    provider_settings,
    short_name,
)
from edgegauge.worker.runtimes.onnxruntime import LEVELS, SWITCH_ENTRIES, is_optimised


def resizes(setup: Setup) -> bool:
    return True


def write(setup: Setup, path: str) -> Iterator[str]:
    options, backend = setup.options, short_name(setup.backend.name)
    settings = provider_settings(backend, options, setup.threads)
    if backend == "nnapi":
        raise NoSnippetError
    if backend in NVIDIA and options.get("tf32") != "on":
        yield f"os.environ[{TF32_VARIABLE!r}] = '0'"
    yield "import onnxruntime as ort\n\noptions = ort.SessionOptions()"
    if setup.threads:
        yield f"options.intra_op_num_threads = {setup.threads}"
    if not is_optimised(str(setup.artifact.model.path)):
        level = LEVELS[options["optimize"]]
        yield f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}"
    if options.get("arena") == "off":
        yield "options.enable_cpu_mem_arena = False"
    for entry in (entry for name, entry in SWITCH_ENTRIES.items() if options.get(name) == "on"):
        yield f"options.add_session_config_entry({entry!r}, '1')"
    if "ops" in options:
        yield f"options.register_custom_ops_library({options['ops']!r})"
    providers = "['CPUExecutionProvider']"
    if backend in PLUGINS:
        providers, given = "None", repr(settings)
        if backend == "qnn" and "backend_type" not in settings:
            given = f"{{'backend_path': plugin.get_qnn_htp_path(), **{settings}}}"
        yield f"import {PLUGINS[backend][1].replace('-', '_')} as plugin"
        yield "name, library = plugin.get_ep_name(), plugin.get_library_path()"
        yield "ort.register_execution_provider_library(name, library)"
        yield "devices = [d for d in ort.get_ep_devices() if d.ep_name == name]"
        yield "device = min(devices, key=lambda d: d.device.type.name == 'CPU')"
        yield f"options.add_provider_for_devices([device], {given})"
    elif backend != "cpu":
        wanted = backend + SUFFIX.lower()
        yield f"(provider,) = [p for p in ort.get_available_providers() if p.lower() == {wanted!r}]"
        providers = f"[(provider, {settings}), 'CPUExecutionProvider']"
    yield f"session = ort.InferenceSession({path!r}, options, providers={providers})"
    yield f"\ndef run(inputs):\n    return session.run({outputs_of(setup)}, inputs)"
