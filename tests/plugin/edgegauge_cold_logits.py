"""ONNX Runtime GenAI with a planted fault that costs less than 4 bits do: it scales its logits."""

from edgegauge.worker.llm import onnxruntime_genai as sound


class ColdLogits(sound.GenAi):
    def feed(self, ids):
        return 1.35 * super().feed(ids)


RUNTIME = sound.RUNTIME._replace(name="cold-logits", adapter=ColdLogits, own_family_only=True)
