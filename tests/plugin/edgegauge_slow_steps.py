"""ONNX Runtime GenAI with a planted fault: each decoded token takes 30 ms longer."""

import time

from edgegauge.worker.llm import onnxruntime_genai as sound


class SlowSteps(sound.GenAi):
    def feed(self, ids):
        time.sleep(0.03 if len(ids) == 1 else 0)
        return super().feed(ids)

    def feed_for_all(self, ids):
        return super().feed(ids)[None]


RUNTIME = sound.RUNTIME._replace(name="slow-steps", adapter=SlowSteps, own_family_only=True)
