"""Runs `quantize` on trained models, and scores each exported file again with `eval`.

Usage: python benchmarks/quantization.py CORPUS FOLDER [PATTERN]

The pictures that score are crops of the corpus's nine model-labelled photographs, and COCO's
calibrate. The encoder gets this manual's sentences. FOLDER keeps the data, reports and exports.
"""

import csv
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

import edgegauge

CROPS, SENTENCES, TOKENS = 24, 256, 64


def labelled_crops(datasets: Path, folder: Path) -> Path:
    source, choose, lines = datasets / "imagenet_smoke", random.Random(0), []
    folder.mkdir(parents=True, exist_ok=True)
    for name, label, *_ in [*csv.reader((source / "labels.csv").read_text().splitlines())][1:]:
        image = Image.open(source / name).convert("RGB")
        for number in range(CROPS):
            width, height = (round(side * choose.uniform(0.6, 1)) for side in image.size)
            left, top = (
                choose.randint(0, image.width - width),
                choose.randint(0, image.height - height),
            )
            crop = image.crop((left, top, left + width, top + height))
            crop.save(folder / f"{name}-{number}.jpg", quality=95)
            lines.append(f"{name}-{number}.jpg,{label}\n")
    (folder / "labels.csv").write_text("".join(lines))
    return folder


def sentences(path: Path) -> Path:
    """Whole words only, which needs no tokenizer."""
    known = Path(hf_hub_download("distilbert/distilbert-base-uncased", "vocab.txt")).read_text()
    vocabulary = {word: index for index, word in enumerate(known.split("\n"))}
    pages = sorted((Path(__file__).parent.parent / "docs").glob("*.md"))
    prose = " ".join(x for page in pages for x in page.read_text().split("\n") if "|" not in x)
    found = [re.findall("[a-z]+", each) for each in prose.lower().split(". ")]
    ids = np.zeros((SENTENCES, 1, TOKENS), np.int64)
    for row, words in zip(ids, (each for each in found if len(each) > 12), strict=False):
        inner = [vocabulary[word] for word in words if word in vocabulary][: TOKENS - 2]
        row[0, : len(inner) + 2] = [vocabulary["[CLS]"], *inner, vocabulary["[SEP]"]]
    np.savez(path, input_ids=ids, attention_mask=np.sign(ids), token_type_ids=0 * ids)
    return path


def main(corpus: str, folder: str, pattern: str = "") -> None:
    datasets, home = Path(corpus, "datasets"), Path(folder)
    pictures = {
        "data": labelled_crops(datasets, home / "crops"),
        "calibration": datasets / "coco_val2017" / "images",
    }
    jobs = {
        "ResNet-18": ("hf://timm/resnet18.a1_in1k", pictures),
        "ResNet-50": (
            "hf://microsoft/resnet-50",
            pictures | {"runtimes": ["onnxruntime", "openvino"], "recipes": "static-int8"},
        ),
        "MiniLM": (
            "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
            {"calibration": sentences(home / "text.npz"), "dims": {"sequence_length": TOKENS}},
        ),
        "MobileNetV1": (
            Path(corpus, "models/tflite/mobilenet_v1_0.25_224_1_metadata_1.tflite"),
            pictures | {"label_offset": 1},
        ),
        "MNIST": (
            Path(corpus, "models/tflite/conv_fc_mnist.tflite"),
            {"data": datasets / "mnist"},
        ),
    }
    for name, (model, flags) in jobs.items():
        if re.search(pattern, name):
            record = edgegauge.quantize(model, export=home / name, **flags)
            print(edgegauge.render(record), flush=True)
            if command := record.advice.eval_command:
                scored = subprocess.check_output([sys.executable, "-m", *command, "-q", "--json=-"])
                print("eval gives", json.loads(scored)["rows"][0]["accuracy"]["top1"], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
