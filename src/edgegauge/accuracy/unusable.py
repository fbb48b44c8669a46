"""Outputs that cannot be scored. They cost their own row, unless no row can be scored."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.check.output_check import OutputCheck
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.errors import InputError
from edgegauge.runners.failure import CandidateError


class OutputValuesError(InputError):
    """An output has the form that the task needs, and holds something that it cannot hold."""


def changing_shape(name: str, shape: Sequence[int]) -> OutputValuesError:
    return OutputValuesError(
        f'output "{name}" has the shape {[*shape]} for one sample, and another for an earlier '
        "one. Export the model with a fixed number of classes."
    )


class Scoreboard:
    """Knows which outputs were scored, and so whether a fault is a row's or the request's."""

    def __init__(self) -> None:
        # With the candidate's label.
        self._scored: dict[OutputCheck | None, tuple[ModelUnderTest, str]] = {}
        self._failed: dict[OutputCheck | None, CandidateError] = {}
        # Those that passed the check, and then gave outputs that cannot be scored.
        self._refused: dict[OutputCheck | None, tuple[ModelUnderTest, InputError]] = {}

    @contextlib.contextmanager
    def scoring(
        self, model: ModelUnderTest, checked: CheckedCandidate, eval_data: EvalDataset
    ) -> Iterator[None]:
        """Keep a failure in this block for `review`, in place of raising it."""
        key = checked.output_check
        labelling = eval_data.use.labelling
        warnings = len(eval_data.warnings)
        try:
            yield
            self._scored[key] = model, checked.label
        except CandidateError as error:
            self._failed[key] = error
        except InputError as error:
            if not checked.error:
                self._refused[key] = model, error
        if key not in self._scored or (checked.error and labelling):
            # What a faulty row gave says nothing about the model or its labels.
            eval_data.use.labelling = labelling
            del eval_data.warnings[warnings:]

    def review(self, checked: CheckedCandidate) -> CheckedCandidate:
        """Return the candidate with the error that scoring it brought to light, if any."""
        if failure := self._failed.get(checked.output_check):
            return checked.failed(failure)
        if checked.output_check not in self._refused:
            return checked
        model, error = self._refused[checked.output_check]
        # Once a row of the model is scored, the file is sound, and advice to change it is not.
        if sound := next((label for its, label in [*self._scored.values()] if its is model), None):
            cause = re.split(r"\. (?=[A-Z])", str(error))[0].rstrip(".")
            reason = f"{cause}, though the outputs of {sound} can be scored"
            return checked.failed(CandidateError("wrong", reason))
        is_wrong = isinstance(error, OutputValuesError)
        return checked.failed(
            CandidateError("wrong" if is_wrong else "unsupported", str(error).rstrip("."))
        )

    def require_any(self, among: Iterable[CheckedCandidate]) -> None:
        """Raise InputError if none of these was scored because the model and data do not fit."""
        keys = [each.output_check for each in among]
        refused = [self._refused[key] for key in keys if key in self._refused]
        if refused and not any(key in self._scored for key in keys):
            model, error = refused[0]
            with model.blamed():
                raise error
