"""The contract that `--export` leaves beside a model, and that later commands read back."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from edgegauge.data.labelled.files import is_allowed
from edgegauge.data.tables import read_text
from edgegauge.formats.contract import Basis, Contract, TaskMeaning
from edgegauge.formats.facts import Facts

FILE, TOKENIZER, LABELS = "contract.json", "tokenizer.json", "labels.txt"


class _Described(msgspec.Struct):
    file: str
    meaning: Contract
    labels: list[str] = []


def with_own_tokenizer(contract: Contract, *, is_copied: bool) -> Contract:
    """Return the contract that names the copy of its tokenizer in the export, or none."""
    inputs = dict(contract.inputs)
    for name, meaning in contract.inputs.items():
        if meaning.tokenizer:
            inputs[name] = replace(meaning, tokenizer=TOKENIZER if is_copied else None)
    return replace(contract, inputs=inputs)


def add_exported(facts: Facts, model: Path) -> None:
    """Declare what an export's description says, if it is this file's."""
    path = model.with_name(FILE)
    if not path.is_file() or not is_allowed(path):
        return
    try:
        found = msgspec.json.decode(read_text(path), type=_Described)
    except msgspec.DecodeError:
        # It is another program's file, or an export's from before contracts had a meaning.
        return
    if found.file != model.name or {*found.meaning.inputs} != {t.name for t in facts.inputs}:
        return
    inputs = {
        name: replace(each, basis={}, tokenizer=each.tokenizer and str(path.with_name(TOKENIZER)))
        for name, each in found.meaning.inputs.items()
    }
    task = found.meaning.task
    # What was only inferred is inferred again, and so tested again.
    stated = {k: v for k, v in task.facts.items() if k == "name" or _is_stated(task.basis.get(k))}
    contract = Contract(inputs=inputs, task=TaskMeaning(**stated))
    facts.declared = contract.stated_by(Basis("metadata", FILE)).over(facts.declared)
    facts.labels = facts.labels or found.labels
    facts.side_files.append(str(path))


def _is_stated(basis: Basis | None) -> bool:
    return not basis or basis.source != "evidence"
