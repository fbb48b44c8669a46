"""What stays on this machine whatever the target, and is shared when there are several."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.conversions import ConversionCache
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.reference.search import StandardSetter
from edgegauge.engine.session import Progress, TargetSession, host_session
from edgegauge.runtimes.candidates import Candidate


class Settled(NamedTuple):
    reference: ReferenceData
    # For each input, where its values came from.
    values: list[str]


class Host:
    def __init__(self) -> None:
        # Held while converting, computing a reference or timing here: each disturbs the last.
        self.lock = threading.RLock()
        self._settled: dict[ModelUnderTest, Settled] = {}

    def settle(
        self,
        subject: ModelUnderTest,
        conversions: ConversionCache,
        beside: TargetSession,
        candidates: Sequence[Candidate] = (),
        *,
        seconds: float | None = None,
        progress: Progress | None = None,
        like: ReferenceData | None = None,
    ) -> Settled:
        """Once for each model, so that all targets meet one standard. Raises CandidateError.

        `seconds` is the time budget of the model's whole run. `like` is another model's standard,
        whose samples are used if they fit this model's inputs.
        """
        with self.lock:
            if subject not in self._settled:
                truth = conversions.reference_file()
                with host_session(beside) as session, subject.blamed():
                    setter = StandardSetter(
                        session, subject, truth, candidates, seconds, progress, like, self.lock
                    )
                    reference = setter.settle()
                    self._settled[subject] = Settled(reference, reference.values)
            return self._settled[subject]
