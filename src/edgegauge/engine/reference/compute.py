"""The first step: the inputs that all candidates get, and the outputs that they are held to."""

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.job import ModelJob
from edgegauge.engine.reference.search import ReferenceSearch
from edgegauge.engine.session import host_session
from edgegauge.runners.failure import CandidateError


def compute_reference(job: ModelJob, like: ReferenceData | None = None) -> ReferenceData:
    """`like` is another model's, whose samples are used if they fit this model's inputs.

    The result has no samples if the model cannot run at all, or the session has been stopped.
    """
    job.restart_clock()
    like = like if like and like.samples else None
    try:
        reference = job.session.attempt(lambda: require_reference(job, like))
    except CandidateError as error:
        return ReferenceData([], error=error)
    if job.session.connection.target.is_remote:
        # The budget is the device's, and this was the host's work.
        job.restart_clock()
    return reference or ReferenceData([])


def require_reference(job: ModelJob, like: ReferenceData | None = None) -> ReferenceData:
    """Raises CandidateError if the outputs are too large, or guessed shapes do not work."""
    model, cache, artifact = job.model, job.references, job.conversions.reference_file()
    job.progress("computing the reference")
    with cache.host_lock:
        if model not in cache.computed:
            with host_session(job.session) as host, model.blamed():
                cache.computed[model] = ReferenceSearch(job, host, artifact, like).find()
        return cache.computed[model]
