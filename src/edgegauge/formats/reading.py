"""Reads any model's facts. `python -m` runs it in a child, which is how the controller does."""

import mmap
import sys
from pathlib import Path
from typing import Any, cast

import msgspec

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError, Facts, Format

TITLES = {
    "tflite": "a TFLite",
    "onnx": "an ONNX",
    "mnn": "an MNN",
    "ncnn": "an ncnn",
    "circle": "a Circle",
    "pdmodel": "a Paddle",
    "nb": "a Paddle-Lite",
    "mace": "a MACE",
}


def read_facts(data: Any, model_format: Format, signature: str | None = None) -> Facts:
    """Raises InputError, with a text that follows the file's name, for anything unreadable."""
    if signature is not None and model_format != "tflite":
        raise InputError("only .tflite models have signatures. Leave out --signature.")
    try:
        facts = _read(data, model_format, signature)
        # A round trip proves that damaged fields left nothing of the wrong type behind.
        return msgspec.json.decode(msgspec.json.encode(facts), type=Facts)
    except InputError:
        raise
    except DamagedModelError as error:
        cause = str(error)
    # Parsers have no closed list of ways to fail on offsets that point anywhere.
    except Exception:
        cause = "its contents end early or point outside the file"
    raise InputError(
        f"it starts like {TITLES[model_format]} model, but is truncated or damaged: {cause}. "
        "Download or export it again."
    )


def _read(data: Any, model_format: Format, signature: str | None) -> Facts:
    # Imported on demand: the onnx package alone takes a second.
    if model_format in ("tflite", "circle"):
        from edgegauge.formats.tflite import reader as tflite

        # Circle's schema is TFLite's with additions.
        return msgspec.structs.replace(tflite.read(data, signature), format=model_format)
    if model_format == "onnx":
        from edgegauge.formats.onnx import reader as onnx

        return onnx.read(data)
    from edgegauge.formats import mace, mnn, paddle
    from edgegauge.formats.ncnn import reader as ncnn

    if model_format == "ncnn":
        return ncnn.read(bytes(data))
    readers = {
        "mnn": mnn.read,
        "pdmodel": paddle.read_program,
        "nb": paddle.read_optimized,
        "mace": mace.read,
    }
    return readers[model_format](data)


def main(path: str, model_format: str, destination: str, signature: str | None = None) -> None:
    """Writes the facts as JSON, or a JSON string that says why there are none."""
    with Path(path).open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    result: Facts | str
    try:
        result = read_facts(data, cast(Format, model_format), signature)
    except InputError as error:
        result = str(error)
    Path(destination).write_bytes(msgspec.json.encode(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
