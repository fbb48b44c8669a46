"""MNN's llmexport."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import os
import sys
import types
from typing import Any

from edgegauge.worker.llm.converters import RESULT, SOURCE, RefusedError, describe_failure
from edgegauge.worker.llm.converters.text_part import text_checkpoint
from edgegauge.worker.pytorch.loading import allow_torchvision

TOWERS = ("visual", "audio", "talker", "token2wav")


def convert(bits: str) -> None:
    allow_torchvision()
    import _tools
    from transformers import AutoConfig

    # The real MNN.tools installs a package and uploads usage data.
    tools = sys.modules["MNN.tools"] = types.ModuleType("MNN.tools")
    vars(tools)["mnnconvert"] = types.SimpleNamespace(main=lambda: _tools.mnnconvert(sys.argv))
    # Its modules import each other as if their folder were on the path.
    package = importlib.util.find_spec("llmexport")
    assert package and package.origin
    sys.path.insert(0, os.path.dirname(package.origin))
    exporter = importlib.import_module("llmexport")
    mapper = importlib.import_module("utils.model_mapper").ModelMapper
    _load_text_part(exporter.LlmModel, mapper)
    config, known = AutoConfig.from_pretrained(SOURCE, trust_remote_code=False), mapper().mapper
    family = config.get_text_config().model_type
    # Some families it knows only with their towers.
    source = SOURCE if family not in known and config.model_type in known else text_checkpoint()
    sys.argv = ["llmexport", "--path", source, "--export", "mnn", "--dst_path", RESULT]
    sys.argv += ["--quant_bit", bits, "--mnnconvert", "absent"]
    try:
        exporter.main()
    except (Exception, SystemExit) as error:
        if family in known or config.model_type in known:
            raise
        raise RefusedError(
            f'it does not support the family "{family}", and fails when it takes that for Llama: '
            f"{describe_failure(error)}"
        ) from None


def _load_text_part(model: Any, mapper: Any) -> None:
    """Have it leave out the towers, and take the positions from the model that it loads."""
    load, take_parts, originals = model.from_pretrained, mapper.do_map, []

    def without_towers(ours: Any, theirs: Any, names: dict[str, str]) -> None:
        if isinstance(ours, model):
            originals.append(theirs)
            names = {name: place for name, place in names.items() if name not in TOWERS}
        take_parts(ours, theirs, names)

    def with_true_positions(*arguments: Any, **options: Any) -> Any:
        loaded = load(*arguments, **options)
        # It reads this from a key of Qwen3.5's that transformers 5 drops, and never uses it.
        loaded.config.sliding_window = loaded.config.sliding_window or 0
        _copy_positions(loaded, originals.pop().get_decoder())
        return loaded

    mapper.do_map = staticmethod(without_towers)
    model.from_pretrained = staticmethod(with_true_positions)


def _copy_positions(model: Any, decoder: Any) -> None:
    """It lacks Llama 3's scaling, Gemma 3's second base, and SmolLM3's layers without rope."""
    true = getattr(decoder, "rotary_emb", None)
    if true is None or model.rotary.is_mrope or model.rotary_full is not None:
        return
    if hasattr(true, "sliding_attention_inv_freq"):
        model.rotary.theta = true.sliding_attention_inv_freq.float()
        if hasattr(true, "full_attention_inv_freq"):
            model.rotary_full = copy.copy(model.rotary)
            model.rotary_full.theta = true.full_attention_inv_freq.float()
    elif hasattr(true, "inv_freq") and true.inv_freq.shape == model.rotary.theta.shape:
        model.rotary.theta = true.inv_freq.float()
        model.rotary.attention_scaling = scaling = getattr(true, "attention_scaling", 1.0)
        model.rotary.is_scaled = scaling != 1
    for ours, theirs in zip(model.blocks, decoder.layers, strict=True):
        if not getattr(getattr(theirs, "self_attn", None), "use_rope", True):
            ours.self_attn.rotary = None
