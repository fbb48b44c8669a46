"""ONNX Runtime GenAI with a planted fault: it adds 1 to every token id."""

from edgegauge.worker.llm import onnxruntime_genai as sound


class ShiftedIds(sound.GenAi):
    def feed(self, ids):
        return super().feed([token + 1 for token in ids])


RUNTIME = sound.RUNTIME._replace(name="shifted-ids", adapter=ShiftedIds, own_family_only=True)
