"""Reads a language model's facts. `python -m` runs it in a child, as for any other model."""

import sys
from pathlib import Path

import msgspec

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError
from edgegauge.formats.llm import folders, gguf
from edgegauge.formats.llm.facts import LanguageFacts
from edgegauge.formats.weight_files import require_content

READERS = {
    "gguf": gguf.read,
    "genai": folders.read_genai,
    "openvino": folders.read_openvino,
    "mnn": folders.read_mnn,
    "checkpoint": folders.read_checkpoint,
}


def read_facts(path: Path, model_format: str) -> LanguageFacts:
    try:
        facts = READERS[model_format](path)
        files = [path, *(folders.inside_folder(path, name) for name in facts.companions)]
        for file in files:
            require_content(file)
        sizes = {file: file.stat().st_size for file in files}
        facts.bytes = sum(size for file, size in sizes.items() if file.stem != "tokenizer")
        return msgspec.json.decode(msgspec.json.encode(facts), type=LanguageFacts)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. {path} needs it."
        ) from None
    except DamagedModelError as error:
        cause = str(error)
    # Parsers have no closed list of ways to fail.
    except Exception:
        cause = "a file ends early, or lacks a setting"
    raise InputError(f"{path} is truncated or damaged: {cause}. Download or export it again.")


def main(path: str, model_format: str) -> None:
    """Prints the facts as JSON, or a JSON string that says why there are none."""
    result: LanguageFacts | str
    try:
        result = read_facts(Path(path), model_format)
    except InputError as error:
        result = str(error).encode(errors="replace").decode()
    sys.stdout.buffer.write(msgspec.json.encode(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
