"""Which of a model's tensors an exported program runs, and so which part of the model it is."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from typing import Any

# Outputs that only expose what was computed on the way, or pool it.
BY_PRODUCT = re.compile(
    r"hidden_state|pooler_output|extract_features|past_key_values|attentions"
    r"|^intermediate_|^enc_|reference_points|^auxiliary_"
)


def tensors_run_by(program: Any, module: Any) -> list[Any]:
    """Return the parameters and buffers of `module` that the program's outputs depend on."""
    graph = copy.deepcopy(program.graph)
    graph.eliminate_dead_code()
    # The copy may rename them, but keeps their order.
    placeholders = [node for node in graph.nodes if node.op == "placeholder"]
    specs = zip(program.graph_signature.input_specs, placeholders, strict=True)
    tensors = module.state_dict(keep_vars=True)
    return [tensors[spec.target] for spec, node in specs if node.users and spec.target in tensors]


def name_part(
    whole: Any, used: Sequence[Any], kept: Sequence[str], lost: Sequence[str]
) -> str | None:
    """Name what runs of a transformers model, given the outputs that are `kept` and `lost`.

    None means the whole model.
    """
    known = {id(tensor) for tensor in used}
    towers = _towers(whole)
    running = [n for n, tower in towers.items() if known & {*map(id, tower.parameters())}]
    if running and len(running) < len(towers):
        return " and ".join(running).replace("_", " ")
    if any(not BY_PRODUCT.search(name) for name in lost):
        return f"output {' and '.join(kept)}"
    return None


def _towers(model: Any) -> dict[str, Any]:
    """Return the innermost models that it is made of, e.g. vision_tower and language_model."""
    from transformers import PreTrainedModel

    found: dict[str, Any] = {}
    for name, child in model.named_children():
        inner = _towers(child)
        if isinstance(child, PreTrainedModel) and len(inner) < 2:
            inner = {name: child}
        found |= {f"{name}.{key}" if key in found else key: each for key, each in inner.items()}
    return found
