"""Exports the transformers of `real_models.py` from PyTorch. Needs torch, onnx, transformers<4.52.

Usage: python benchmarks/export_transformers.py FOLDER
"""

import sys
from pathlib import Path

import torch
import transformers

TOKENS = {
    "input_ids": torch.ones(1, 32, dtype=torch.int64),
    "attention_mask": (torch.arange(32) < 20).to(torch.int64)[None],
}
# File: its repository, its class, example inputs, and the output that is kept.
MODELS = {
    "sst2": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        TOKENS,
        "logits",
    ),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", TOKENS, "logits"),
    "wav2vec2": (
        "facebook/wav2vec2-base-960h",
        "AutoModelForCTC",
        {"input_values": torch.zeros(1, 16000)},
        "logits",
    ),
    "dinov2": (
        "facebook/dinov2-small",
        "AutoModel",
        {"pixel_values": torch.zeros(1, 3, 112, 112)},
        "pooler_output",
    ),
}


class OneOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, *values: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.inputs, values, strict=True)))[self.output]


def main(folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, (repository, kind, inputs, output) in MODELS.items():
        model = getattr(transformers, kind).from_pretrained(repository, attn_implementation="eager")
        model.config.use_cache = False
        torch.onnx.export(
            OneOutput(model, list(inputs), output).eval(),
            tuple(inputs.values()),
            Path(folder, f"{name}.onnx"),
            input_names=list(inputs),
            output_names=[output],
            opset_version=17,
            dynamo=False,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
