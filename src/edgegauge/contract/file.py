"""A contract as a TOML file that a person can edit."""

from collections.abc import Iterator
from pathlib import Path

import tomli_w
from msgspec.structs import replace

from edgegauge.data.labelled.files import is_allowed
from edgegauge.data.toml_file import TomlFile
from edgegauge.formats.contract import Basis, Contract, Meaning

HEADING = """\
# What the model's tensors mean. Edit it, and pass it with --contract.
# A line that starts with # is a fact that is unknown, with an example of its value.
"""
# For each kind of input and each task: the facts that it has, with an example of each.
EXAMPLES: dict[str | None, dict[str, object]] = {
    None: {"kind": "numbers"},
    "image": {"mean": [0], "std": [255], "bgr": False, "crop": 1.0, "resize": "stretch"},
    "audio": {"sample_rate": 16000, "features": "waveform", "normalize": False},
    "text": {"field": "ids"},
    "state": {"fed_by": "OUTPUT"},
}
TASK_EXAMPLES: dict[str | None, dict[str, object]] = {
    None: {"name": "classification"},
    "sequence": {"output": "OUTPUT", "decoding": "ctc", "blank": 0},
    "detection": {
        "boxes": "OUTPUT[0:4]",
        "scores": "OUTPUT[4]",
        "box_format": "xyxy",
        "box_units": "pixels",
    },
}


def read_contract(path: Path) -> Contract:
    """Raises InputError, with the line. Its paths start from its own folder."""
    file = TomlFile(path)
    contract = file.read(Contract)
    inputs = {}
    for name, meaning in contract.inputs.items():
        tokenizer = meaning.tokenizer and str(path.parent / Path(meaning.tokenizer).expanduser())
        if tokenizer and not is_allowed(tokenizer):
            raise file.error(("inputs", name, "tokenizer"), "name a file that is sent with it.")
        inputs[name] = replace(meaning, tokenizer=tokenizer, basis={})
    contract = Contract(inputs=inputs, task=replace(contract.task, basis={}))
    return contract.stated_by(Basis("user", path.name))


def spell_contract(contract: Contract) -> str:
    lines = [HEADING, "[task]", *_lines(contract.task, _task_examples(contract))]
    for name, meaning in contract.inputs.items():
        examples = EXAMPLES.get(meaning.kind, {})
        heading = tomli_w.dumps({"inputs": {name: {}}}).strip()
        lines += ["", heading, *_lines(meaning, examples)]
    return "\n".join(lines) + "\n"


def _task_examples(contract: Contract) -> dict[str, object]:
    is_open = contract.doubt or contract.task.decoding == "ctc"
    return TASK_EXAMPLES.get(contract.task.name, {}) if is_open else {}


def _lines(meaning: Meaning, examples: dict[str, object]) -> Iterator[str]:
    for name, value in meaning.facts.items():
        basis = meaning.basis.get(name)
        why = f"  # {basis.source}: {basis.detail}" if basis else ""
        yield _assignment(name, value) + "".join(filter(str.isprintable, why))
    for name, example in examples.items():
        if name not in meaning.facts:
            yield f"# {_assignment(name, example)}"


def _assignment(name: str, value: object) -> str:
    if isinstance(value, list | tuple):
        return f"{name} = [{', '.join(map(str, value))}]"
    return tomli_w.dumps({name: value}).strip()
