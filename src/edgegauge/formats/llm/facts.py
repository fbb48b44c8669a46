"""The facts of a language model, and those that its config.json gives."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from edgegauge.errors import InputError

# A small model's embedding can hold most of its weights, and often gets more bits than the rest.
MIN_SHARE = 0.1
TEXT_PART = "language model"


class LanguageFacts(Struct, kw_only=True):
    """None where the files do not say."""

    # gguf, genai, openvino, mnn or checkpoint.
    format: str
    # The model's other files, relative to its folder.
    companions: list[str] = []
    # Of the graph and the weights, without the tokenizer.
    bytes: int = 0
    parameters: int | None = None
    # Of its narrowest weights, without their scales.
    bits: int | None = None
    layers: int | None = None
    vocabulary: int | None = None
    # The most tokens that it takes.
    context: int | None = None
    # Keys and values, over all layers.
    cached_values_per_token: int | None = None
    # Where the file fixes it.
    cache_type: str | None = None
    # None also where the positions are scaled, which converters may fold into it.
    rope_base: float | None = None
    # What runs of a model that also has towers for images or audio.
    part: str | None = None


def usual_bits(tensors: Iterable[tuple[int, int]]) -> int | None:
    """From each tensor's elements and bits: the fewest bits that a fair share of them has."""
    counts: Counter[int] = Counter()
    for elements, bits in tensors:
        counts[bits] += elements
    return min((b for b, n in counts.items() if n >= MIN_SHARE * counts.total()), default=None)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Get it again.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. Get it again.")
    return content


def from_config(config: dict[str, Any], model_format: str) -> LanguageFacts:
    """Of transformers' config.json. The parameters are an estimate, until the weights are read."""
    if has_towers := isinstance(config.get("text_config"), dict):
        config = config["text_config"]

    def size(*names: str) -> int:
        return next((value for name in names if type(value := config.get(name)) is int), 0)

    width, layers = size("hidden_size", "n_embd"), size("num_hidden_layers", "n_layer")
    heads = size("num_attention_heads", "n_head") or 1
    keys = (size("num_key_value_heads") or heads) * (size("head_dim") or width // heads)
    experts = size("num_local_experts", "num_experts", "n_routed_experts") or 1
    inner = 3 * size("moe_intermediate_size", "intermediate_size") or 8 * width
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    is_plain = rope.get("rope_type", rope.get("type", "default")) == "default"
    per_layer = width * (2 * width + 2 * keys + experts * inner)
    return LanguageFacts(
        format=model_format,
        parameters=size("vocab_size") * width + layers * per_layer or None,
        layers=layers or None,
        vocabulary=size("vocab_size") or None,
        context=size("max_position_embeddings", "n_positions") or None,
        cached_values_per_token=2 * layers * keys or None,
        rope_base=rope.get("rope_theta", config.get("rope_theta")) if is_plain else None,
        part=TEXT_PART if has_towers else None,
    )
