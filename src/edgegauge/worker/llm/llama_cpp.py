"""llama.cpp, through the C API that llama-cpp-python binds."""

from __future__ import annotations

import os
import re

import numpy as np

from edgegauge.worker.adapter import (
    Backend,
    FallbackError,
    Option,
    Placement,
    Runtime,
    UnsupportedError,
)
from edgegauge.worker.llm.decoder import CONTEXT, Decoder
from edgegauge.worker.tensors import Array

# ggml_type
CACHE_TYPES = {"f16": 1, "f32": 0, "q8_0": 8, "q4_0": 2}
# What the build prints beside its instruction sets.
NOT_INSTRUCTIONS = ("OPENMP", "LLAMAFILE", "REPACK", "AARCH64_REPACK", "KLEIDIAI", "ACCELERATE")
ALL_LAYERS = 999
# llama_flash_attn_type
FLASH_ATTENTION = {"auto": -1, "on": 1, "off": 0}


class LlamaCpp(Decoder):
    @staticmethod
    def import_runtime() -> str:
        import llama_cpp

        llama_cpp.llama_backend_init()
        return str(llama_cpp.__version__)

    def load(self) -> None:
        import llama_cpp

        self._api, self._on_gpu = llama_cpp, self.job.backend == "gpu"
        if self._on_gpu and not llama_cpp.llama_supports_gpu_offload():
            raise FallbackError("this build of llama.cpp has no GPU backend, or finds no GPU")
        settings = llama_cpp.llama_model_default_params()
        settings.n_gpu_layers = ALL_LAYERS if self._on_gpu else 0
        self._model = llama_cpp.llama_model_load_from_file(os.fsencode(self.job.model), settings)
        if not self._model:
            raise RuntimeError("llama.cpp cannot read the file")
        self._vocabulary = llama_cpp.llama_model_get_vocab(self._model)
        self._width = llama_cpp.llama_vocab_n_tokens(self._vocabulary)

    def prepare(self) -> None:
        api, options = self._api, self.job.options
        settings = api.llama_context_default_params()
        settings.n_ctx = int(options["context"])
        settings.type_k = settings.type_v = CACHE_TYPES[options["cache"]]
        # Or a build with a GPU would move a long prompt's products there.
        settings.op_offload = settings.offload_kqv = self._on_gpu
        if self.job.threads:
            settings.n_threads = settings.n_threads_batch = self.job.threads
        # As its own programs do. The API's default keeps a whole cache for a sliding window.
        settings.swa_full = False
        flash, is_quantized = options["flash_attention"], options["cache"].startswith("q")
        if is_quantized and flash == "off":
            raise UnsupportedError("a quantised cache needs flash_attention=on")
        if hasattr(settings, "flash_attn_type"):
            settings.flash_attn_type = FLASH_ATTENTION[flash]
        else:
            # Older builds cannot choose, and leave it off.
            settings.flash_attn = flash == "on" or is_quantized
        self._context = api.llama_init_from_model(self._model, settings)
        if not self._context:
            raise RuntimeError("llama.cpp cannot make a context of this size")
        self._most = api.llama_n_batch(self._context)
        self._batch = api.llama_batch_init(self._most, 0, 1)
        for index in range(self._most):
            self._batch.n_seq_id[index], self._batch.seq_id[index][0] = 1, 0
        self._position = 0

    def clear(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)
        self._position = 0

    def feed(self, ids: list[int]) -> Array:
        for first in range(0, len(ids), self._most):
            self._decode(ids[first : first + self._most], all_logits=False)
        logits = self._api.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(logits, (self._width,))

    def feed_for_all(self, ids: list[int]) -> Array:
        self._decode(ids, all_logits=True)
        logits = self._api.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (len(ids), self._width))

    def tokenize(self, text: str) -> list[int]:
        if not self._api.llama_vocab_type(self._vocabulary):
            return super().tokenize(text)
        data = text.encode()
        room = (self._api.llama_token * (len(data) + 8))()
        count = self._api.llama_tokenize(
            self._vocabulary, data, len(data), room, len(room), True, False
        )
        return list(room[:count])

    def placement(self) -> Placement:
        said = self._api.llama_print_system_info().decode()
        built = re.findall(r"(\w+) = 1\b", said.rpartition("CPU :")[2])
        found = {
            "context": str(self._api.llama_n_ctx(self._context)),
            "instruction_sets": " ".join(name for name in built if name not in NOT_INSTRUCTIONS),
        }
        threads = self._api.llama_n_threads(self._context)
        return Placement(self.job.backend, threads=threads, options=tuple(found.items()))

    def _decode(self, ids: list[int], *, all_logits: bool) -> None:
        batch = self._batch
        for index, token in enumerate(ids):
            batch.token[index], batch.pos[index] = token, self._position + index
            batch.logits[index] = all_logits or index == len(ids) - 1
        batch.n_tokens = len(ids)
        if status := self._api.llama_decode(self._context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        self._position += len(ids)


RUNTIME = Runtime(
    name="llama.cpp",
    title="llama.cpp",
    module="llama_cpp",
    package="llama-cpp-python",
    install="pip install llama-cpp-python",
    formats=("gguf",),
    backends=(
        Backend("cpu", "the CPU backend"),
        Backend("gpu", "every layer on the build's GPU backend", "gpu"),
    ),
    default_backends=("cpu",),
    options=(
        CONTEXT,
        Option("cache", "the type of the cached keys and values", tuple(CACHE_TYPES), "f16"),
        Option("flash_attention", "the fused attention kernel", tuple(FLASH_ATTENTION), "auto"),
    ),
    adapter=LlamaCpp,
    import_runtime=LlamaCpp.import_runtime,
)
