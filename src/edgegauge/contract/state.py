"""Which outputs feed which inputs, from the tensors' names, shapes and types."""

import re
from collections.abc import Sequence

from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import UNNAMED, Facts, Tensor

STATE_WORDS = {"state", "states", "h", "c", "hx", "cx", "hidden", "cell", "cache", "caches",
               "memory", "mem", "lstm", "gru", "rnn", "buffer"}  # fmt: skip
# "audio_in" and "audio_out" are data, though their names pair up.
DATA_WORDS = {"audio", "wav", "waveform", "signal", "x", "y", "image", "img", "frame", "frames",
              "spec", "mask", "mix", "data", "features", "feature", "tensor"}  # fmt: skip
BEFORE = {"in", "input", "inputs", "prev", "previous", "old", "past", "init", "initial"}
AFTER = {"out", "output", "outputs", "new", "next", "updated", "n"}
SETTINGS = ("fixed", "flag", "setting", "mask", "length", "shape", "image_size")


def find_states(inputs: Sequence[Tensor], facts: Facts, known: Contract) -> dict[str, InputMeaning]:
    """An input that two outputs suit, or an output that suits two inputs, stays unknown."""
    # The sizes that were chosen for open dimensions say nothing of whether a cache grows.
    declared = {tensor.name: tensor for tensor in facts.inputs}
    inputs = [declared.get(tensor.name, tensor) for tensor in inputs]
    found: dict[str, tuple[str, str]] = {}
    for tensor in inputs:
        if known.input(tensor.name).kind not in (None, "state") or not _is_steady(tensor, inputs):
            continue
        fitting = [output for output in facts.outputs if _fits(output, tensor)]
        named = [output for output in fitting if _is_named_after(output, tensor)]
        is_only = len(fitting) == 1 and _is_steady(fitting[0], inputs)
        if len(named) == 1:
            found[tensor.name] = named[0].name, "their names, shapes and types agree"
        elif is_only and facts.outputs[1:] and {"state", "cache"} & {*_words(tensor)}:
            found[tensor.name] = fitting[0].name, "no other output has its shape and type"
    feeders = [output for output, _ in found.values()]
    data = [t for t in inputs if t.name not in found and not (t.role and t.role.kind in SETTINGS)]
    return {
        name: InputMeaning(kind="state", fed_by=output).stated_by(Basis("evidence", why))
        for name, (output, why) in found.items()
        if data and feeders.count(output) == 1
    }


def _words(tensor: Tensor) -> list[str]:
    name = tensor.alias or tensor.name.removeprefix("serving_default_").removesuffix(":0")
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return [word.lower() for word in words]


def _is_named_after(output: Tensor, tensor: Tensor) -> bool:
    ours = [word for word in _words(tensor) if word not in BEFORE]
    spelt = _words(output)
    theirs = [word for word in spelt if word not in AFTER]
    # PyTorch's h_0 and h_n, also written h0 and hn.
    if "".join(ours) in ("h", "h0", "c", "c0") and "".join(spelt) == f"{ours[0]}n":
        return True
    if ours != theirs or all(word.isdecimal() for word in ours):
        return False
    # A transformer's block takes and gives these, and they are its data.
    if ours[-2:] == ["hidden", "states"]:
        return False
    return bool(STATE_WORDS & {*ours}) or (spelt != theirs and not DATA_WORDS & {*ours})


def _fits(output: Tensor, tensor: Tensor) -> bool:
    if output.dtype != tensor.dtype or output.shape is None or tensor.shape is None:
        return output.dtype == tensor.dtype and output.shape is None
    pairs = zip(output.shape, tensor.shape, strict=False)
    return len(output.shape) == len(tensor.shape) and all(
        ours == theirs or isinstance(ours, str) or (isinstance(theirs, str) and ours == 1)
        for ours, theirs in pairs
    )


def _is_steady(tensor: Tensor, inputs: Sequence[Tensor]) -> bool:
    """Tell whether only the batch is open. A cache of keys and values grows with each call."""
    if tensor.shape is None or tensor.dtype == "string" or {"key", "kv"} & {*_words(tensor)}:
        return False
    batches = {each.shape[0] for each in inputs if each.shape and each is not tensor}
    opened = [size for size in tensor.shape if isinstance(size, str)]
    if len(opened) > 1 or 0 in tensor.shape:
        return False
    return all(
        "batch" in size.lower()
        or (size in batches and (size != UNNAMED or size in tensor.shape[:2]))
        for size in opened
    )
