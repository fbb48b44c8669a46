"""From a comparison to a verdict. docs/output-check.md has the rules in words."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from edgegauge.check.compare import OutputDiff, compare_outputs, depends_on_input, faint_parts
from edgegauge.check.correlation import correlation
from edgegauge.check.decisions import untested_decision, without_unread
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.spool import pick
from edgegauge.check.tasks.task import Task
from edgegauge.check.tolerance import TOLERANCES
from edgegauge.record.check import Agreement, Check
from edgegauge.worker.tensors import Sample

# From minus the output's scale to plus.
WHOLE_RANGE = 2.0
OTHER_INPUTS = "pass --input samples that the model responds to"


@dataclass(frozen=True)
class CandidateOutputs:
    """One candidate's outputs, with all that bears on their verdict."""

    expected: ExpectedOutputs
    actual: Sequence[Sample]
    precision: str
    steps: Mapping[str, float]
    task: Task | None = None
    # The model's functions that the runtime declares it approximates.
    approximates: Sequence[str] = ()
    generated: bool = True
    # The expected outputs are the user's own, which prove a candidate whatever the inputs are.
    supplied: bool = False
    # They are another file's, so a constant one is still the right one.
    foreign: bool = False

    def verdict(self, diff: OutputDiff) -> Check:
        """Turn `diff`, the comparison at this precision, into a verdict with its reason."""
        if diff.problem and (read := self._only_what_is_read()):
            diff = compare_outputs(read, self.actual, self.precision, self.steps)
            return dataclasses.replace(self, expected=read)._judge(diff, self.expected)
        return self._judge(diff, self.expected)

    def _only_what_is_read(self) -> ExpectedOutputs | None:
        """Return the expected outputs without the boxes or points that were not found."""
        expected, task = self.expected, self.task
        # With nothing detected, such boxes are all that can show a fault, and at fp32 they do.
        if not task or (self.precision == "fp32" and task.untested(expected.kept)):
            return None
        return without_unread(expected, task)

    def _judge(self, diff: OutputDiff, whole: ExpectedOutputs) -> Check:
        expected, precision, approximated = self.expected, self.precision, []
        is_default = expected.tolerance is None
        if diff.problem and is_default and precision == "fp32" and self.approximates:
            wider = compare_outputs(expected, self.actual, "approximated", self.steps)
            if not wider.problem:
                diff, precision, approximated = wider, "approximated", list(self.approximates)
        check = replace(
            as_check(diff), agreement=self._agreement(diff, whole), approximates=approximated
        )
        if not diff.problem:
            return check if self.supplied else self._require_proof(check, precision, whole)
        return self._reconsider(check, diff) if is_default else check

    def _agreement(self, diff: OutputDiff, whole: ExpectedOutputs) -> Agreement | None:
        # A list of detections may well have another length.
        if not self.task or (diff.error is None and not self.task.is_list):
            return None
        return self.task.agreement(whole.kept, self.actual)

    def _require_proof(self, check: Check, precision: str, whole: ExpectedOutputs) -> Check:
        """Mark a passing check unchecked if these inputs cannot reveal a fault."""
        expected, agreement = self.expected, check.agreement
        if not (depends_on_input(expected, precision, self.steps) or self._answers_differ(whole)):
            reason = (
                "the reference's output hardly depends on these inputs, so agreement proves "
                f"little; {self._remedy}"
            )
            return replace(check, verdict="unchecked", agreement=None, reason=reason)
        if faint := faint_parts(expected, precision, self.steps):
            others = {part.output for part in expected.parts} - {part.output for part in faint}
            reason = (
                f"on these inputs {faint[0].describe()} is too faint to judge; {self._remedy}"
                + (", or leave it out with --outputs" if others else "")
            )
            return replace(check, verdict="unchecked", reason=reason)
        if untested := untested_decision(whole, self.task):
            reason = f"{untested}, so that decision was never tested; {self._remedy}"
            return replace(check, verdict="unchecked", reason=reason)
        if agreement and agreement.agrees is False and expected.tolerance is None:
            reason = (
                f"the answer differs (agreement: {agreement.summary}), but on these inputs "
                "rounding alone could do that; "
                + (self._remedy if self.generated else "measure the loss with `eval`")
            )
            return replace(check, verdict="unchecked", reason=reason)
        return check

    def _answers_differ(self, whole: ExpectedOutputs) -> bool:
        """Whether a list of objects for the wrong sample would show, as its values may not."""
        if not (self.task and self.task.is_list and whole.outputs[1:]):
            return False
        others = pick(whole.outputs, [*range(1, len(whole.outputs)), 0])
        return self.task.agreement(whole.kept, others).agrees is False

    def _reconsider(self, check: Check, diff: OutputDiff) -> Check:
        """Soften a failed check if the task's answer or the inputs excuse the error."""
        agreement, expected = check.agreement, self.expected
        agrees = agreement.agrees if agreement else None
        if agreement and agrees and self._is_only_inexact(diff):
            reason = f"{check.reason}, but the answer is the same ({agreement.summary})"
            return replace(check, verdict="inexact", reason=reason)
        if diff.is_broken or self.supplied:
            return check
        if agreement and agrees is False:
            reason = f"{check.reason}, and the answer differs (agreement: {agreement.summary})"
            return replace(check, reason=reason)
        if agreement and self.approximates and self._is_only_inexact(diff):
            # Only the answer can say whether a known approximation matters, and there is none.
            reason = (
                f"{check.reason}, as its approximation of {' and '.join(self.approximates)} can "
                f"cause, and these inputs give no answer to compare; {self._remedy}"
            )
            approximates = list(self.approximates)
            return replace(check, verdict="unchecked", approximates=approximates, reason=reason)
        if self._only_jumps():
            reason = (
                f"{check.reason}, but only in a few values, where the model picks one of several "
                f"maxima that may be tied; {self._remedy}"
            )
            return replace(check, verdict="unchecked", reason=reason)
        if not self.foreign and (diff.error or 0) <= WHOLE_RANGE and expected.is_constant:
            # Where ties decide a constant output, rounding can move it anywhere in its range.
            reason = (
                f"{check.reason}, but the reference's output is the same for every input, so it "
                "cannot say who is right"
            )
            return replace(check, verdict="unchecked", reason=reason)
        if self.precision == "requantized" and self.generated:
            reason = (
                f"{check.reason}. Generated inputs may lie outside the ranges that it was "
                "quantised for; confirm with real ones, through --input"
            )
            return replace(check, reason=reason)
        return check

    def _is_only_inexact(self, diff: OutputDiff) -> bool:
        """Whether the failed parts follow the reference closely enough for the answer to count.

        The answer alone is not enough, since a few samples can give the same one by luck.
        """
        assert self.task
        expected, failed = self.expected, diff.failed or (diff.part,)
        if any(part.output not in self.task.outputs for part in failed):
            return False
        if self.task.is_list:
            # The entries of two lists pair up only as detections, which the task has done.
            return self.precision != "fp32" and (diff.error is None or not diff.is_broken)
        least = TOLERANCES[self.precision].correlation
        return not diff.is_broken and all(
            part.is_labels or correlation(part, expected.kept, self.actual) >= least
            for part in failed
        )

    def _only_jumps(self) -> bool:
        expected = self.expected
        if not expected.selection or self.precision == "fp32":
            return False
        diff = compare_outputs(expected, self.actual, self.precision, self.steps, skip_jumps=True)
        return not diff.problem

    @property
    def _remedy(self) -> str:
        if self.generated:
            return "pass real inputs with --input"
        return OTHER_INPUTS


def as_check(diff: OutputDiff, when: str = "") -> Check:
    return Check(
        verdict="wrong" if diff.problem else "ok",
        error=diff.error,
        tolerance=diff.tolerance,
        output=diff.part.output,
        reason=diff.problem and f"{when}{diff.part.describe()} {diff.problem}",
    )
