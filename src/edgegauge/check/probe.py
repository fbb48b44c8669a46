"""Runs a model for its outputs alone, in the names and layouts of the user's model."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from edgegauge.check.reductions import MAX_FLOAT64_VALUES
from edgegauge.data.values import to_narrow_real, to_real
from edgegauge.runners.pool import WorkerPool
from edgegauge.runners.worker import Loaded, Worker
from edgegauge.runtimes.setup import Setup
from edgegauge.worker.tensors import Array, Sample


class Probe:
    def __init__(
        self,
        worker: Worker,
        setup: Setup,
        first: Sample,
        steps: int | None,
        before_call: Callable[[], object] = lambda: None,
        cores: Sequence[int] = (),
    ) -> None:
        """`steps` is how many calls each sample gets after a reset; None if there is no state."""
        self.worker, self.setup, self._steps = worker, setup, steps
        self._before_call = before_call
        worker.set_samples([setup.artifact.translate(first)])
        before_call()
        self.loaded: Loaded = worker.load(setup, cores or setup.cores)
        # Loading made a call. Without state, its outputs are that sample's until the next call.
        self._first = first if steps is None else None

    @property
    def call_seconds(self) -> float:
        """The least that a call has taken so far."""
        return min(self.loaded.call_ns, self.worker.min_cpu_ns or self.loaded.call_ns) / 1e9

    def stored_outputs(self, sample: Sample) -> Sample:
        is_computed, self._first = sample is self._first, None
        if is_computed and (outputs := self.worker.last_outputs()) is not None:
            return outputs
        self.worker.set_samples([self.setup.artifact.translate(sample)])
        self._before_call()
        return self.worker.infer(0, self._steps or 1, reset=self._steps is not None)

    def outputs(self, samples: Sequence[Sample]) -> list[Sample]:
        return [comparable(self.stored_outputs(sample), self.setup) for sample in samples]


@contextlib.contextmanager
def probing(
    pool: WorkerPool,
    setup: Setup,
    first: Sample,
    steps: int | None,
    before_call: Callable[[], object] = lambda: None,
    cores: Sequence[int] = (),
) -> Iterator[Probe]:
    with pool.borrow(setup.runtime) as worker:
        yield Probe(worker, setup, first, steps, before_call, cores)


def comparable(stored: Sample, setup: Setup) -> Sample:
    """As `real_outputs`, but large outputs get the narrowest float type that holds them."""
    if sum(values.size for values in stored.values()) <= MAX_FLOAT64_VALUES:
        return real_outputs(stored, setup)
    scales = {t.name: t.quantization for t in setup.artifact.model.facts.outputs}
    return {name: to_narrow_real(values, scales.get(name)) for name, values in stored.items()}


def real_outputs(stored: Sample, setup: Setup) -> Sample:
    """Dequantised, and in a type that can be subtracted without wrapping or overflowing."""
    scales = {t.name: t.quantization for t in setup.artifact.model.facts.outputs}
    return {name: _widen(to_real(values, scales.get(name))) for name, values in stored.items()}


def _widen(values: Array) -> Array:
    return values if values.dtype == "O" else np.asarray(values, np.float64)
