"""ONNX Runtime GenAI's model builder."""

from __future__ import annotations

import runpy
import sys
from typing import Any

from edgegauge.worker.llm.converters import RESULT, SOURCE, WEIGHT_TYPES
from edgegauge.worker.llm.converters.text_part import text_checkpoint
from edgegauge.worker.pytorch.loading import allow_torchvision


def convert(bits: str) -> None:
    allow_torchvision()
    from onnxruntime_genai.models import builder
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(SOURCE, trust_remote_code=False)
    # As every other runtime here, it then computes only the last token's logits in a prefill.
    extras = ["prune_lm_head=true", "hf_token=false", "hf_remote=false"]
    # Other families it knows only with their towers.
    source = text_checkpoint() if config.model_type == "gemma3" else SOURCE
    if config.get_text_config() is not config:
        # Or the graph would take the embeddings that a vision model makes, and no tokens.
        extras.append("exclude_embeds=false")
    if int(bits) <= 8 and getattr(config, "tie_word_embeddings", False):
        extras.append("shared_embeddings=true")
    _give_gemma3_its_bases(builder.Gemma3Model)
    _skip_rope_where_smollm3_does(builder.SmolLM3Model)
    _name_rope_as_phi_expects(builder.Phi3MiniLongRoPEModel)
    sys.argv = ["builder", "-i", source, "-o", RESULT, "-p", WEIGHT_TYPES[int(bits)], "-e", "cpu"]
    sys.argv += ["-c", "cache", "--extra_options", *extras]
    runpy.run_module(builder.__name__, run_name="__main__", alter_sys=True)


def _name_rope_as_phi_expects(model: Any) -> None:
    """The builder reads `type`, which a checkpoint saved by transformers 5 need not have."""
    prepare = model.make_rope_init

    def with_type(self: Any, config: Any) -> None:
        config.rope_parameters.setdefault("type", config.rope_parameters["rope_type"])
        prepare(self, config)

    model.make_rope_init = with_type


def _skip_rope_where_smollm3_does(model: Any) -> None:
    """For a layer without rope, the builder only takes it out of the attention's kernel."""
    make_attention = model.make_attention

    def with_rope_or_not(self: Any, layer: int, *arguments: Any, **options: Any) -> None:
        self.attention_attrs["rope"] = bool(self.no_rope_layers[layer])
        make_attention(self, layer, *arguments, **options)

    model.make_attention = with_rope_or_not


def _give_gemma3_its_bases(model: Any) -> None:
    """The builder reads Gemma 3's two rope bases where transformers 4 kept them."""
    build = model.__init__

    def with_flat_bases(self: Any, config: Any, *arguments: Any) -> None:
        if config.model_type == "gemma3_text":
            bases = config.rope_parameters
            config.rope_local_base_freq = bases["sliding_attention"]["rope_theta"]
            config.rope_parameters = dict(bases["full_attention"])
        build(self, config, *arguments)

    make_caches = model.make_rotary_embedding_caches_from_scratch

    def scaled_only_if_global(self: Any, *arguments: Any) -> Any:
        if self.rope_attrs["theta"] == getattr(self, "rope_local_theta", None):
            self.rope_attrs["rescale_factors"] = 1
        return make_caches(self, *arguments)

    model.__init__ = with_flat_bases
    model.make_rotary_embedding_caches_from_scratch = scaled_only_if_global
