"""A language model's example.py, which chats."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from edgegauge.exporting.example.compose import Example, head_of
from edgegauge.exporting.example.runtime import NoExampleError
from edgegauge.exporting.example.script import Script
from edgegauge.record.export import RowFile
from edgegauge.record.schema import Row
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.worker.llm import llama_cpp
from edgegauge.worker.runtimes import mnn, openvino

TAKES = "[MESSAGE]"


class Loader(NamedTuple):
    # Its name in pieces/chat_runtimes.py, the packages that it imports, and its arguments.
    function: str
    packages: tuple[str, ...]
    settings: Callable[[RowFile], dict[str, Any]]


def _for_llama_cpp(file: RowFile) -> dict[str, Any]:
    cache = llama_cpp.CACHE_TYPES[file.options["cache"]]
    return {
        "context": int(file.options.get("context", 2048)),
        "n_threads": file.threads,
        "n_threads_batch": file.threads,
        "n_gpu_layers": llama_cpp.ALL_LAYERS if file.backend == "gpu" else 0,
        "flash_attn": file.options["flash_attention"] != "off",
        "type_k": cache,
        "type_v": cache,
    }


def _for_genai(file: RowFile) -> dict[str, Any]:
    return {"context": int(file.options["context"]), "intra_op_num_threads": file.threads}


def _for_openvino(file: RowFile) -> dict[str, Any]:
    return {
        "device": file.backend.upper(),
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": file.threads if file.backend == "cpu" else None,
        "INFERENCE_PRECISION_HINT": openvino.PRECISIONS.get(file.options["precision"]),
        "KV_CACHE_PRECISION": None if file.options["cache"] == "auto" else file.options["cache"],
    }


def _for_mnn(file: RowFile) -> dict[str, Any]:
    precision = file.options["precision"]
    return {
        "thread_num": file.threads,
        "precision": None if precision == "auto" else mnn.PRECISIONS[precision],
    }


LOADERS = {
    "llama.cpp": Loader("load_llama_cpp", (), _for_llama_cpp),
    "onnxruntime-genai": Loader("load_genai", ("jinja2",), _for_genai),
    "openvino": Loader("load_openvino", ("jinja2", "'tokenizers<1'"), _for_openvino),
    "mnn": Loader("load_mnn", (), _for_mnn),
}


def write_chat(row: Row, name: str, names: Collection[str]) -> Example:
    """`name` is the file that the runtime loads, among `names`. Raises NoExampleError."""
    assert row.file
    if not (loader := LOADERS.get(row.runtime)):
        raise NoExampleError(f"edgegauge writes no Python for {row.runtime}")
    if row.runtime == "openvino" and "tokenizer.json" not in names:
        raise NoExampleError("the model has no tokenizer.json")
    script = Script()
    script.require("pathlib", "Path")
    script.copy("chat", "chat")
    script.copy(loader.function, "chat_runtimes")
    settings = {k: v for k, v in loader.settings(row.file).items() if v is not None}
    script.constants.append(f"SETTINGS = {settings!r}")
    call = f"chat({loader.function}, str(Path(__file__).with_name({name!r})), SETTINGS)"
    declared = LANGUAGE_RUNTIMES.all[row.runtime].declared
    head = head_of(row, declared, {*script.packages, *loader.packages}, TAKES, [])
    blocks = ["\n".join([*head, "", *script.import_lines()]), *script.blocks()]
    blocks.append(f'if __name__ == "__main__":\n    {call}')
    return Example("\n\n\n".join(blocks) + "\n", TAKES, [])
