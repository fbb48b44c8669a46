"""Knows a model's format by its content. Extensions lie: .lite and .bin are common."""

import codecs
import re
import struct
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.facts import Format

SUFFIXES: dict[Format, str] = {
    "tflite": ".tflite",
    "onnx": ".onnx",
    "mnn": ".mnn",
    "ncnn": ".param",
    "circle": ".circle",
    "pdmodel": ".pdmodel",
    "nb": ".nb",
    "mace": ".pb",
}
NCNN_MAGIC = "7767517"
HEAD_BYTES = 4096
TAKES = "edgegauge takes .tflite, .onnx, .mnn, ncnn .param, .circle, .pdmodel, .nb and MACE .pb."
EXPORT = "Export the model to .onnx or .tflite."
UNPACK = "Unpack it, and name the model inside."

# A format number, then the converter's release or commit.
PADDLE_LITE = re.compile(rb"[\x01\x02]\x00(v?\d+\.\d|[0-9a-f]{7})")
# In protobuf: a first block, whose index is 0 and whose parent is -1.
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
PADDLE = re.compile(rb"\x0a" + LENGTH + rb"\x08\x00\x10\xff{9}\x01")
# A first operator that opens with a name, alone or inside the first of several nets.
MACE = re.compile(
    rb"(\x08\x01)?(\x12[\x01-\x7f][ -~]*?)?(\x1a%b)?\x0a%b\x0a%b[ -~]" % (LENGTH, LENGTH, LENGTH)
)
TENSORFLOW = re.compile(rb"\x12(\x0bPlaceholder|\x05Const)[\x1a\x22\x2a]")

# Offset, signature, and what to tell the user.
NOT_MODELS = (
    (0, b"version https://git-lfs", "a Git LFS pointer, not the model. Run `git lfs pull`."),
    (0, b"PK\x03\x04", f"a zip archive. {UNPACK} A PyTorch or Keras file needs exporting first."),
    (0, b"\x1f\x8b\x08", f"a gzip archive. {UNPACK}"),
    (257, b"ustar", f"a tar archive. {UNPACK}"),
    (0, b"\x89HDF", f"a Keras HDF5 file. {EXPORT}"),
    (0, b"GGUF", f"a GGUF file, which none of the runtimes here reads. {EXPORT}"),
    (8, b'{"', f"a safetensors file, which holds weights but no graph. {EXPORT}"),
    (4, b"ET1", f"an ExecuTorch program, which none of the runtimes here reads. {EXPORT}"),
    (4, b"ORTM", "in ONNX Runtime's .ort format. Pass the .onnx file that it was made from."),
    (0, struct.pack("<i", int(NCNN_MAGIC)), "ncnn's binary graph. Pass the text .param instead."),
)


def detect(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise InputError(f"{path} is empty. Download or export it again.")
    if head[4:8] == b"TFL3":
        return "tflite"
    if head[4:8] == b"CIR0":
        return "circle"
    if PADDLE_LITE.match(head):
        return "nb"
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if text.startswith(NCNN_MAGIC.encode()):
        return "ncnn"
    for offset, signature, verdict in NOT_MODELS:
        if head.startswith(signature, offset):
            raise InputError(f"{path} is {verdict}")
    if text.lower().startswith((b"<!doctype", b"<html", b"<head", b"<!--")):
        raise InputError(
            f"{path} is an HTML page, not a model. Download the file itself, through the "
            'page\'s "raw" or "download" link.'
        )
    if _starts_like_flatbuffer(head):
        return "mnn"
    if _starts_like_onnx(head):
        return "onnx"
    if PADDLE.match(head):
        return "pdmodel"
    if TENSORFLOW.search(head[:200]):
        raise InputError(
            f"{path} is a TensorFlow graph, which none of the runtimes reads. {EXPORT}"
        )
    if MACE.match(head):
        return "mace"
    raise InputError(f"{path} is not a model in a known format (it starts {head[:12]!r}). {TAKES}")


def _starts_like_onnx(head: bytes) -> bool:
    """Field 1 is the IR version, and the byte after it opens another field of ModelProto."""
    return len(head) > 3 and head[0] == 0x08 and 0 < head[1] < 64 and 2 <= head[2] >> 3 <= 8


def _starts_like_flatbuffer(head: bytes) -> bool:
    """MNN files carry no identifier: look for a root table with a plausible field table."""
    try:
        (root,) = struct.unpack_from("<I", head)
        (back,) = struct.unpack_from("<i", head, root)
        if root % 4 or not 4 <= root - back < len(head):
            return False
        table_bytes, _ = struct.unpack_from("<HH", head, root - back)
    except struct.error:
        return False
    return bool(12 <= table_bytes <= 64 and table_bytes % 2 == 0)
