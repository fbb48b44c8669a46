"""`inspect`: what is in a model, and which installed runtimes can take it?"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import edgegauge
from edgegauge.check.input_selection import Choice
from edgegauge.check.reference_data import ReferenceData
from edgegauge.contract.file import spell_contract
from edgegauge.convert.routes import ConversionRoutes
from edgegauge.data.generate import SPREADS
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import ModelFlags, ModelOptions, PathText, model_options
from edgegauge.engine.session import TargetSession, now, open_session
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.naming import describe_source
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Facts
from edgegauge.record.files import write_atomically
from edgegauge.record.schema import Inspection, Support
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.sources.resolve import Source, resolve
from edgegauge.targets.choice import choose_target


@guarded
def inspect(
    model: PathText,
    *,
    target: str = "local",
    save_contract: PathText | None = None,
    **flags: Unpack[ModelFlags],
) -> Inspection:
    """Reads a model's facts and contract, and tries it on each runtime that reads its format.

    A PyTorch file is only read, since loading it can run any code.
    """
    options = model_options(**flags)
    place, source = choose_target(target), resolve(model, options.signature)
    described, read = describe_source(source, source.name), _read(source, options)
    described.contract = source.model.facts.declared if isinstance(read, str) else read.contract
    if source.model.format.is_program and not source.is_own_export:
        read = "loading this file can run any code, so `inspect` does not. `run` loads it"
    with open_session(place) as session:
        rows = list(_supports(session, source, read))
        if not isinstance(read, str):
            workload = TensorWorkload(session, read)
            workload.compute_reference()
            described.contract = workload.reference.contract or read.contract
    if save_contract is not None:
        _save(described.contract, Path(save_contract).expanduser())
    return Inspection(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[session.device.machine],
        model=described,
        facts=source.model.facts,
        rows=rows,
    )


def _read(source: Source, options: ModelOptions) -> ModelUnderTest | str:
    """Return the model with its inputs fixed, or why it cannot be tried."""
    try:
        return ModelUnderTest(source, source.name, options)
    except InputError as error:
        if replace(options, signature=None, outputs=()) != ModelOptions():
            raise
        return str(error).removeprefix(f"{source.name}: ")


def _save(contract: Contract, path: Path) -> None:
    try:
        write_atomically(path, spell_contract(contract).encode())
    except OSError as error:
        raise InputError(
            f"--save-contract: {path} could not be written: {error.strerror}. Name another file."
        ) from None


def _supports(
    session: TargetSession, source: Source, model: ModelUnderTest | str
) -> Iterator[Support]:
    trial = model if isinstance(model, str) else _Trial(session, model)
    for runtime in session.runtimes:
        support = Support(runtime=runtime.name, version=session.version(runtime), status="unusable")
        if not runtime.adapter_path and not source.model.facts.is_among(runtime.declared.formats):
            continue
        if runtime not in session.installed:
            support.status, support.remedy = "missing", session.remedy(runtime)
        elif not source.model.facts.is_among(runtime.declared.formats):
            _describe_routes(support, runtime, source.model.facts)
        elif isinstance(trial, str):
            support.status, support.detail = "untried", trial
        else:
            trial.describe(support, runtime)
        yield support


def _describe_routes(support: Support, runtime: KnownRuntime, facts: Facts) -> None:
    routes = ConversionRoutes(facts, runtime.declared.formats)
    if routes.usable:
        support.status = "untried"
        steps = " > ".join(step.name for step in routes.usable[0])
        support.detail = f"through {steps}, which `run` checks"
    else:
        support.detail = routes.why_none()


class _Trial:
    def __init__(self, session: TargetSession, model: ModelUnderTest) -> None:
        self._model = model
        reference = ReferenceData(Choice(SPREADS[1], (0,)).samples(model.fixed.tensors, seed=0))
        self._checker = CandidateChecker(session, ConversionCache(model), reference)

    def describe(self, support: Support, runtime: KnownRuntime) -> None:
        checked = self._checker.check(Candidate(runtime))
        if checked.error:
            support.detail = self._explain(checked.error, runtime)
        elif checked.loaded:
            applied = checked.loaded.applied
            support.status, support.backend = "ok", applied.backend
            support.detail = f"runs on {applied.backend}"
            if applied.total_nodes:
                support.detail += f", {applied.delegated_nodes} of {applied.total_nodes} nodes"

    def _explain(self, error: CandidateError, runtime: KnownRuntime) -> str:
        model = self._model
        if model.facts.defects and not self._checker.check(Candidate(runtime), repaired=True).error:
            return f"{error.reason}. It runs the repaired copy that `run` makes"
        guessed = model.fixed.guessed and error.status == "failed"
        return f"{model.fixed.advice()} Here, {error.reason}" if guessed else error.reason
