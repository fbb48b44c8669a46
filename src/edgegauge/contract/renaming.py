"""The contract of a converted file, whose tensors may have other names and another layout."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from edgegauge.contract.outputs.detector import FIELDS, Field, MisfitError
from edgegauge.formats.contract import Contract, TaskMeaning

# What depends on the order of an output's axes. The file's own outputs will show these again.
BY_LAYOUT = ("class_axis", "transposed", *FIELDS)


def for_conversion(
    contract: Contract,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    rearranged: Collection[str],
) -> Contract:
    """`inputs` and `outputs` map old names to new ones. `rearranged` outputs have moved axes."""
    facts = contract.task.facts
    places = {key: facts[key] for key in ("output", *FIELDS) if key in facts}
    owners = {key: _owner(text, outputs) for key, text in places.items()}
    for key, owner in owners.items():
        facts[key] = owner and outputs[owner] + places[key].removeprefix(owner)
    if any(owner is None or owner in rearranged for owner in owners.values()):
        facts = {
            key: value for key, value in facts.items() if key not in BY_LAYOUT and value is not None
        }
    renamed = {
        inputs[name]: replace(meaning, fed_by=meaning.fed_by and outputs.get(meaning.fed_by))
        for name, meaning in contract.inputs.items()
        if name in inputs
    }
    task = TaskMeaning(**facts, basis={key: contract.task.basis[key] for key in facts})
    return Contract(inputs=renamed, task=task, doubt=contract.doubt)


def _owner(text: str, outputs: Collection[str]) -> str | None:
    try:
        return Field.parse(text, outputs).output
    except MisfitError:
        return None
