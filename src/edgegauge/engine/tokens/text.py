"""The text that prompts and checks a language model, and its token ids."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgegauge.engine.options import PathText
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

BUILT_IN = Path(__file__).with_name("passage.txt")
# Scored positions. One more token is needed, for the last of them to predict.
MIN_SCORED, MAX_SCORED = 1000, 1024
# Of a longer text only the start is read.
MAX_CHARACTERS = 2**20


class Text(NamedTuple):
    name: str
    content: str

    def require_enough(self, ids: Array) -> Array:
        if len(ids) <= MIN_SCORED:
            raise InputError(
                f"{self.name} gives {len(ids)} tokens, and the check needs over {MIN_SCORED}. "
                "Name a longer text with --text."
            )
        return ids

    def tokenize(self, tokenizer: Path) -> Array:
        import tokenizers

        try:
            encoder = tokenizers.Tokenizer.from_file(str(tokenizer))
            encoder.no_truncation()
            encoder.no_padding()
            ids = encoder.encode(self.content).ids
        # The library raises a plain Exception.
        except Exception as error:
            raise InputError(f"{tokenizer} cannot be read: {error}. Get it again.") from None
        return self.require_enough(np.array(ids, np.int32))


def read_text(given: PathText | None) -> Text:
    path = BUILT_IN if given is None else Path(given).expanduser()
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS)
    except OSError as error:
        raise InputError(f"--text: {path} cannot be read: {error.strerror}. Name a file.") from None
    except UnicodeDecodeError:
        content = "\0"
    if "\0" in content:
        raise InputError(f"--text: {path} is not UTF-8 text. Save it as that.")
    name = "the built-in text" if given is None else str(path).encode(errors="replace").decode()
    return Text(name, content.strip())
