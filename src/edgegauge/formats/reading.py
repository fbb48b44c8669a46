"""Reads any model's facts. `python -m` runs it in a child, which is how the controller does."""

import mmap
import sys
from pathlib import Path
from typing import Any

import msgspec

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError, Facts
from edgegauge.formats.format import Format
from edgegauge.formats.registry import FORMATS, format_named


def read_facts(data: Any, model_format: Format, signature: str | None = None) -> Facts:
    """Raises InputError, with a text that follows the file's name, for anything unreadable."""
    read_signature = model_format.read_signature
    if signature is not None and not read_signature:
        able = " and ".join(each.suffix for each in FORMATS.all.values() if each.read_signature)
        raise InputError(f"only {able} models have signatures. Leave out --signature.")
    try:
        if read_signature and signature is not None:
            facts = read_signature(data, signature)
        else:
            facts = model_format.read(data)
        facts.format = model_format.name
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
        f"it starts like {model_format.title} model, but is truncated or damaged: {cause}. "
        "Download or export it again."
    )


def main(path: str, model_format: str, destination: str, signature: str | None = None) -> None:
    """Writes the facts as JSON, or a JSON string that says why there are none."""
    with Path(path).open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    result: Facts | str
    try:
        result = read_facts(data, format_named(model_format), signature)
    except InputError as error:
        result = str(error)
    Path(destination).write_bytes(msgspec.json.encode(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
