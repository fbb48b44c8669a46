"""Checkpoints that are saved again, for converters that cannot take them as they are."""

from __future__ import annotations

import gc
from pathlib import Path

from edgegauge.worker.llm.converters import SOURCE
from edgegauge.worker.pytorch.weights import load_language_model, stored_shapes

FOLDER, TIDY = "text", "tidy"


def text_checkpoint() -> str:
    """Return the folder of a checkpoint without towers, which may be the source itself."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(SOURCE, trust_remote_code=False)
    if config.get_text_config() is config:
        return SOURCE
    _save_text_part(FOLDER)
    gc.collect()
    return FOLDER


def tidy_checkpoint(source: str) -> str:
    """Return the folder of a checkpoint that has its model's tensors and no others."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(source))
    # Of tied tensors, the parameters have only the name that converters look for.
    needed, stored = {*dict(model.named_parameters())}, {*stored_shapes(Path(source))}
    if needed <= stored <= {*model.state_dict()}:
        return source
    load_language_model(Path(source), dtype="auto").save_pretrained(TIDY)
    _link_other_files(TIDY)
    gc.collect()
    return TIDY


def _save_text_part(folder: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    whole = load_language_model(Path(SOURCE), dtype="auto")
    config = whole.config.get_text_config()
    config.tie_word_embeddings = whole.lm_head.weight is whole.get_input_embeddings().weight
    with torch.device("meta"):
        text = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    text.model, text.lm_head = whole.get_decoder(), whole.lm_head
    text.generation_config = whole.generation_config
    text.save_pretrained(folder)
    _link_other_files(folder)


def _link_other_files(folder: str) -> None:
    for path in Path(SOURCE).iterdir():
        if ".safetensors" not in path.name and not Path(folder, path.name).exists():
            Path(folder, path.name).symlink_to(path.resolve())
