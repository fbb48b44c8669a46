"""A contract as a TOML file that a person can edit."""

import math
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from msgspec.structs import replace

from edgegauge.data.labelled.files import is_allowed
from edgegauge.data.toml_file import TomlFile
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.formats.contract import Basis, Contract, InputMeaning, Meaning

HEADING = """\
# What the model's tensors mean. Edit it, and pass it with --contract.
# A line that starts with # is a fact that is unknown, with an example of its value.
"""
# For each kind of input and each task: the facts that it has, with an example of each.
EXAMPLES: dict[str | None, dict[str, object]] = {
    None: {"kind": "numbers"},
    "image": {"mean": [0], "std": [255], "bgr": False, "crop": 1.0, "resize": "stretch"},
    "audio": {
        "sample_rate": 16000,
        "features": "waveform",
        "normalize": False,
        "frame": 512,
        "context": 0,
    },
    "text": {"field": "ids", "tokenizer": "tokenizer.json"},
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
    # One by one, since an error inside a map would not name its key.
    tables = file.content.get("inputs")
    for name, table in tables.items() if isinstance(tables, dict) else ():
        file.read(InputMeaning, table, ("inputs", name))
    contract = file.read(Contract)
    inputs = {}
    for name, meaning in contract.inputs.items():
        _require_usable(file, name, meaning)
        tokenizer = meaning.tokenizer and str(path.parent / Path(meaning.tokenizer).expanduser())
        if tokenizer and not is_allowed(tokenizer):
            raise file.error(("inputs", name, "tokenizer"), "name a file that is sent with it.")
        inputs[name] = replace(meaning, tokenizer=tokenizer, basis={})
    if contract.task.facts and not contract.task.name:
        raise file.error(("task", next(iter(contract.task.facts))), "the task needs its name too.")
    contract = Contract(inputs=inputs, task=replace(contract.task, basis={}))
    return contract.stated_by(Basis("user", path.name))


def _require_usable(file: TomlFile, name: str, meaning: InputMeaning) -> None:
    for flag in (declared.CROP, declared.RESIZE, declared.FILTER):
        try:
            flag.check(getattr(meaning, flag.keyword), called=flag.keyword)
        except InputError as error:
            raise file.error(("inputs", name, flag.keyword), str(error)) from None
    for key, values in (("mean", meaning.mean or ()), ("std", meaning.std or ())):
        if not all(map(math.isfinite, values)) or (key == "std" and 0 in values):
            raise file.error(("inputs", name, key), "mean and std are finite, and std is not 0.")
    if meaning.std and max(map(abs, meaning.std)) < 1:
        raise file.error(
            ("inputs", name, "std"),
            "mean and std are for pixels from 0 to 255, and these look like fractions. Multiply "
            "both by 255.",
        )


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
