"""One model's contract: the flags over --contract, over the metadata, over the evidence."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgegauge.contract.file import read_contract
from edgegauge.contract.inputs import with_input_evidence
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.tensors.encoders import with_text_and_audio_flags
from edgegauge.engine.tensors.inheriting import paired
from edgegauge.formats.contract import Basis, Contract, InputMeaning, TaskMeaning
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.formats.shapes import find_tensor

IMAGE_FLAGS = Basis("user", "the flags")


def find_contract(
    inputs: Sequence[Tensor], facts: Facts, reference: Facts, options: ModelOptions
) -> Contract:
    """Its inputs are the model's, and its outputs the reference's. Nothing has run yet."""
    known = facts.declared
    if reference is not facts:
        pairs = {name: each.name for name, each in paired(inputs, reference.inputs).items()}
        known = reference.declared.for_inputs(pairs).over(Contract(inputs=known.inputs))
    if options.contract is not None:
        given = read_contract(Path(options.contract).expanduser())
        names = {find_tensor(inputs, name, "--contract").name: name for name in given.inputs}
        known = given.for_inputs(names).over(known)
    cropping = reference.cropping or facts.cropping
    task: Any = options.task
    known = Contract(task=TaskMeaning(name=task).stated_by(Basis("user", "--task"))).over(known)
    facts = replace(facts, cropping=cropping)
    return with_text_and_audio_flags(
        with_input_evidence(known, inputs, facts), inputs, facts, options
    )


def with_image_flags(contract: Contract, options: ModelOptions) -> Contract:
    given = options.preprocessing.chosen().stated_by(IMAGE_FLAGS)
    return Contract(inputs=dict.fromkeys(contract.of_kind("image"), given)).over(contract)


def first_image(contract: Contract) -> InputMeaning:
    return next(iter(contract.of_kind("image").values()), InputMeaning())
