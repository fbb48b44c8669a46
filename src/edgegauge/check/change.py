"""Whether two models give the same outputs, for the gate."""

from collections.abc import Mapping, Sequence

from edgegauge.check.compare import compare_outputs
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.matching import MismatchError, arranged, match_outputs
from edgegauge.check.rules import CandidateOutputs, as_check
from edgegauge.check.tasks.task import Task
from edgegauge.record.check import OutputChange
from edgegauge.worker.tensors import Sample


def output_change(
    old: ExpectedOutputs,
    new: Sequence[Sample],
    precision: str,
    steps: Mapping[str, float],
    task: Task | None,
    *,
    generated: bool,
    converted: bool,
) -> OutputChange:
    """Any difference past the tolerance is a change, even if the task's answer stays."""
    try:
        names = {name: name for name in old.outputs[0]}
        matches = match_outputs(old.outputs, new, names, converted=converted)
    except MismatchError as error:
        return OutputChange(changed=True, reason=str(error))
    new = arranged(matches, new, old.shapes)
    steps = {name: steps.get(match.name, 0.0) for name, match in matches.items()}
    diff = compare_outputs(old, new, precision, steps)
    check = CandidateOutputs(
        old, new, precision, steps, task, generated=generated, foreign=True
    ).verdict(diff)
    return OutputChange(
        changed=None if not diff.problem and check.verdict == "unchecked" else bool(diff.problem),
        error=diff.error,
        output=diff.part.output,
        agreement=check.agreement,
        reason=as_check(diff).reason or check.reason,
    )
