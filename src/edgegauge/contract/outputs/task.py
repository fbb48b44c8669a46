"""Chooses among the readings of a model's outputs.

A wrong task could pass off a wrong output as merely inexact, or give a score that means nothing.
So where two readings fit, or none, the task stays unknown.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edgegauge.contract.outputs import (
    audio,
    classification,
    detection,
    embedding,
    keypoints,
    segmentation,
    sequence,
)
from edgegauge.contract.outputs.detector import MisfitError
from edgegauge.contract.outputs.observed import DataHint, Observed, Output, Reading, holds_labels
from edgegauge.errors import InputError
from edgegauge.formats.contract import Basis, Contract, TaskMeaning
from edgegauge.formats.facts import Facts, Tensor, describe_tensor
from edgegauge.worker.tensors import Sample

TASKS = {
    "detection": detection,
    "segmentation": segmentation,
    "sequence": sequence,
    "classification": classification,
    "embedding": embedding,
    "keypoints": keypoints,
    "audio": audio,
}
SAMPLES_INSPECTED, MAX_INSPECTED_BYTES = 16, 64 << 20
MAX_OUTPUTS_NAMED = 4
BY_DATA = Basis("user", "the labels of --data")


def with_task(
    contract: Contract,
    facts: Facts,
    inputs: Sequence[Tensor],
    outputs: Sequence[Sample],
    *,
    title: str = "",
    data: DataHint | None = None,
) -> Contract:
    """Complete the contract's task from the reference's real `outputs`, or say why it cannot be.

    Raises InputError if they contradict what the user has stated.
    """
    known = contract.task
    if known.name == "none":
        return contract
    observed = Observed(facts, contract, inputs, _outputs(contract, facts, outputs), title, data)
    try:
        found = _stated(observed) if known.name else _inferred(observed)
    except MisfitError as error:
        if stated := [each for each in known.basis.values() if each.source == "user"]:
            given = f"--task {known.name}" if stated[-1].detail == "--task" else stated[-1].detail
            raise InputError(
                f"{given} does not fit: {error}. Correct it, or leave it out."
            ) from None
        doubt = f"its metadata says {known.name}, but {error}"
        return replace(contract, task=TaskMeaning(), doubt=doubt)
    return replace(contract, task=known.over(found.meaning), doubt=found.doubt)


def _stated(observed: Observed) -> Reading:
    known, task = observed.known, TASKS[str(observed.known.name)]
    found: list[Reading] = [*task.readings(observed)]
    if known.output and known.name != "detection":
        found = [each for each in found if each.meaning.output == known.output]
    if not found and known.name == "detection" and _may_be_empty(observed):
        return Reading(known, None, "it found no box on these inputs")
    if not found:
        named = f' named "{known.output}"' if known.output else ""
        raise MisfitError(f"it needs {task.NEEDS}{named}, and {_describe(observed)}")
    chosen = next((each for each in found if each.evidence), found[0])
    meaning = known.over(chosen.meaning)
    shape = next((each.shape for each in observed.outputs if each.name == meaning.output), ())
    if meaning.class_axis and meaning.class_axis < -max(1, len(shape)):
        raise MisfitError(f'output "{meaning.output}" has no axis {meaning.class_axis}')
    if meaning.blank and meaning.class_axis and meaning.blank >= shape[meaning.class_axis]:
        raise MisfitError(f'output "{meaning.output}" has no class {meaning.blank} for a blank')
    return chosen


def _inferred(observed: Observed) -> Reading:
    found: list[Reading] = [each for task in TASKS.values() for each in task.readings(observed)]
    if found and found[0].meaning.name == "detection":
        return found[0]
    # A later output may be a by-product, e.g. the confidence or the mask beside a pose.
    main = _main_output(observed)
    fitting = [each for each in found if each.meaning.output == main]
    shown = [each for each in fitting if each.evidence]
    if len(shown) == 1:
        return shown[0]
    if observed.data:
        for each in (e for e in shown or fitting if e.meaning.name == observed.data.task):
            basis = each.meaning.basis | {"name": BY_DATA}
            return each._replace(meaning=replace(each.meaning, basis=basis))
    if shown:
        doubt = f'output "{main}" fits {" and ".join(str(each.meaning.name) for each in shown)}'
    else:
        doubt = f"nothing shows what it gives: {_describe(observed)}"
    return Reading(TaskMeaning(), None, doubt)


def _main_output(observed: Observed) -> str | None:
    """Return the first output, or the scores from which that one picks its classes."""
    filled = [each for each in observed.outputs if each.values.size]
    for scores in filled[1:] if filled and filled[0].is_labels else ():
        pairs = zip(filled[0].arrays, scores.arrays, strict=True)
        if all(
            s.ndim and s.size and np.array_equal(n.ravel(), s.argmax(-1).ravel()) for n, s in pairs
        ):
            return scores.name
    return filled[0].name if filled else None


def _outputs(contract: Contract, facts: Facts, outputs: Sequence[Sample]) -> list[Output]:
    """Return the numeric outputs of a steady rank, without those that are state."""
    size = sum(values.nbytes for values in outputs[0].values())
    count = min(len(outputs), SAMPLES_INSPECTED, max(1, MAX_INSPECTED_BYTES // max(1, size)))
    samples = [outputs[index] for index in range(count)]
    declared = {tensor.name: tensor for tensor in facts.outputs}
    state = {each.fed_by for each in contract.inputs.values()} - {contract.task.output}
    found = []
    for name in (name for name in samples[0] if name not in state):
        tensor, arrays = declared.get(name) or Tensor(name, "", None), [s[name] for s in samples]
        if arrays[0].dtype != "O" and len({each.ndim for each in arrays}) == 1:
            found.append(Output(tensor, arrays, holds_labels(tensor, facts)))
    return found


def _may_be_empty(observed: Observed) -> bool:
    """Whether an output may be a list of objects that has none."""
    return any(len(each.shape) > 1 and not each.values.any() for each in observed.outputs)


def _describe(observed: Observed) -> str:
    shapes = [describe_tensor(f'"{each.name}" ', each.shape) for each in observed.outputs]
    more = " and more" if shapes[MAX_OUTPUTS_NAMED:] else ""
    if not shapes:
        return "no output holds numbers"
    lead = "the outputs are" if shapes[1:] else "the output is"
    return f"{lead} {', '.join(shapes[:MAX_OUTPUTS_NAMED])}{more}"
