"""Which runtimes of language models start on a target."""

from edgegauge.engine.session import TargetSession
from edgegauge.engine.tokens import runtimes
from edgegauge.record.schema import Support
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.registry import KnownRuntime


def try_language_runtime(session: TargetSession, runtime: KnownRuntime) -> Support:
    row = Support(runtime=runtime.name, status="missing")
    if not (located := runtimes.find(session, runtime)):
        row.remedy = runtimes.remedy(session, runtime)
        return row
    session.progress(f"trying {runtime.name} for language models", None)
    try:
        with session.pool.borrow(located) as worker:
            worker.set_samples([{}])
            row.status, row.version = "untried", worker.version
            row.detail = "it starts, and `edgegauge llm` checks it on your model"
    except CandidateError as error:
        row.status, row.detail = "unusable", error.reason
        row.remedy = runtimes.remedy(session, runtime)
    return row
