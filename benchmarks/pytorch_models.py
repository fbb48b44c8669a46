"""Takes PyTorch models from the Hub into six runtimes, and prints the outcomes as Markdown.

Usage: python benchmarks/pytorch_models.py [PATTERN]

Needs `edgegauge install pytorch executorch pnnx`. Every row is checked against PyTorch's outputs.
"""

import re
import sys

import edgegauge

MODELS = {
    "ResNet-50": "hf://microsoft/resnet-50",
    "ViT-B/16": "hf://google/vit-base-patch16-224",
    "MiniLM": "hf://sentence-transformers/all-MiniLM-L6-v2",
    "DistilBERT": "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "Whisper-tiny's encoder": "hf://openai/whisper-tiny",
}
RUNTIMES = ("executorch", "litert", "onnxruntime", "openvino", "ncnn", "mnn")


def main(pattern: str = "") -> None:
    print(f"| Model | {' | '.join(RUNTIMES)} |\n|---|{'---|' * len(RUNTIMES)}")
    for name, source in MODELS.items():
        if re.search(pattern, name):
            rows = edgegauge.run(source, RUNTIMES, runs=1, warmup=0, one_at_a_time=True).rows
            print(f"| {name} | {' | '.join(row.outcome for row in rows)} |", flush=True)
            for row in rows:
                cause = row.reason or row.check.reason or f"error {row.check.error:.0e}"
                route = " > ".join(row.route)
                print(f"{name} on {row.runtime} by {route}: {cause}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
