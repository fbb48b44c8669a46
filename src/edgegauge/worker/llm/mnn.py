"""MNN's language-model engine."""

from __future__ import annotations

import json

from edgegauge.worker import cpu
from edgegauge.worker.adapter import Option, Placement
from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.runtimes import mnn as plain
from edgegauge.worker.tensors import Array

# The rest of `attention_mode` by this says which of the keys and values are quantised.
FLASH_ATTENTION = 8


class MnnDecoder(Decoder):
    import_runtime = staticmethod(plain.import_runtime)

    def load(self) -> None:
        import MNN.llm

        self._llm = MNN.llm.create(self.job.model)
        settings: dict[str, object] = {"backend_type": "cpu", "all_logits": False}
        if self.job.threads:
            settings["thread_num"] = self.job.threads
        if (precision := self.job.options["precision"]) != "auto":
            settings["precision"] = plain.PRECISIONS[precision]
        self._llm.set_config(settings)

    def prepare(self) -> None:
        self._llm.load()

    def clear(self) -> None:
        self._llm.reset()
        self._llm.generate_init()

    def feed(self, ids: list[int]) -> Array:
        last: Array = self._forward(ids)[-1]
        return last

    def feed_for_all(self, ids: list[int]) -> Array:
        self._llm.set_config({"all_logits": True})
        try:
            return self._forward(ids)
        finally:
            self._llm.set_config({"all_logits": False})

    def tokenize(self, text: str) -> list[int]:
        return list(self._llm.tokenizer_encode(text))

    def placement(self) -> Placement:
        config = json.loads(self._llm._c_obj.dump_config())
        precision = "fp16" if config.get("precision") == "low" and cpu.has_arm_fp16() else "fp32"
        mode = config.get("attention_mode", config.get("quant_qkv", FLASH_ATTENTION))
        cache = "quantised" if mode % FLASH_ATTENTION else precision.replace("fp", "f")
        return Placement("cpu", precision, options=(("cache", cache),))

    def _forward(self, ids: list[int]) -> Array:
        # Kept, since the array is a view of its memory.
        self._result = self._llm.forward(ids)
        logits: Array = self._result.read().reshape(-1, self._result.shape[-1])
        return logits


RUNTIME = plain.RUNTIME._replace(
    formats=("mnn",),
    # The engine does not say where it ran, and falls back to the CPU in silence.
    backends=plain.RUNTIME.backends[:1],
    options=(Option("precision", "float precision", tuple(plain.PRECISIONS), "auto"),),
    profiler=None,
    adapter=MnnDecoder,
)
