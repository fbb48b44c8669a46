"""From ./checkpoint into ./out, under the Python that has the makers' converters."""

from __future__ import annotations

import gc
import importlib.util
import json
import os
import runpy
import sys
import traceback
import types
from pathlib import Path

from edgegauge.worker.llm.gguf_writer import write_gguf
from edgegauge.worker.pytorch.export import cause_of
from edgegauge.worker.pytorch.loading import allow_torchvision

# Fixed names, since llmexport chooses the kind of model by parts of its path.
SOURCE, RESULT = "checkpoint", "out"
WEIGHT_TYPES = {4: "int4", 8: "int8", 16: "fp16", 32: "fp32"}


def to_gguf(bits: int) -> None:
    os.mkdir(RESULT)
    write_gguf(Path(SOURCE), Path(RESULT, "model.gguf"), bits)


def to_genai(bits: int) -> None:
    precision = WEIGHT_TYPES[bits]
    # As every other runtime here, it then computes only the last token's logits in a prefill.
    extras = ["prune_lm_head=true", "hf_token=false", "hf_remote=false"]
    config = Path(SOURCE, "config.json")
    if bits <= 8 and json.loads(config.read_bytes()).get("tie_word_embeddings"):
        extras.append("shared_embeddings=true")
    sys.argv = ["builder", "-i", SOURCE, "-o", RESULT, "-p", precision, "-e", "cpu", "-c", "cache"]
    sys.argv += ["--extra_options", *extras]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__", alter_sys=True)


def to_openvino(bits: int) -> None:
    from optimum.commands.optimum_cli import main

    weights = WEIGHT_TYPES[bits]
    sys.argv = ["optimum-cli", "export", "openvino", "-m", SOURCE, "--weight-format", weights]
    sys.argv += ["--task", "text-generation-with-past", "--disable-convert-tokenizer", RESULT]
    # The usual group of 128 does not divide every model's width.
    sys.argv += ["--group-size-fallback", "adjust"] if bits == 4 else []
    main()


def to_mnn(bits: int) -> None:
    import _tools

    # The real MNN.tools installs a package and uploads usage data.
    tools = sys.modules["MNN.tools"] = types.ModuleType("MNN.tools")
    vars(tools)["mnnconvert"] = types.SimpleNamespace(main=lambda: _tools.mnnconvert(sys.argv))
    # Its modules import each other as if their folder were on the path.
    package = importlib.util.find_spec("llmexport")
    assert package and package.origin
    sys.path.insert(0, os.path.dirname(package.origin))
    sys.argv = ["llmexport", "--path", SOURCE, "--export", "mnn", "--dst_path", RESULT]
    sys.argv += ["--quant_bit", str(bits), "--mnnconvert", "absent"]
    importlib.import_module("llmexport").main()


def main(kind: str, bits: str) -> None:
    gc.enable()
    converters = {"gguf": to_gguf, "genai": to_genai, "openvino": to_openvino, "mnn": to_mnn}
    try:
        allow_torchvision()
        converters[kind](int(bits))
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"export failed: {cause_of(error)}")
