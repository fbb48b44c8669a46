"""Knows a model's format by its content. Extensions lie: .lite and .bin are common."""

import codecs
import re
import struct
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.format import Format
from edgegauge.formats.ncnn import MAGIC
from edgegauge.formats.registry import FORMATS, model_suffixes
from edgegauge.formats.tensorflow_files import refuse_tensorflow

HEAD_BYTES = 4096
EXPORT = "Export the model to .onnx or .tflite."
FOLDER = "Name the folder that has it and its config.json, or export the model to .onnx."
UNPACK = "Unpack it, and name the model inside."

TENSORFLOW = re.compile(rb"\x12(\x0bPlaceholder|\x05Const)[\x1a\x22\x2a]")

# Offset, signature, and what to tell the user.
NOT_MODELS = (
    (0, b"version https://git-lfs", "a Git LFS pointer, not the model. Run `git lfs pull`."),
    (0, b"PK\x03\x04", f"a zip archive. {UNPACK}"),
    (0, b"\0\0PK\x03\x04", "a MediaPipe bundle. Give it a name that ends in .task."),
    (0, b"\x1f\x8b\x08", f"a gzip archive. {UNPACK}"),
    (257, b"ustar", f"a tar archive. {UNPACK}"),
    (0, b"GGUF", "a GGUF file, which holds a language model. Measure it with `edgegauge llm`."),
    (8, b'{"', f"a safetensors file, which holds weights but no graph. {FOLDER}"),
    (0, struct.pack("<i", int(MAGIC)), "ncnn's binary graph. Pass the text .param instead."),
)


def detect(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise InputError(f"{path} is empty. Download or export it again.")
    matching = [each for each in FORMATS.all.values() if each.recognises(head)]
    if certain := [each for each in matching if each.has_identifier]:
        return certain[0]
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    refuse_tensorflow(path, head)
    for offset, signature, verdict in NOT_MODELS:
        if head.startswith(signature, offset):
            raise InputError(f"{path} is {verdict}")
    if text.lower().startswith((b"<!doctype", b"<html", b"<head", b"<!--")):
        raise InputError(
            f"{path} is an HTML page, not a model. Download the file itself, through the "
            'page\'s "raw" or "download" link.'
        )
    # Its first node starts with a name, as those of other protobuf graphs do.
    if head.startswith(b"\x0a") and TENSORFLOW.search(head[:200]):
        raise InputError(
            f"{path} is a TensorFlow graph, which none of the runtimes reads. {EXPORT}"
        )
    if matching:
        return matching[0]
    raise InputError(
        f"{path} is not a model in a known format (it starts {head[:12]!r}). edgegauge takes "
        f"{', '.join(model_suffixes())}."
    )
