"""Tiny checkpoints with random weights and a real tokenizer. Llama's needs no PyTorch."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np

from edgegauge.envs.tools import LLM

WIDTH, HEADS, CACHED_HEADS, LAYERS, VOCABULARY, CONTEXT = 128, 2, 1, 2, 544, 640
CHAT = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"


def write_checkpoint(folder, edit=lambda tensors: tensors, **changes):
    """`edit` changes the tensors, and `changes` the configuration."""
    folder.mkdir()
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_act": "silu",
        "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": CACHED_HEADS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": CONTEXT,
        "vocab_size": VOCABULARY,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100_000,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": 0,
    } | changes
    (folder / "config.json").write_text(json.dumps(config))
    _write_safetensors(folder / "model.safetensors", edit(dict(_weights(config["model_type"]))))
    _write_tokenizer(folder)
    return folder


def write_families(folder, *names):
    """Write each of these families, or all, into a folder of its own in `folder`."""
    _write_tokenizer(folder)
    script = Path(__file__).with_name("fixtures") / "llm_families.py"
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([LLM.python, script, folder, folder, *names], env=offline, check=True)


def write_gguf(path, elements):
    """Its weights are a hole in the file."""

    def text(value):
        return struct.pack("<Q", len(value)) + value

    head = b"GGUF" + struct.pack("<IQQ", 3, 1, 1)
    head += text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama")
    head += text(b"output.weight") + struct.pack("<IQIQ", 1, elements, 0, 0)
    with path.open("wb") as file:
        file.write(head)
        file.truncate(len(head) + 32 + 4 * elements)
    return path


def _write_tokenizer(folder):
    (folder / "tokenizer.json").write_text(json.dumps(_byte_tokenizer()))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"chat_template": CHAT}))


def _byte_tokenizer():
    """A token for each byte, under the names that GPT-2 gave them."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 324)]
    names = ["<end>", *map(chr, shown), "th", "the"]
    names += [f"unused{number}" for number in range(len(names), VOCABULARY)]
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {name: number for number, name in enumerate(names)}
    return {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": "<end>", "special": True, **flags}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["t h", "th e"]},
    }


def _weights(model_type):
    random, head = np.random.default_rng(0), WIDTH // HEADS

    def matrix(rows, columns, gain=1.0):
        return random.normal(0, gain / columns**0.5, (rows, columns))

    yield "model.embed_tokens.weight", matrix(VOCABULARY, WIDTH, 2)
    yield "model.norm.weight", np.ones(WIDTH)
    for layer in (f"model.layers.{n}" for n in range(LAYERS)):
        # Attention has to be sharp, or positions would change nothing.
        for name, heads, gain in (
            ("q", HEADS, 1.5),
            ("k", CACHED_HEADS, 1.5),
            ("v", CACHED_HEADS, 1),
        ):
            yield f"{layer}.self_attn.{name}_proj.weight", matrix(heads * head, WIDTH, gain)
            if model_type == "qwen2":
                yield f"{layer}.self_attn.{name}_proj.bias", random.normal(0, 0.5, heads * head)
            if model_type == "qwen3" and name != "v":
                yield f"{layer}.self_attn.{name}_norm.weight", random.uniform(1, 2, head)
        yield f"{layer}.self_attn.o_proj.weight", matrix(WIDTH, WIDTH)
        yield f"{layer}.mlp.gate_proj.weight", matrix(2 * WIDTH, WIDTH)
        yield f"{layer}.mlp.up_proj.weight", matrix(2 * WIDTH, WIDTH)
        yield f"{layer}.mlp.down_proj.weight", matrix(WIDTH, 2 * WIDTH)
        yield f"{layer}.input_layernorm.weight", np.ones(WIDTH)
        yield f"{layer}.post_attention_layernorm.weight", np.ones(WIDTH)


def _write_safetensors(path, tensors):
    header, body = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors.items():
        start, body = len(body), body + values.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [start, len(body)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)
