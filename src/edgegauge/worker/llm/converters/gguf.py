"""llama.cpp's own convert_hf_to_gguf.py."""

from __future__ import annotations

import importlib
import json
import os
import runpy
import sys
from pathlib import Path
from typing import Any

from edgegauge.worker.llm.converters import RESULT, RefusedError
from edgegauge.worker.llm.converters.text_part import text_checkpoint, tidy_checkpoint
from edgegauge.worker.pytorch.loading import allow_torchvision

SCRIPT, MODEL = "convert_hf_to_gguf.py", "model.gguf"
# The usual ways to split a text before merging, in tokenizer.json's words, and llama.cpp's names.
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SPLITS = {
    ("ByteLevel",): "gpt-2",
    (WORDS + r"\p{N}{1,3}" + REST,): "llama-bpe",
    (WORDS + r"\p{N}" + REST,): "qwen2",
}


def convert(kind: str, folder: str) -> None:
    """`kind` is the script's --outtype, and `folder` holds the script."""
    allow_torchvision()
    sys.path[:0] = [folder, os.path.join(folder, "gguf-py")]
    _name_splits_by_pattern(importlib.import_module("conversion.base").TextModel)
    os.mkdir(RESULT)
    source = tidy_checkpoint(text_checkpoint())
    sys.argv = [SCRIPT, source, "--outtype", kind, "--outfile", os.path.join(RESULT, MODEL)]
    (family, *_) = json.loads(Path(source, "config.json").read_bytes())["architectures"]
    if importlib.import_module("conversion").get_model_class(family).supports_mtp_export:
        # Those layers only draft tokens for speculation, and a checkpoint may lack them.
        sys.argv.append("--no-mtp")
    runpy.run_path(os.path.join(folder, SCRIPT), run_name="__main__")


def _name_splits_by_pattern(model: Any) -> None:
    """It knows tokenizers by a hash of their ids, and so refuses any with a changed vocabulary."""
    by_hash = model.get_vocab_base_pre

    def name(self: Any, tokenizer: Any) -> str:
        try:
            return str(by_hash(self, tokenizer))
        except NotImplementedError:
            stated = json.loads(tokenizer.backend_tokenizer.to_str())["pre_tokenizer"] or {}
        steps = (
            step.get("pattern", {}).get("Regex") or step.get("type")
            for step in stated.get("pretokenizers", [stated])
            if step.get("use_regex", True)
        )
        if known := SPLITS.get(tuple(steps)):
            return known
        raise RefusedError("llama.cpp does not know how this tokenizer splits a text into words")

    model.get_vocab_base_pre = name
