"""The runtimes of language models, and the text of `-r` for them."""

import re
from dataclasses import replace

from edgegauge.errors import InputError
from edgegauge.plugins import Registry
from edgegauge.programs.llama_bench import LlamaBench
from edgegauge.runtimes.registry import KnownRuntime, known_runtimes, load_adapter
from edgegauge.runtimes.worker_choice import find_executable, find_program

# In the order of rows.
BUILT_IN = {
    "llama.cpp": "edgegauge.worker.llm.llama_cpp",
    "onnxruntime-genai": "edgegauge.worker.llm.onnxruntime_genai",
    "openvino": "edgegauge.worker.llm.openvino",
    "mnn": "edgegauge.worker.llm.mnn",
    "pytorch": "edgegauge.worker.llm.pytorch",
}
NICKNAMES = {
    **dict.fromkeys(("llamacpp", "llama-cpp"), "llama.cpp"),
    **dict.fromkeys(("genai", "onnxruntime"), "onnxruntime-genai"),
}
LANGUAGE_RUNTIMES = Registry("llm_runtime", BUILT_IN, load_adapter)
LLAMA_BENCH = LlamaBench()


def find_language_runtime(text: str) -> KnownRuntime | None:
    """Return the runtime of language models that a text for `-r` starts with."""
    name = _name_in(text)
    return LANGUAGE_RUNTIMES.all.get(NICKNAMES.get(name, name))


def is_only_for_tokens(text: str) -> bool:
    """Whether a text for `-r` names a runtime that `run` does not have, e.g. llama.cpp."""
    return bool(find_language_runtime(text)) and _name_in(text) not in known_runtimes()


def _name_in(text: str) -> str:
    return re.split("[:,]", text)[0].strip().lower().replace("_", "-")


def choose_language_runtime(
    name: str, options: dict[str, str], text: str, remote: bool
) -> KnownRuntime:
    """Return the runtime of that name, and take `python` and `program` out of `options`."""
    if not (runtime := find_language_runtime(name)):
        known = ", ".join(LANGUAGE_RUNTIMES.all)
        raise InputError(f'-r: "{name}" is no runtime of language models. Choose from {known}.')
    python, program = options.pop("python", None), options.pop("program", None)
    if program and (python or runtime.name != LLAMA_BENCH.runtime.name):
        raise InputError(f"-r {text}: program= names llama-bench. Write llama.cpp,program=PATH.")
    if program:
        executable = find_program(program, remote)
        return KnownRuntime(runtime.declared, None, program=LLAMA_BENCH, executable=executable)
    if python:
        return replace(runtime, python=python if remote else find_executable("python", python))
    return runtime
