"""The symbol for each class of a CTC model, and the text that a decoding spells."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from edgegauge.data.labelled.name_files import MAX_BYTES
from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

ADVICE = "Pass its characters with --labels: one on each line, or a vocab.json."
# As k2 and sherpa write tokens.txt.
NUMBERED = re.compile(r"(.*) ([0-9]+)")
# The marks of a sentence's ends spell nothing.
SILENT = ("<s>", "</s>", "<sos/eos>")
WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"


class Vocabulary:
    def __init__(self, listed: Sequence[str], source: str, classes: int, blank: int) -> None:
        """Raises InputError unless each class but the blank has its symbol in the list."""
        symbols = list(listed)
        if not symbols:
            raise InputError(f"it gives CTC's scores, and has no list of characters. {ADVICE}")
        # PaddleOCR's lists lack the blank, which comes first, and the space, which comes last.
        if len(symbols) == classes - 2 and blank == 0 and " " not in symbols:
            symbols.append(" ")
        if len(symbols) == classes - 1:
            symbols.insert(blank, "")
        if len(symbols) != classes:
            raise InputError(
                f"{source} has {len(listed)} characters, and the output has {classes} classes, "
                f"the blank included. {ADVICE}"
            )
        symbols = ["" if each in SILENT else each.replace(WORD_START, " ") for each in symbols]
        # wav2vec2 parts words with a bar. A recogniser of print has other signs beside its bar.
        if not any(" " in each for each in symbols) and "," not in symbols:
            symbols = [" " if each == "|" else each for each in symbols]
        self.symbols = symbols
        spelled = (each for n, each in enumerate(symbols) if n != blank)
        self.characters = {
            c for each in spelled if not re.fullmatch(r"[<\[].+[>\]]", each) for c in each
        }

    @classmethod
    def of(cls, labels: Sequence[str], path: Path | None, classes: int, blank: int) -> "Vocabulary":
        """From the file, or without one from the model's own `labels`."""
        return cls(_read(path) if path else labels, str(path or "the model"), classes, blank)

    def spell(self, ids: Sequence[int]) -> str:
        return " ".join("".join(self.symbols[each] for each in ids).split())

    @property
    def is_caseless(self) -> bool:
        return not (
            any(map(str.islower, self.characters)) and any(map(str.isupper, self.characters))
        )


def _read(path: Path) -> list[str]:
    """Unlike class names, a line may be a space, a comma or a hash sign."""
    text = read_text(path, MAX_BYTES)
    if path.suffix.lower() == ".json":
        try:
            found: list[str] | dict[str, int] = msgspec.json.decode(
                text, type=list[str] | dict[str, int]
            )
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is no list of characters ({error}). {ADVICE}") from None
    else:
        found = text.rstrip("\n").split("\n")
        if all(matches := [NUMBERED.fullmatch(line) for line in found]):
            found = {match[1] or " ": int(match[2]) for match in matches if match}
    if isinstance(found, list):
        return found
    if sorted(found.values()) != [*range(len(found))]:
        raise InputError(f"{path} does not number its characters from 0 without a gap. {ADVICE}")
    return sorted(found, key=found.__getitem__)
