"""The function behind llama-quantize, under a Python that has llama-cpp-python."""

from __future__ import annotations

import ctypes
import os

from edgegauge.worker.llm.converters import RESULT


def convert(scheme: str, source: str) -> None:
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{scheme}")
    os.mkdir(RESULT)
    result = os.path.join(RESULT, os.path.basename(source))
    if llama_cpp.llama_model_quantize(*map(os.fsencode, (source, result)), ctypes.byref(settings)):
        # Its log has the cause.
        raise SystemExit(1)
