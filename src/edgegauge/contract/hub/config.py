"""A model's config.json, and whether it describes the graph at hand."""

from typing import Any

from msgspec import Struct

from edgegauge.contract.hub.side_files import CONFIG, UnusableError
from edgegauge.formats.facts import Facts, Tensor

# What transformers calls the tensor that holds the text, the image or the sound.
MAIN_INPUTS = ("input_ids", "pixel_values", "input_values", "input_features")
# transformers leaves the names out of the file where there are two classes without any.
DEFAULT_CLASSES = 2


class Config(Struct, frozen=True):
    architectures: list[str] | None = None
    model_type: str | None = None
    id2label: dict[int, str] | None = None
    problem_type: str | None = None
    vocab_size: int | None = None
    pad_token_id: int | None = None
    # Some families have a list here.
    max_position_embeddings: Any = None
    n_positions: Any = None
    # timm's
    architecture: str | None = None
    num_classes: int | None = None

    @property
    def head(self) -> str:
        """Return what follows "For" in the class's name, e.g. "SequenceClassification"."""
        name = (self.architectures or [""])[0]
        if name in ("GPT2LMHeadModel", "OpenAIGPTLMHeadModel"):
            return "CausalLM"
        return name.rpartition("For")[2].removesuffix("WithTeacher") if "For" in name else ""

    @property
    def classes(self) -> int:
        return len(self.id2label) if self.id2label else DEFAULT_CLASSES

    @property
    def labels(self) -> list[str]:
        """Return the classes' names by number, or none where they are placeholders."""
        names = self.id2label or {}
        if sorted(names) != list(range(len(names))) or names.get(0) == "LABEL_0":
            return []
        return [names[number] for number in range(len(names))]


def named(tensors: list[Tensor], name: str) -> Tensor | None:
    return next((tensor for tensor in tensors if name in (tensor.name, tensor.alias)), None)


def size_along(tensor: Tensor, axis: int) -> int | None:
    """Return None where the size is open or unknown."""
    shape = tensor.shape or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None


def token_rows(facts: Facts) -> int | None:
    """Return the size of the table in which the graph looks up its tokens, if that shows."""
    ids = named(facts.inputs, "input_ids")
    limit = ids.role.limit if ids and ids.role else None
    # A table of unknown size counts as one row.
    return limit if limit and limit > 1 else None


def require_size(what: str, stated: int | None, found: int | None) -> None:
    if stated is not None and found is not None and stated != found:
        raise UnusableError(f"{CONFIG} gives {stated} {what}, and the model has {found}")
