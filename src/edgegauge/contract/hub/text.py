"""What a tokenizer's files say: how text becomes a model's inputs, and a CTC head's letters."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from edgegauge.contract.hub.config import Config, named, token_rows
from edgegauge.contract.hub.side_files import (
    CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    VOCABULARY,
    SideFiles,
    UnusableError,
    stated_in,
)
from edgegauge.formats.contract import InputMeaning
from edgegauge.formats.facts import Facts

FIELDS: dict[str, Any] = {
    "input_ids": "ids",
    "attention_mask": "mask",
    "token_type_ids": "type_ids",
}
# A tokenizer without a limit states 1e30.
MAX_TOKENS = 2**24
# These number their positions from after the padding's id.
SKIP_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet", "longformer")
# A table is often rounded up, e.g. T5 has 32128 rows for 32100 tokens.
MIN_SHARE_OF_ROWS = 0.98


class _Model(Struct):
    vocab: dict[str, int] | list[Any]


class _AddedToken(Struct):
    id: int


class _Tokenizer(Struct):
    model: _Model
    added_tokens: list[_AddedToken] = []

    @property
    def size(self) -> int:
        return max([len(self.model.vocab), *(token.id + 1 for token in self.added_tokens)])


class _Token(Struct):
    content: str


class _Settings(Struct):
    """The defaults are those of Wav2Vec2CTCTokenizer."""

    tokenizer_class: str | None = None
    model_max_length: float | None = None
    pad_token: str | _Token | None = "<pad>"
    word_delimiter_token: str | _Token | None = "|"
    do_lower_case: bool | None = False
    added_tokens_decoder: dict[int, _Token] = {}


def read_text_inputs(config: Config, facts: Facts, files: SideFiles) -> dict[str, InputMeaning]:
    """Raises UnusableError for a tokenizer that is damaged or does not fit the graph."""
    ids = named(facts.inputs, "input_ids")
    if not ids or not (tokenizer := files.read(TOKENIZER, _Tokenizer)):
        return {}
    rows = token_rows(facts) or config.vocab_size
    if not files.is_own_export:
        if not rows:
            raise UnusableError(f"nothing shows that {TOKENIZER} belongs to this model")
        if not MIN_SHARE_OF_ROWS * rows <= tokenizer.size <= rows:
            raise UnusableError(
                f"{TOKENIZER} has {tokenizer.size} tokens, and the model has {rows}"
            )
    stated = (files.read(TOKENIZER_CONFIG, _Settings) or _Settings()).model_max_length
    limits = {TOKENIZER_CONFIG: stated, CONFIG: _positions(config)}
    usable = {name: int(n) for name, n in limits.items() if n and 1 <= n <= MAX_TOKENS}
    shortest = min(usable, key=usable.__getitem__, default="")
    return {
        tensor.name: InputMeaning(
            kind="text",
            field=field,
            tokenizer=str((files.path(TOKENIZER) or Path()).absolute()),
            max_tokens=usable.get(shortest),
            basis={"max_tokens": stated_in(shortest)},
        ).stated_by(stated_in(TOKENIZER))
        for name, field in FIELDS.items()
        if (tensor := named(facts.inputs, name))
    }


def _positions(config: Config) -> int | None:
    count = config.max_position_embeddings or config.n_positions
    if not isinstance(count, int):
        return None
    return count - 2 if config.model_type in SKIP_POSITIONS else count


def read_ctc_vocabulary(config: Config, files: SideFiles) -> tuple[list[str], int | None]:
    """Return each class's text, or none where that is unknown, and the number of the blank."""
    settings = files.read(TOKENIZER_CONFIG, _Settings) or _Settings()
    blank = config.pad_token_id
    if blank is not None and not 0 <= blank < (config.vocab_size or MAX_TOKENS):
        blank = None
    # Other tokenizers join their tokens by other rules.
    if settings.tokenizer_class not in (None, "Wav2Vec2CTCTokenizer"):
        return [], blank
    if not (vocabulary := files.read(VOCABULARY, dict[str, int])):
        return [], blank
    tokens = {number: token for token, number in vocabulary.items()}
    tokens |= {number: token.content for number, token in settings.added_tokens_decoder.items()}
    count = config.vocab_size or len(tokens)
    # The tokenizer adds its marks for start and end, even where the model has no class for them.
    if len(vocabulary) > count + 2 or any(number not in tokens for number in range(count)):
        raise UnusableError(f"{VOCABULARY} has {len(tokens)} tokens, and the model has {count}")
    labels = [tokens[number] for number in range(count)]
    # The tokenizer decodes, so its padding counts where the two files differ.
    if (padding := _text_of(settings.pad_token)) in labels:
        blank = labels.index(padding)
    labels = [" " if each == _text_of(settings.word_delimiter_token) else each for each in labels]
    return [each.lower() for each in labels] if settings.do_lower_case else labels, blank


def _text_of(token: str | _Token | None) -> str | None:
    return token.content if isinstance(token, _Token) else token
