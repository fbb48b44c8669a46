"""ONNX Runtime GenAI with a planted fault: it never empties its cache."""

from edgegauge.worker.llm import onnxruntime_genai as sound


class StaleCache(sound.GenAi):
    def clear(self):
        pass


RUNTIME = sound.RUNTIME._replace(name="stale-cache", adapter=StaleCache, own_family_only=True)
