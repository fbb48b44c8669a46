"""Turns sentences into a model's inputs: tokens, or the strings themselves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgegauge import limits
from edgegauge.data.encoding import Encoded, Encoder
from edgegauge.data.tables import read_text
from edgegauge.data.text.sentences import Text
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import FixedInputs, Shape
from edgegauge.record.export import StringSteps, TokenSteps

PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>", "<PAD>")
# No token is longer, so the rest of a long document need not be tokenised to be cut off.
MAX_CHARACTERS_A_TOKEN = 64
TEXTS_AT_ONCE = 256


class TokenEncoder(Encoder[Text]):
    def __init__(self, declared: Sequence[Tensor], fixed: FixedInputs, contract: Contract) -> None:
        """The contract names one input of ids, and its tokenizer."""
        fields = {name: each.field for name, each in contract.of_kind("text").items()}
        self._fields = {t.name: (fields[t.name], t) for t in declared if fields.get(t.name)}
        self.names, self._base = [*self._fields], fixed.shapes
        (ids,) = (tensor for field, tensor in self._fields.values() if field == "ids")
        meaning = contract.input(ids.name)
        assert meaning.tokenizer
        self._ids, self._tokenizer = ids, _load(Path(meaning.tokenizer))
        basis = meaning.basis.get("tokenizer")
        is_own = basis and basis.source == "metadata"
        self._called = "the model's tokenizer" if is_own else Path(meaning.tokenizer).name
        self._require_fitting_vocabulary(meaning.tokenizer)
        is_guessed = any(each.name == ids.name for each in fixed.guessed)
        self._is_open = is_guessed and isinstance((ids.shape or (0,))[-1], str)
        known = [n for n in (meaning.max_tokens, ids.role and ids.role.max_length) if n]
        own_limit = (self._tokenizer.truncation or {}).get("max_length")
        self._most = min([*(known or filter(None, [own_limit])), limits.TEXT_TOKENS])
        padding = self._tokenizer.padding or {}
        usual = (self._tokenizer.token_to_id(token) for token in PAD_TOKENS)
        self._pad = next((n for n in (padding.get("pad_id"), *usual) if n is not None), None)
        self._is_masked = self._pad is not None and "mask" in fields.values()
        self._tokenizer.no_padding()
        self._cut: set[Text] = set()
        self._is_padded, self._length = False, 0

    def shapes_for(self, items: Sequence[Text]) -> dict[str, Shape]:
        if not self._is_open:
            return {}
        longest = 1
        for start in range(0, len(items), TEXTS_AT_ONCE):
            found = self._tokenize(items[start : start + TEXTS_AT_ONCE], self._most)
            longest = max(longest, *map(len, found))
            if longest == self._most:
                break
        return {name: (*self._base[name][:-1], longest) for name in self.names}

    def encode(self, item: Text, shapes: Mapping[str, Shape]) -> Encoded:
        length = self._length = shapes[self._ids.name][-1]
        if not all(map(str.strip, item)):
            raise InputError("has no text.")
        # The longest that fits the model may be shorter than the shape that the user gave.
        (tokens,) = self._tokenize([item], min(length, self._most) if self._is_open else length)
        if not 0 < len(tokens) <= length:
            raise InputError(f"gives {len(tokens)} tokens, and the model takes 1 to {length}.")
        if tokens.overflowing or max(map(len, item)) > MAX_CHARACTERS_A_TOKEN * length:
            self._cut.add(item)
        self._is_padded |= len(tokens) < length
        rows = {
            "ids": tokens.ids + [self._pad or 0] * (length - len(tokens)),
            "mask": [1] * len(tokens) + [0] * (length - len(tokens)),
            "type_ids": tokens.type_ids + [0] * (length - len(tokens)),
            "positions": list(range(length)),
        }
        sample = {}
        for name, (field, tensor) in self._fields.items():
            row, size = rows[field or ""], _table_size(tensor)
            if size and max(row) >= size:
                raise InputError(
                    f'gives {max(row)} for input "{name}", whose table has {size} rows. Name the '
                    "model's own tokenizer with --tokenizer."
                )
            if shapes[name][-1:] != (length,):
                raise InputError(
                    f'cannot fill "{name}" and "{self._ids.name}", since their lengths differ. '
                    "Give both one --shape."
                )
            sample[name] = np.broadcast_to(row, shapes[name]).astype(tensor.dtype, order="C")
        if not self._keeps_lengths or len(tokens) == length:
            return Encoded(sample)
        return Encoded(sample, {name: (*shapes[name][:-1], len(tokens)) for name in sample})

    def describe(self, *, own_lengths: bool = False) -> str:
        steps = [f"tokens from {self._called}"]
        if own_lengths and self._keeps_lengths:
            steps.append("each text at its own length, and timed at the longest")
        elif self._is_padded:
            target = f"the longest, {self._length}" if self._is_open else self._length
            token = "" if self._is_masked else f" with token {self._pad or 0}"
            steps.append(f"padded{token} to {target}")
        steps += [f"{len(self._cut)} truncated to {self._length} tokens"] if self._cut else []
        return ", ".join(steps)

    def steps(self) -> TokenSteps:
        return TokenSteps(
            fields={name: str(field) for name, (field, _) in self._fields.items()},
            pad_token=self._pad or 0,
            max_tokens=self._most,
            any_length=self._is_open,
        )

    @property
    def _keeps_lengths(self) -> bool:
        """Padding changes no answer where a mask and the model's own token mark it."""
        return self._is_open and not self._is_masked

    def _tokenize(self, items: Sequence[Text], length: int) -> list[Any]:
        self._tokenizer.enable_truncation(length)
        clipped = ([part[: MAX_CHARACTERS_A_TOKEN * length] for part in item] for item in items)
        try:
            # One by one, since a batch starts threads that would compete with the workers.
            return [self._tokenizer.encode(*parts) for parts in clipped]
        # The library raises plain exceptions.
        except Exception as error:
            raise InputError(f"cannot be tokenised ({error}). Check --tokenizer.") from None

    def _require_fitting_vocabulary(self, path: str) -> None:
        # Added tokens may lie past the table, as long as no text uses them.
        count = 1 + max(self._tokenizer.get_vocab(with_added_tokens=False).values(), default=0)
        if (size := _table_size(self._ids)) and count > size:
            raise InputError(
                f'{path} has {count} tokens, and the table of input "{self._ids.name}" has {size} '
                "rows, so it is another model's. Name the right one with --tokenizer."
            )


class StringEncoder(Encoder[Text]):
    """For a model that tokenises by itself. A pair goes to two inputs, in their order."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    def shapes_for(self, items: Sequence[Text]) -> dict[str, Shape]:
        if items and len(items[0]) != len(self.names):
            raise InputError(
                f"the model takes {len(self.names)} strings a call, and each row gives "
                f"{len(items[0])}. Name as many columns with --text-column."
            )
        return {}

    def encode(self, item: Text, shapes: Mapping[str, Shape]) -> Encoded:
        if not all(map(str.strip, item)):
            raise InputError("has no text.")
        pairs = zip(self.names, item, strict=True)
        return Encoded({n: np.full(shapes[n], np.array(t.encode(), object)) for n, t in pairs})

    def describe(self, *, own_lengths: bool = False) -> str:
        return "strings as they are"

    def steps(self) -> StringSteps:
        return StringSteps(inputs=self.names)


def _table_size(tensor: Tensor) -> int | None:
    """A table of unknown size counts as one row."""
    limit = tensor.role.limit if tensor.role and tensor.role.kind == "index" else None
    return limit if limit and limit > 1 else None


def _load(path: Path) -> Any:
    from tokenizers import Tokenizer

    text = read_text(path, limits.TOKENIZER_BYTES)
    try:
        return Tokenizer.from_str(text)
    # The library raises plain exceptions.
    except Exception as error:
        raise InputError(
            f"{path} is no tokenizer.json ({error}). Save one with transformers' "
            "save_pretrained(), and name it with --tokenizer."
        ) from None
