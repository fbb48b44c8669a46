"""The conversions of one checkpoint, each tried once."""

import re
from collections.abc import Iterable
from functools import partial

from edgegauge.convert.checkpoint import UnexplainedError, convert_checkpoint
from edgegauge.convert.step import ConversionError
from edgegauge.engine.workload import Workload
from edgegauge.envs.side_by_side import side_by_side
from edgegauge.formats.llm.weights import Weights
from edgegauge.runners.failure import CandidateError, with_cause
from edgegauge.sources.language_model import LanguageModel, LanguageSource

# A converter holds PyTorch, and the weights a few times over in 32 bits.
CONVERTER_BYTES, BYTES_A_PARAMETER = 2 * 10**9, 16
REFUSAL = re.compile(
    r"not (yet |currently )?support(?!ed between)|unsupported|not know|`edgegauge", re.I
)
Order = tuple[str, Weights]


class Conversions:
    def __init__(self, workload: Workload, source: LanguageSource) -> None:
        self._workload, self._source = workload, source
        self._done: dict[Order, LanguageModel | ConversionError] = {}

    def prepare(self, orders: Iterable[Order]) -> None:
        """Make them side by side, the finest first, so that no two wait for one shared step."""
        wanted = sorted({*orders} - {*self._done}, key=lambda each: (-each[1].bits, each[0]))
        if wanted:
            with self._workload.outside_budget(), self._workload.session.host_lock:
                model = self._source.fetch()
                needed = CONVERTER_BYTES + BYTES_A_PARAMETER * (model.facts.parameters or 0)
                side_by_side([partial(self._convert, model, each) for each in wanted], needed)

    def result(self, order: Order) -> LanguageModel:
        """Raises CandidateError."""
        self.prepare([order])
        if isinstance(found := self._done[order], LanguageModel):
            return found
        reason = str(found)
        if isinstance(found, UnexplainedError):
            reason = with_cause(reason, found.log, already=reason)
        is_refusal = REFUSAL.search(reason)
        raise CandidateError("unsupported" if is_refusal else "failed", reason, found.log)

    def _convert(self, model: LanguageModel, order: Order) -> None:
        try:
            self._done[order] = convert_checkpoint(model, *order, self._workload.progress)
        except ConversionError as error:
            self._done[order] = error
