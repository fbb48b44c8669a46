"""With no preprocessing flags, real models of the Hub give what transformers gives."""

import csv
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from feeding import read, written
from models import write_onnx
from rapidfuzz.distance import Levenshtein
from support import FIXTURES, ROOT, need_tool

import edgegauge
from edgegauge.envs.tools import PYTORCH
from edgegauge.sources import hub

SENTENCES = [
    'A "masterpiece", they said; I left early.',
    "Warm, funny\nand wise.",
    "Naïve, but très charming 🙂",
    "It is not bad at all.",
    "dull",
    "I would rather watch paint dry, and I say that as someone who has tried both, twice.",
]


def from_transformers(what, repository, items):
    # The files that edgegauge has just downloaded.
    folder = hub.fetch(repository, None, "config.json").parent if repository else ""
    script = [PYTORCH.python, FIXTURES / "transformers_answers.py", what, folder, *items]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT / "src")}
    return json.loads(subprocess.check_output(script, env=environment))


def test_distilbert_on_a_csv_of_sentences(tmp_path):
    need_tool("pytorch")
    repository = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    # Under both labels each sentence is a mistake once, and the record has its margin.
    rows = [(text, label) for text in SENTENCES for label in ("negative", "positive")]
    with (data := tmp_path / "x.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([("sentence", "label"), *rows])
    (row,) = edgegauge.evaluate(f"hf://{repository}", data=data, time=0.1).rows
    logits = np.array(from_transformers("logits", repository, SENTENCES))
    mistakes = sorted(row.accuracy.mistakes, key=lambda m: int(m.sample.split()[1].rstrip(":")))
    assert [m.predicted for m in mistakes] == [
        ("NEGATIVE", "POSITIVE")[n] for n in logits.argmax(1)
    ]
    np.testing.assert_allclose([m.margin for m in mistakes], np.ptp(logits, axis=1), atol=1e-4)


def test_wav2vec2_on_a_folder_of_recordings(speech, tmp_path):
    need_tool("pytorch")
    repository = "facebook/wav2vec2-base-960h"
    # With a word too many in each label, the record lists every decoded text.
    labels = [f"{words} please" for words in speech.values()]
    for path, label in zip(speech, labels, strict=True):
        shutil.copy(path, tmp_path)
        written(tmp_path / f"{path.stem}.txt", label)
    (row,) = edgegauge.evaluate(f"hf://{repository}", data=tmp_path, time=0.1).rows
    texts = [text.lower() for text in from_transformers("transcripts", repository, speech)]
    assert [m.text for m in sorted(row.accuracy.misreadings, key=lambda m: m.sample)] == texts
    edits = sum(map(Levenshtein.distance, map(str.split, labels), map(str.split, texts)))
    assert row.accuracy.wer == pytest.approx(edits / len(" ".join(labels).split()))


def test_features(speech, tmp_path):
    need_tool("pytorch")
    path, kaldi = max(speech), '[inputs.x]\nkind = "audio"\nfeatures = "kaldi"\n'
    theirs = from_transformers("features", None, [path])
    for name, shape, contract in (
        ("whisper 80", "1,80,3000", ""),
        ("whisper 128", "batch,128,3000", ""),
        ("kaldi", "1,frames,80", kaldi),
        ("kaldi normalised", "1,frames,80", f"{kaldi}normalize = true\n"),
    ):
        graph = f"(float[{shape}] x) => (float[{shape}] y) {{ y = Identity(x) }}"
        model, file = write_onnx(tmp_path / "m.onnx", graph), written(tmp_path / "c.toml", contract)
        (sample,) = read(model, inputs=path, contract=file).user_samples
        np.testing.assert_allclose(sample["x"], theirs[name], atol=1e-4, err_msg=name)
