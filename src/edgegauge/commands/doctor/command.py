"""`doctor`: which runtimes and backends really work here, and how to get the others."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import edgegauge
from edgegauge.commands.doctor.attached import attached_devices
from edgegauge.convert.routes import CONVERTERS, ConversionRoutes
from edgegauge.engine.backend_cache import BackendCache, locating_options
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import PathText
from edgegauge.engine.session import Progress, TargetSession, now, open_session
from edgegauge.engine.tensors.backend_probe import availability_of, may_be_absent, probe_model
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.engine.tokens import runtimes as language_runtimes
from edgegauge.engine.tokens.workload import LanguageRequest
from edgegauge.envs.folders import cache_folder, environments_folder, records_folder
from edgegauge.envs.marker import read_marker
from edgegauge.envs.tools import TOOLS
from edgegauge.errors import VersionsWarning
from edgegauge.record.schema import Diagnosis, Support
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.renewal import renewal_command
from edgegauge.runtimes.candidates import Candidate, named_for, parse_candidates
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES, is_only_for_tokens
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.targets.bundle import recording
from edgegauge.targets.choice import choose_target
from edgegauge.targets.installed_wheels import marker_on_board
from edgegauge.worker.adapter import Option

OUTDATED = "it was installed before its tested versions changed"
FROM_RANGES = "the tested versions could not be installed on this platform, so it has others"


@guarded
def doctor(
    runtimes: str | Sequence[str] = (),
    *,
    target: str = "local",
    bundle: PathText | None = None,
    progress: Progress | None = None,
) -> Diagnosis:
    """Runs a small model on every backend of every installed runtime, and checks its output.

    `runtimes` are texts as for `-r`. They narrow the trial, and may name a `python` or a `program`.
    What it finds replaces what `tune` has cached about those backends. `bundle` names a file
    for the raw readings and logs, which is written even if the device cannot be reached.
    """
    place, texts = choose_target(target), [runtimes] if isinstance(runtimes, str) else runtimes
    texts = named_for([place], texts)
    for_tokens = [text for text in texts if is_only_for_tokens(text)]
    named = parse_candidates([t for t in texts if t not in for_tokens], [1], remote=place.is_remote)
    named_for_tokens = LanguageRequest(for_tokens, None, None, place.is_remote).named()
    rows: list[Support] = []
    untested = list(_untested_tools())
    with (
        recording(bundle, place) as recorder,
        open_session(place, progress=progress) as session,
        # The diagnosis lists them.
        warnings.catch_warnings(action="ignore", category=VersionsWarning),
    ):
        if recorder:
            recorder.read_device(session.connection, session.device)
            recorder.bundle.rows = rows
        for candidate in named if texts else map(Candidate, session.runtimes):
            runtime = candidate.runtime
            if progress:
                progress(f"trying {runtime.name}", None)
            if located := session.locate(runtime):
                rows += _try_backends(session, candidate)
                untested += _untested_runtime(session, located)
            elif (remedy := session.remedy(runtime)) or named:
                rows.append(Support(runtime=runtime.name, status="missing", remedy=remedy))
        language = (
            [each.runtime for each in named_for_tokens] if texts else LANGUAGE_RUNTIMES.all.values()
        )
        language_rows = [
            _try_language_runtime(session, each) for each in language if not place.is_page
        ]
    converters = [
        Support(runtime=step.name, version=version, status="ok", detail=step.purpose)
        if (version := step.version())
        else Support(runtime=step.name, status="missing", detail=step.purpose, remedy=step.install)
        for step in CONVERTERS.all.values()
        if step.purpose
    ]
    folders = {
        "records": records_folder(),
        "cache": cache_folder(),
        "converters": environments_folder(),
        **(
            {"on device": session.connection.site.folder}
            if place.is_remote and not place.is_page
            else {}
        ),
    }
    return Diagnosis(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[session.device.machine],
        rows=rows,
        language_runtimes=language_rows,
        converters=converters,
        untested_versions=untested,
        devices=[] if texts or place.is_remote else list(attached_devices()),
        folders={name: str(path) for name, path in folders.items()},
    )


def _untested_tools() -> Iterator[Support]:
    for tool in TOOLS.values():
        row = Support(runtime=tool.name, version=tool.version(), status="ok")
        if tool.is_outdated:
            row.detail, row.remedy = OUTDATED, tool.install_command
        elif row.version and read_marker(tool.folder).from_ranges:
            row.detail = FROM_RANGES
        if row.detail:
            yield row


def _untested_runtime(session: TargetSession, runtime: KnownRuntime) -> Iterator[Support]:
    """Yield a row if a located runtime's libraries, or its wheels on a board, are untested."""
    row = Support(runtime=runtime.name, version=session.version(runtime), status="ok")
    if command := renewal_command(session.connection, runtime):
        row.detail, row.remedy = OUTDATED, command
    elif (marker := marker_on_board(session.connection, runtime.declared)) and marker.from_ranges:
        row.detail = FROM_RANGES
    if row.detail:
        yield row


def _try_backends(session: TargetSession, asked: Candidate) -> Iterator[Support]:
    runtime, cache = asked.runtime, BackendCache(session)
    model = probe_model(runtime)
    if runtime.declared.own_family_only and not runtime.program:
        located, rest = (
            session.locate(runtime) or runtime,
            "only a model from PyTorch can show more",
        )
        yield _try_starting(session, located, runtime.declared.install, rest)
        return
    workload = TensorWorkload(session, model)
    checker = CandidateChecker(session, workload.conversions, workload.find_reference())
    backends = asked.backends if asked.backend else runtime.declared.backends
    session.pool.prestart([found for each in backends if (found := session.locate(runtime, each))])
    for backend in backends:
        options = runtime.options_help(backend.name)
        given = {key: value for key, value in asked.options.items() if key in options}
        candidate = replace(asked, backend=backend.name, options=given)
        checked = checker.check(candidate)
        # For `tune`. With a choice such as fp16, a refusal may be about that and not the backend.
        if may_be_absent(candidate) and given == locating_options(candidate):
            cache.put(candidate, availability_of(checked))
        support = Support(runtime=runtime.name, backend=backend.name, status="ok", options=options)
        support.version = checked.version or session.version(runtime)
        if runtime.program and not ConversionRoutes(model.facts, runtime.formats(backend)).usable:
            support.status, support.detail = "untried", _describe_untried(session, runtime)
        elif checked.error:
            support.status = "unusable"
            support.detail = checked.reason
            support.remedy = backend.remedy
            support.falls_back = checked.error.status == "fallback"
        else:
            device = checked.loaded.applied.device if checked.loaded else None
            emulated = ", emulated on the CPU" if checked.is_checked_only else ""
            support.detail = f"{backend.help}{f': {device}{emulated}' if device else ''}"
        yield support
    for option in (o for o in runtime.declared.options if o.probed and o.name not in asked.options):
        yield from _try_choices(checker, asked, option)


def _try_language_runtime(session: TargetSession, runtime: KnownRuntime) -> Support:
    remedy = language_runtimes.remedy(session, runtime)
    if not (located := language_runtimes.find(session, runtime)):
        return Support(runtime=runtime.name, status="missing", remedy=remedy)
    session.progress(f"trying {runtime.name} for language models", None)
    return _try_starting(session, located, remedy, "`edgegauge llm` checks it on your model")


def _try_starting(session: TargetSession, located: KnownRuntime, remedy: str, rest: str) -> Support:
    """Only start a runtime, since the small model cannot be converted for it."""
    try:
        with session.pool.borrow(located) as worker:
            worker.set_samples([{}])
            version = worker.version
    except CandidateError as error:
        return Support(runtime=located.name, status="unusable", detail=error.reason, remedy=remedy)
    detail = f"it starts, and {rest}"
    return Support(runtime=located.name, version=version, status="untried", detail=detail)


def _try_choices(checker: CandidateChecker, asked: Candidate, option: Option) -> Iterator[Support]:
    """Those that a build may lack, such as a delegate."""
    for choice in (choice for choice in option.choices if choice != option.default):
        error = checker.check(replace(asked, options={**asked.options, option.name: choice})).error
        yield Support(
            runtime=asked.runtime.name,
            backend=f"{option.name}={choice}",
            status="unusable" if error else "ok",
            detail=error.reason if error else option.help,
        )


def _describe_untried(session: TargetSession, runtime: KnownRuntime) -> str:
    assert runtime.program
    try:
        said = session.pool.acquire_program(runtime).help_text
    except CandidateError as error:
        return error.reason
    silent = f"does not answer --help as {runtime.program.name} does"
    starts = "starts" if runtime.program.signature.search(said) else silent
    return f"the program {starts}, and only a model converted for this backend can show more"
