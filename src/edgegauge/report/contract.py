"""A model's contract in words."""

from collections.abc import Iterator

from edgegauge.formats.contract import Basis, Contract, Meaning
from edgegauge.record.schema import ModelRun

SOURCES = {"user": "given by", "metadata": "from the metadata:", "evidence": "inferred, since"}
DECODINGS = {
    ("sequence", "ctc"): "text by CTC decoding",
    ("sequence", "best"): "a class for each position",
    ("classification", "threshold"): "yes or no",
}


def describe_task(contract: Contract) -> str:
    """Name the task and its source, and the flag that changes what was not stated."""
    task = contract.task
    if task.name == "none":
        return f"none, {_source(task.basis['name'])}: the values alone are compared"
    if not task.name:
        why = contract.doubt or "no reference gave outputs to read it from"
        return f"unknown ({why}). The values alone are compared; name it with --task"
    detail = DECODINGS.get((task.name, task.decoding or ""))
    text = f"{task.name}{f' ({detail})' if detail else ''}, {_source(task.basis['name'])}"
    if contract.doubt:
        return f"{text}. But {contract.doubt}, so the values alone are compared; see --contract"
    if task.boxes:
        units = f" in {task.box_units}" if task.box_units else ""
        text += f"; {'oriented ' if task.oriented else ''}boxes are {task.box_format}{units}"
    is_inferred = any(
        task.basis[key].source == "evidence" for key in ("name", "box_format") if key in task.basis
    )
    return f"{text}. Change it with --task or --contract" if is_inferred else text


def assumptions(model: ModelRun) -> Iterator[str]:
    """Say where the user's images were scaled by a default, since the contract has no scaling."""
    images = model.contract.of_kind("image") if model.contract else {}
    for used in (each for each in model.inputs if each.name in images and each.from_images):
        if "float" in used.dtype and not (images[used.name].mean or images[used.name].std):
            yield (
                f"nothing says how {used.name} is scaled, so it gets 0 to 1. Change that with "
                "--preset, or --mean and --std"
            )


def list_facts(meaning: Meaning) -> Iterator[str]:
    """Yield a line for each source, with the facts that it gave."""
    groups: dict[Basis, list[str]] = {}
    for name, value in meaning.facts.items():
        text = ",".join(f"{each:g}" for each in value) if isinstance(value, tuple) else value
        groups.setdefault(meaning.basis[name], []).append(f"{name} {text}")
    for basis, facts in groups.items():
        yield f"{', '.join(facts)} ({basis.source}: {basis.detail})"


def _source(basis: Basis) -> str:
    return f"{SOURCES[basis.source]} {basis.detail}"
