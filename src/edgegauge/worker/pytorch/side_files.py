"""Saves what transformers makes of a folder's settings, with every default filled in.

`contract/hub` reads them as it reads the files beside an ONNX model.
"""

from __future__ import annotations

import json
import traceback
from pathlib import Path
from typing import Any

from edgegauge.worker.pytorch.export import cause_of

# Each of these can hold a tokenizer's vocabulary.
VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
)
PROCESSORS = ("preprocessor_config.json", "processor_config.json")
# A list of sentences, each on a file that could not be used.
PROBLEMS = "problems.json"


def write_side_files(folder: Path, model: Any, destination: Path) -> None:
    """`model` is a transformers model that was loaded from `folder`."""
    config = json.loads(model.config.to_json_string(use_diff=False))
    _write(destination / "config.json", config | {"architectures": [type(model).__name__]})
    takes_audio = model.main_input_name in ("input_values", "input_features")
    problems = []
    for what, sources, write in (
        ("tokenizer", VOCABULARIES, _write_tokenizer),
        ("feature extractor", PROCESSORS if takes_audio else (), _write_feature_extractor),
    ):
        try:
            # Without its files, the library would build an empty one.
            if any((folder / name).exists() for name in sources):
                write(folder, destination)
        # The library has no closed list of errors, and generated inputs need neither of the two.
        except Exception as error:
            traceback.print_exc()
            problems.append(f"transformers cannot load its {what} ({cause_of(error).rstrip('.')})")
    _write(destination / PROBLEMS, problems)


def _write_tokenizer(folder: Path, destination: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    settings = {
        "tokenizer_class": type(tokenizer).__name__,
        "model_max_length": tokenizer.model_max_length,
        "pad_token": tokenizer.pad_token,
    }
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        # The file may fix a length, which the library ignores unless a call asks for it.
        backend.no_truncation()
        backend.no_padding()
        if tokenizer.pad_token is not None:
            padding = {"pad_id": tokenizer.pad_token_id, "pad_token": tokenizer.pad_token}
            backend.enable_padding(direction=tokenizer.padding_side, **padding)
        backend.save(str(destination / "tokenizer.json"))
    elif settings["tokenizer_class"] == "Wav2Vec2CTCTokenizer":
        settings["word_delimiter_token"] = str(tokenizer.word_delimiter_token)
        settings["do_lower_case"] = tokenizer.do_lower_case
        _write(destination / "vocab.json", tokenizer.get_vocab())
    _write(destination / "tokenizer_config.json", settings)


def _write_feature_extractor(folder: Path, destination: Path) -> None:
    from transformers import AutoFeatureExtractor

    extractor = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)
    (destination / PROCESSORS[0]).write_text(extractor.to_json_string(), "utf-8")


def _write(path: Path, content: object) -> None:
    path.write_text(json.dumps(content), "utf-8")
