"""`doctor`: which runtimes and backends really work here, and how to get the others."""

from collections.abc import Iterator

import edgegauge
from edgegauge import limits
from edgegauge.convert.routes import CONVERTERS
from edgegauge.envs.folders import cache_folder, environments_folder, records_folder
from edgegauge.jobs.admission import Admitter
from edgegauge.jobs.bench import Bench, now, open_bench
from edgegauge.jobs.candidates import Candidate
from edgegauge.jobs.contest import Progress
from edgegauge.jobs.forms import Forms
from edgegauge.jobs.notes import SOFTWARE_GPU
from edgegauge.jobs.options import ModelOptions
from edgegauge.jobs.standard import StandardSetter
from edgegauge.jobs.subject import Subject
from edgegauge.measure.runtimes import KnownRuntime, known_runtimes
from edgegauge.record.schema import Diagnosis, Support
from edgegauge.sources.resolve import resolve
from edgegauge.sources.specimens import specimens
from edgegauge.targets.choice import choose_target


def doctor(*, target: str = "local", progress: Progress | None = None) -> Diagnosis:
    """Runs a small model on every backend of every installed runtime, and checks its output."""
    rows: list[Support] = []
    with open_bench(choose_target(target), limits.CALL_SECONDS) as bench:
        for runtime in known_runtimes().values():
            if progress:
                progress(f"trying {runtime.name}", None)
            if runtime in bench.installed:
                rows += _try_backends(bench, runtime)
            else:
                rows.append(
                    Support(runtime=runtime.name, status="missing", remedy=runtime.declared.install)
                )
    converters = [
        Support(runtime=step.name, version=version, status="ok", detail=step.purpose)
        if (version := step.version())
        else Support(runtime=step.name, status="missing", detail=step.purpose, remedy=step.install)
        for step in CONVERTERS
    ]
    folders = {
        "records": records_folder(),
        "cache": cache_folder(),
        "converters": environments_folder(),
    }
    return Diagnosis(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[bench.survey.machine],
        rows=rows,
        converters=converters,
        folders={name: str(path) for name, path in folders.items()},
    )


def _try_backends(bench: Bench, runtime: KnownRuntime) -> Iterator[Support]:
    files = specimens()
    path = next((p for name, p in files.items() if name in runtime.declared.formats), files["onnx"])
    subject = Subject(resolve(path), path.name, ModelOptions())
    forms = Forms(subject, lambda text: None)
    admitter = Admitter(
        bench, subject, forms, StandardSetter(bench, subject, forms.truth(), []).settle()
    )
    bench.crew.stock([runtime] * len(runtime.declared.backends))
    for backend in runtime.declared.backends:
        attempt = admitter.admit(Candidate(runtime, backend.name)).attempt
        version = attempt.version or bench.version(runtime)
        support = Support(runtime=runtime.name, version=version, backend=backend.name, status="ok")
        support.options = runtime.options_help(backend.name)
        if attempt.error:
            support.status, support.detail, support.remedy = (
                "unusable",
                attempt.error.reason,
                backend.remedy,
            )
        else:
            device = attempt.loaded.applied.device if attempt.loaded else None
            emulated = ", emulated on the CPU" if SOFTWARE_GPU.search(device or "") else ""
            support.detail = f"{backend.help}{f': {device}{emulated}' if device else ''}"
        yield support
