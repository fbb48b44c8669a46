"""Outputs that cannot be scored. They cost their own row, unless no row can be scored."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.model import ModelUnderTest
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
    """Knows which candidates were scored, and so whether a fault is a row's or the request's."""

    def __init__(self) -> None:
        self._scored: dict[CheckedCandidate, ModelUnderTest] = {}
        # Those that passed the check, and then gave outputs that cannot be scored.
        self._refused: dict[CheckedCandidate, tuple[ModelUnderTest, InputError]] = {}

    @contextlib.contextmanager
    def scoring(
        self, model: ModelUnderTest, checked: CheckedCandidate, eval_data: EvalDataset
    ) -> Iterator[None]:
        """Record a failure in this block as the candidate's error, in place of raising it."""
        labelling, warnings = eval_data.use.labelling, len(eval_data.warnings)
        try:
            yield
            self._scored[checked] = model
        except CandidateError as error:
            checked.error = checked.error or error
        except InputError as error:
            if not checked.error:
                self._refused[checked] = model, error
                is_wrong = isinstance(error, OutputValuesError)
                reason = str(error).rstrip(".")
                _fail(checked, CandidateError("wrong" if is_wrong else "unsupported", reason))
        if checked.error and (labelling or checked not in self._scored):
            # What a faulty row gave says nothing about the model or its labels.
            eval_data.use.labelling = labelling
            del eval_data.warnings[warnings:]
        self._blame_candidates(model)

    def require_any(self, among: Iterable[CheckedCandidate]) -> None:
        """Raise InputError if none of these was scored because the model and data do not fit."""
        candidates = [*among]
        refused = [self._refused[each] for each in candidates if each in self._refused]
        if refused and not any(each in self._scored for each in candidates):
            model, error = refused[0]
            with model.blamed():
                raise error

    def _blame_candidates(self, model: ModelUnderTest) -> None:
        """Once a row of the model is scored, the file is sound, and advice to change it is not."""
        sound = next((each for each, its in [*self._scored.items()] if its is model), None)
        for checked, (its, error) in [*self._refused.items()]:
            if sound and its is model:
                cause = re.split(r"\. (?=[A-Z])", str(error))[0].rstrip(".")
                reason = f"{cause}, though the outputs of {sound.label} can be scored"
                _fail(checked, CandidateError("wrong", reason))


def _fail(checked: CheckedCandidate, error: CandidateError) -> None:
    checked.error = error
    if error.status == "wrong" and checked.output_check:
        check = checked.output_check.check
        check.verdict, check.reason = "wrong", error.reason
