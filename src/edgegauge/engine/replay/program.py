"""The candidates for a capture: by default they start from what the program itself used."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from edgegauge.data.capture.lines import SessionLine
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.selection import Request
from edgegauge.errors import InputError
from edgegauge.runtimes.candidates import Candidate, parse_candidates
from edgegauge.runtimes.registry import known_runtimes
from edgegauge.runtimes.setup import spell


def candidate_text(used: SessionLine) -> str:
    """Return what the program ran a model on, as `-r` takes it."""
    threads = {} if used.threads == 1 else {"threads": used.threads or "auto"}
    return spell(used.runtime, _backend_of(used), {**used.options, **threads})


def candidates_like(
    model: ModelUnderTest, request: Request, session: TargetSession
) -> Sequence[Candidate]:
    """Return the candidates, with the program's threads unless the user chose some.

    Where none is named, the program's own backend and options are among them.
    """
    assert model.captured
    job, entry = model.captured.job, model.captured.entry
    # The rows of a job add up only if all its models have the same candidates.
    used = (max(job.capture.models, key=lambda each: each.ns) if job else entry).session
    request = request.with_default_threads(used.threads)
    usual = request.candidates(session, model.source.model)
    if request.named or not (own := _program_candidates(used, request, session)):
        return usual
    if request.own_runtime and model.captured.model.facts.is_among(own[0].runtime.declared.formats):
        return own
    texts = {each.text for each in own}
    return usual if request.own_runtime else [*own, *(c for c in usual if c.text not in texts)]


def _program_candidates(
    used: SessionLine, request: Request, session: TargetSession
) -> list[Candidate]:
    backend, is_remote = _backend_of(used), session.connection.target.is_remote
    # A device need not have the accelerator of the machine that the program ran on.
    if backend and is_remote:
        return []
    # The program may have had a backend or a runtime that edgegauge does not know.
    with contextlib.suppress(InputError):
        text = spell(used.runtime, backend, used.options)
        found = parse_candidates([text], request.threads, request.cpus, remote=is_remote)
        return [replace(each, named=False) for each in found if session.locate(each.runtime)]
    return []


def _backend_of(used: SessionLine) -> str | None:
    """Return None for the runtime's usual backend."""
    runtime = known_runtimes().get(used.runtime)
    is_usual = runtime and used.backend == runtime.declared.default_backends[0]
    return None if is_usual else used.backend
