"""`--export` and `--save-outputs`: the files that a run leaves for the user."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from edgegauge.data.tensor_files import write_archive
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.exports import export_rows, reporting_failure
from edgegauge.engine.names import numbered
from edgegauge.engine.stems import stems_of
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.workload import TensorResult
from edgegauge.exporting.choice import fastest, recommended_rows
from edgegauge.exporting.folder import Extras, origin_in, plain_stem
from edgegauge.files.home import Home
from edgegauge.files.manifest import Origin
from edgegauge.files.output_folder import OutputFolder
from edgegauge.record.schema import Record, Row
from edgegauge.worker.tensors import Sample

INPUTS, EXPECTED = "inputs", "expected"


def write_files(
    record: Record,
    results: Sequence[TensorResult],
    export: OutputFolder | None,
    outputs: OutputFolder | None,
) -> None:
    stems = file_stems(results)
    if export:
        for result, stem in zip(results, stems, strict=True):
            _export_each_file(record, result, export, stem)
    if outputs:
        for result, own in zip(results, _folders_for(outputs, stems), strict=True):
            save_outputs(record, result, own)


def _export_each_file(
    record: Record, result: TensorResult, folder: OutputFolder, stem: str
) -> None:
    """Write the recommended row, and each other converted file with its fastest row's settings."""
    rows = [row for row in result.rows.values() if row.status == "ok"]
    recommended = {row.id for row in recommended_rows(record)}
    winners = [row for row in rows if row.id in recommended]
    if rows and not winners:
        record.warnings.append(
            f"{folder.flag}: no row of {result.run.name} is recommended. "
            "`edgegauge export latest --row ID --to DIR` writes any that passed the check."
        )
    repaired = {row.candidate for row in rows if row.repaired}
    sharing: dict[str, list[Row]] = {}
    for row in rows:
        is_superseded = not row.repaired and row.candidate in repaired
        if row.file and (row.route or (row.file.compiled and not is_superseded)):
            files = filter(None, (*row.file.files, row.file.compiled))
            sharing.setdefault("".join(each.sha256 for each in files), []).append(row)
    others = [group for group in sharing.values() if not any(r.id in recommended for r in group)]
    ids = [row.id for row in (*winners, *(fastest(group) or group[0] for group in others))]
    by_id = {row.id: checked for checked, row in result.rows.items()}
    export_models(record, result, folder, stem, [by_id[each] for each in ids])
    for group in sharing.values():
        path = next((row.exported for row in group if row.exported), None)
        for row in group:
            row.exported = path


def export_models(
    record: Record,
    result: TensorResult,
    folder: OutputFolder,
    stem: str,
    chosen: Iterable[CheckedCandidate],
    extras: Extras | None = None,
) -> None:
    """Write each of these rows that is `ok` into a folder of its own."""
    rows = [result.rows[checked] for checked in chosen]
    if result.workload.model.facts.has_weights:
        export_rows(record, result.run, rows, folder, stem, extras)
    elif any(row.status == "ok" for row in rows):
        record.warnings.append(
            f"{folder.flag}: {result.run.name} was not written, since it has no weights."
        )


def save_outputs(record: Record, result: TensorResult, folder: OutputFolder) -> None:
    """Lay the tensors out so that `--input` and `--expect` read the folders back."""
    reference = result.workload.reference

    def fill(draft: Path) -> None:
        # Of a stream, every frame is saved, and not only those that were checked one by one.
        stream = reference.stream
        _save_samples(draft / INPUTS, stream.frames if stream else reference.samples)
        if reference.expectation:
            _save_samples(draft / EXPECTED, (stream or reference.expectation).outputs)
        names, outputs = [], []
        for checked, row in result.rows.items():
            given = checked.stream if stream else checked.output_check
            if (
                given
                and given.outputs
                and checked.output_check
                and checked.output_check.stored_outputs
            ):
                name = row.id.removeprefix(result.workload.name).removesuffix(f"@{row.target}")
                names.append(plain_stem(Home().hide(name)))
                outputs.append(given.outputs)
        for name, samples in zip(numbered(names), outputs, strict=True):
            _save_samples(draft / name.replace(" #", "-"), samples)

    if reference.samples:
        with reporting_failure(record, folder):
            record.warnings += folder.replace_all(fill, origin_of(result, folder)).warnings


def origin_of(result: TensorResult, folder: OutputFolder) -> Origin:
    source = result.workload.model.source
    return origin_in(folder, source.name, source.text, source.model.sha256)


def require_room_for_outputs(
    folder: OutputFolder, models: Sequence[ModelUnderTest], targets: Sequence[str]
) -> None:
    """Raise InputError, before the work, if saving would lose an input or a file of the user's."""
    named = targets if targets[1:] else [""]
    stems = stems_of([(model.name, model.sweep, target) for target in named for model in models])
    for own in _folders_for(folder, stems):
        if own.path.is_dir():
            own.require_room(INPUTS, EXPECTED)


def file_stems(results: Sequence[TensorResult]) -> list[str]:
    """Return one for each result, safe as a file name."""
    name_targets = any(result.workload.session.names_target for result in results)
    runs = (result.run for result in results)
    return stems_of([(run.name, run.sweep, run.target if name_targets else "") for run in runs])


def _folders_for(folder: OutputFolder, stems: Sequence[str]) -> list[OutputFolder]:
    """Several results each get a folder of their own."""
    return [replace(folder, path=folder.path / stem) if stems[1:] else folder for stem in stems]


def _save_samples(folder: Path, samples: Sequence[Sample]) -> None:
    folder.mkdir()
    digits = max(2, len(str(len(samples) - 1)))
    for index, sample in enumerate(samples):
        write_archive(folder / f"sample_{index:0{digits}}.npz", sample)
