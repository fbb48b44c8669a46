"""ONNX Runtime GenAI."""

from __future__ import annotations

import json
import os

import numpy as np

from edgegauge.worker.adapter import Backend, Placement, Runtime
from edgegauge.worker.llm.decoder import CONTEXT, Decoder
from edgegauge.worker.tensors import Array


class GenAi(Decoder):
    @staticmethod
    def import_runtime() -> str:
        import onnxruntime_genai

        return str(onnxruntime_genai.__version__)

    def load(self) -> None:
        import onnxruntime_genai

        config = onnxruntime_genai.Config(os.path.dirname(self.job.model))
        config.clear_providers()
        if self.job.threads:
            session = {"session_options": {"intra_op_num_threads": self.job.threads}}
            config.overlay(json.dumps({"model": {"decoder": session}}))
        self._model = onnxruntime_genai.Model(config)

    def prepare(self) -> None:
        import onnxruntime_genai

        settings = onnxruntime_genai.GeneratorParams(self._model)
        settings.set_search_options(max_length=int(self.job.options["context"]), num_beams=1)
        self._generator = onnxruntime_genai.Generator(self._model, settings)

    def clear(self) -> None:
        try:
            self._generator.rewind_to(0)
        except RuntimeError:
            # It refuses to rewind the convolutions' state of e.g. LFM2.
            del self._generator
            self.prepare()

    def tokenize(self, text: str) -> list[int]:
        import onnxruntime_genai

        return [*map(int, onnxruntime_genai.Tokenizer(self._model).encode(text))]

    def feed(self, ids: list[int]) -> Array:
        self._generator.append_tokens(np.array(ids, np.int32))
        logits: Array = self._generator.get_logits()[0, -1]
        return logits

    def feed_for_all(self, ids: list[int]) -> Array:
        last = self.feed(ids)
        return self._generator.get_output("logits")[0] if ids[1:] else last[None]

    def placement(self) -> Placement:
        return Placement("cpu")


RUNTIME = Runtime(
    name="onnxruntime-genai",
    title="ONNX Runtime GenAI",
    module="onnxruntime_genai",
    package="onnxruntime-genai",
    install="pip install onnxruntime-genai",
    formats=("genai",),
    backends=(Backend("cpu", "the CPU provider"),),
    default_backends=("cpu",),
    options=(CONTEXT,),
    environment=(("ORT_DISABLE_TELEMETRY", "1"),),
    adapter=GenAi,
    import_runtime=GenAi.import_runtime,
)
