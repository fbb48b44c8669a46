"""The three steps in order: the reference, the check and the timing."""

from edgegauge.engine.checking import check_candidates
from edgegauge.engine.job import ModelJob
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.rows import ModelResult, build_result, rank_rows
from edgegauge.engine.timing import time_candidates, which_is_fastest


def rank_candidates(job: ModelJob) -> ModelResult:
    reference = compute_reference(job)
    checked = check_candidates(job, reference, keep_workers=True)
    timings = time_candidates(job, checked, which_is_fastest)
    return rank_rows(build_result(job, reference, checked, timings))
