"""What stays on this machine whatever the target, and is shared when there are several."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.check.reference_data import Standard
from edgegauge.engine.conversions import Forms
from edgegauge.engine.model import Subject
from edgegauge.engine.reference.search import StandardSetter
from edgegauge.engine.session import Bench, Progress, host_bench
from edgegauge.runtimes.candidates import Candidate


class Settled(NamedTuple):
    standard: Standard
    # For each input, where its values came from.
    values: list[str]


class Host:
    def __init__(self) -> None:
        # Held while converting, computing a reference or timing here: each disturbs the last.
        self.lock = threading.RLock()
        self._settled: dict[Subject, Settled] = {}

    def settle(
        self,
        subject: Subject,
        forms: Forms,
        beside: Bench,
        candidates: Sequence[Candidate] = (),
        *,
        seconds: float | None = None,
        progress: Progress | None = None,
        like: Standard | None = None,
    ) -> Settled:
        """Once for each model, so that all targets meet one standard. Raises CandidateError.

        `seconds` is the time budget of the model's whole run. `like` is another model's standard,
        whose samples are used if they fit this model's inputs.
        """
        with self.lock:
            if subject not in self._settled:
                truth = forms.truth()
                with host_bench(beside) as bench, subject.blamed():
                    setter = StandardSetter(
                        bench, subject, truth, candidates, seconds, progress, like, self.lock
                    )
                    standard = setter.settle()
                    self._settled[subject] = Settled(standard, standard.values)
            return self._settled[subject]
