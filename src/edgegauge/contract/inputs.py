"""What the graph and the metadata show of a model's inputs, before anything has run."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict, replace

from edgegauge.contract.audio import find_audio
from edgegauge.contract.state import find_states
from edgegauge.contract.text import find_text
from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import Facts, Role, Tensor

METADATA = Basis("metadata", "the model's file")
LINE_HEIGHTS = (32, 48, 64)
# Gets the inputs and what is known so far, and returns what more it can show.
Finder = Callable[[Sequence[Tensor], Facts, Contract], dict[str, InputMeaning]]


def with_input_evidence(known: Contract, inputs: Sequence[Tensor], facts: Facts) -> Contract:
    for finder in FINDERS:
        known = known.over(Contract(inputs=finder(inputs, facts, known)))
    return known.for_inputs({tensor.name: tensor.name for tensor in inputs})


def as_contract_says(tensor: Tensor, meaning: InputMeaning) -> Tensor:
    """Return the tensor with an image's scaling, or without the layout that its shape suggested."""
    if meaning.kind == "image" and (meaning.mean or meaning.std):
        return replace(tensor, mean=meaning.mean or (0.0,), std=meaning.std or (1.0,))
    if meaning.kind not in (None, "image") and tensor.layout:
        return replace(tensor, layout=None, role=Role("values"))
    return tensor


def _images(inputs: Sequence[Tensor], facts: Facts, known: Contract) -> dict[str, InputMeaning]:
    cropping = asdict(facts.cropping) if facts.cropping else {}
    by_shape = InputMeaning(kind="image").stated_by(Basis("evidence", "its shape"))
    return {
        tensor.name: InputMeaning(mean=tensor.mean or None, std=tensor.std or None, **cropping)
        .stated_by(METADATA)
        .over(by_shape)
        for tensor in inputs
        if tensor.layout or tensor.mean
    }


def _lines(inputs: Sequence[Tensor], facts: Facts, known: Contract) -> dict[str, InputMeaning]:
    """A low image of any width is a line of text, which must keep its proportions."""
    line = InputMeaning(kind="image", resize="line")
    return {
        tensor.name: line.stated_by(Basis("evidence", "its height is fixed and its width open"))
        for tensor in inputs
        if tensor.layout == "NCHW" and tensor.shape and isinstance(tensor.shape[3], str)
        if tensor.shape[2] in LINE_HEIGHTS
    }


# An earlier one's word counts before a later one's.
FINDERS: tuple[Finder, ...] = (find_states, find_text, find_audio, _images, _lines)
