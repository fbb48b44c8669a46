"""A checkpoint of the Llama or Qwen family as GGUF, with llama.cpp's `gguf` package.

No package index has llama.cpp's own script. The file has no tokenizer, since it is given ids.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from edgegauge.worker.pytorch.weights import load_language_model

ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
BLOCK = 32
OWN_SCRIPT = "convert it with llama.cpp's convert_hf_to_gguf.py, and name that file"


def write_gguf(folder: Path, destination: Path, bits: int) -> None:
    import gguf
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    architecture = ARCHITECTURES.get(config.model_type)
    if not architecture or config.rope_parameters["rope_type"] not in ("default", "llama3"):
        kind = f"{config.model_type}{' with scaled positions' if architecture else ''}"
        raise ValueError(f"{kind} is not supported; {OWN_SCRIPT}")
    writer = gguf.GGUFWriter(destination, architecture, use_temp_file=True)
    _describe(writer, config)
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers
    )
    # The model's tensors, since a file may hold unused ones, or a tied one under either name.
    parameters = dict(load_language_model(folder, dtype="auto").named_parameters())
    is_tied = "lm_head.weight" not in parameters
    for theirs, tensor in parameters.items():
        if not (name := names.get_name(theirs, (".weight", ".bias"))):
            raise ValueError(f"the tensor {theirs} is not supported; {OWN_SCRIPT}")
        values = tensor.detach().float().numpy()
        if architecture == "llama" and (".attn_q." in name or ".attn_k." in name):
            values = _interleave_halves(values, _head_size(config))
        kind = gguf.GGMLQuantizationType[_type_of(name, values.shape, bits, is_tied=is_tied)]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: Any, config: Any) -> None:
    head, base = _head_size(config), config.rope_parameters["rope_theta"]
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(base)
    writer.add_rope_dimension_count(head)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")
    if config.rope_parameters["rope_type"] == "llama3":
        import numpy as np
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        scaled = ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")[0].numpy()
        divisors = base ** (-np.arange(0, head, 2) / head) / scaled
        writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))


def _head_size(config: Any) -> int:
    return int(
        getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    )


def _interleave_halves(values: Any, head: int) -> Any:
    """transformers rotates a head's two halves, and llama.cpp's Llama rotates neighbours."""
    halves = values.reshape(-1, 2, head // 2, *values.shape[1:])
    return halves.swapaxes(1, 2).reshape(values.shape)


def _type_of(name: str, shape: tuple[int, ...], bits: int, *, is_tied: bool) -> str:
    if len(shape) < 2 or bits == 32:
        return "F32"
    if bits == 16 or shape[-1] % BLOCK:
        return "F16"
    # llama-quantize also gives the last product more bits.
    is_head = name == ("token_embd.weight" if is_tied else "output.weight")
    return "Q8_0" if bits == 8 or is_head else "Q4_0"
