"""Which inputs take text, and what of a tokenizer's result each one gets."""

import re
from collections.abc import Sequence
from typing import Any

from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import Facts, Tensor

# As transformers, TensorFlow Hub and the TFLite Task Library name them.
NAMES: dict[Any, tuple[str, ...]] = {
    "ids": ("inputids", "inputwordids", "tokenids", "inputtokens"),
    "mask": ("attentionmask", "inputmask", "mask", "attnmask"),
    "type_ids": ("tokentypeids", "segmentids", "inputtypeids", "typeids"),
    "positions": ("positionids",),
}
# A table of phonemes or of classes is smaller.
MIN_VOCABULARY = 1000


def find_text(inputs: Sequence[Tensor], facts: Facts, known: Contract) -> dict[str, InputMeaning]:
    found = {t.name: _field("string", "its type") for t in inputs if t.dtype == "string"}
    rows = token_rows([t for t in inputs if known.input(t.name).kind in (None, "text")])
    ids = (
        [t for t in rows if known.input(t.name).field == "ids"]
        or [t for t in rows if _by_name(t) == "ids"]
        or [t for t in rows if _table_size(t) >= MIN_VOCABULARY and not _by_name(t)]
    )
    if len(ids) != 1:
        return found
    is_named = _by_name(ids[0]) == "ids"
    found[ids[0].name] = _field("ids", "its name" if is_named else "it indexes a large table")
    for tensor in (each for each in rows if each is not ids[0]):
        if (field := _by_name(tensor)) not in (None, "ids"):
            found[tensor.name] = _field(field, "its name")
        elif _table_size(tensor) == 2:
            found[tensor.name] = _field("type_ids", "it indexes a table of two rows")
    return found


def token_rows(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return the inputs that could take one value for each token."""
    return [
        tensor
        for tensor in inputs
        if tensor.shape
        and len(tensor.shape) <= 2
        and tensor.shape[-1] != 1
        and not tensor.quantization
        and (tensor.dtype in ("int32", "int64") or _table_size(tensor) or _by_name(tensor))
    ]


def given_a_tokenizer(inputs: Sequence[Tensor], name: str = "") -> dict[str, InputMeaning]:
    """Return the input of ids where the user names it, or it is the only one that can be."""
    rows = token_rows(inputs)
    chosen = [t for t in rows if t.name == name] or [t for t in rows if not _by_name(t)]
    why = "text was given for it" if name else "no other input can take tokens"
    return {chosen[0].name: _field("ids", why)} if len(chosen) == 1 else {}


def _field(field: Any, why: str) -> InputMeaning:
    return InputMeaning(kind="text", field=field).stated_by(Basis("evidence", why))


def _by_name(tensor: Tensor) -> str | None:
    name = tensor.alias or tensor.name.removeprefix("serving_default_").removesuffix(":0")
    plain = re.sub("[^a-z]", "", name.lower())
    return next((field for field, names in NAMES.items() if plain in names), None)


def _table_size(tensor: Tensor) -> int:
    return (tensor.role.limit or 0) if tensor.role and tensor.role.kind == "index" else 0
