"""Measures a model's noise with all the calls that it takes, where a rough figure did not do."""

from dataclasses import replace

from edgegauge.check import input_selection
from edgegauge.check.noise import Noise
from edgegauge.check.probe import probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.spool import Spool
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference import store
from edgegauge.envs.host_lock import heavy_work
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import WorkerPool
from edgegauge.targets.connection import connect
from edgegauge.targets.local import LocalTarget


def with_full_noise(
    reference: ReferenceData, model: ModelUnderTest, session: TargetSession, progress: Progress
) -> ReferenceData:
    """Return a copy of the reference, or the reference itself if the measurement fails."""
    rough, expectation, samples = reference.rough_noise, reference.expectation, reference.samples
    assert rough and expectation
    if entry := store.read(rough.cache_key, dict[str, Noise]):
        return replace(reference, expectation=replace(expectation, noise=entry[0]))

    def announce() -> None:
        progress("measuring the model's noise, to confirm a difference", None)

    try:
        # The session may be a device's.
        with session.host_lock, heavy_work(), connect(LocalTarget()) as connection:
            pool = WorkerPool(connection, 1, session.timing.timeout)
            with probing(pool, rough.setup, samples[0], reference.steps, announce) as probe:
                runner = input_selection.Runner(probe, model.counted_outputs)
                search = input_selection.Search(
                    runner, rough.tensors, model.reference_facts, model.options.seed
                )
                outputs = Spool().put_all(map(runner, samples))
                noise = search.full_noise(samples, outputs, expectation.parts)
    except CandidateError:
        return reference
    # A runtime may map the file, and so see a change after it has loaded it.
    rough.setup.artifact.model.require_unchanged()
    store.write(rough.cache_key, noise)
    return replace(reference, expectation=replace(expectation, noise=noise))
