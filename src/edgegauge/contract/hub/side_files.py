"""The settings that Hugging Face's libraries keep beside a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edgegauge import limits
from edgegauge.files.guard import note_read
from edgegauge.formats.contract import Basis

CONFIG = "config.json"
PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"
TOKENIZER, TOKENIZER_CONFIG, VOCABULARY = "tokenizer.json", "tokenizer_config.json", "vocab.json"
# The largest tokenizers take about 35 MB.
MAX_BYTES = 128 * limits.MIB

T = TypeVar("T")
# Returns the file of that name, or None if there is none.
Find = Callable[[str], Path | None]


class UnusableError(Exception):
    """A file is damaged, or belongs to another model. The text names it and says why."""


class SideFiles:
    def __init__(self, find: Find, *, is_own_export: bool = False) -> None:
        self._find = find
        self._paths: dict[str, Path | None] = {}
        # The real libraries wrote these files for this very model.
        self.is_own_export = is_own_export

    def path(self, name: str) -> Path | None:
        if name not in self._paths:
            self._paths[name] = self._find(name)
            note_read(self._paths[name])
        return self._paths[name]

    @property
    def found(self) -> list[Path]:
        """The files that were asked for, and exist."""
        return [path for path in self._paths.values() if path]

    def read(self, name: str, kind: type[T]) -> T | None:
        """Return None for an absent file. Raises UnusableError."""
        if not (path := self.path(name)):
            return None
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UnusableError(f"{name} is larger than {limits.describe_bytes(MAX_BYTES)}")
            return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=kind)
        except OSError as error:
            raise UnusableError(f"{name} cannot be read ({error.strerror})") from None
        except (ValueError, RecursionError) as error:
            raise UnusableError(f"{name} is damaged ({error})") from None

    def processor(self, key: str, kind: type[T]) -> tuple[T, Basis] | None:
        """Read a processor's settings. transformers 5 may keep them under `key` of another file."""
        name, settings = PROCESSOR, (self.read(PROCESSOR, dict[str, Any]) or {}).get(key)
        if settings is None:
            name, settings = PREPROCESSOR, self.read(PREPROCESSOR, dict[str, Any])
        try:
            return None if settings is None else (msgspec.convert(settings, kind), stated_in(name))
        except msgspec.ValidationError as error:
            raise UnusableError(f"{name} has a setting that is not understood ({error})") from None


def stated_in(name: str) -> Basis:
    return Basis("metadata", name)
