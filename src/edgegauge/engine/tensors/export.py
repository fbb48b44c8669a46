"""`--export` and `--save-outputs`: the files that a run leaves for the user."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from edgegauge.check.output_check import OutputCheck
from edgegauge.contract import exported as exported_contract
from edgegauge.contract.renaming import for_conversion
from edgegauge.convert.artifact import Artifact
from edgegauge.data.tensor_files import write_archive
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.names import numbered
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.workload import TensorResult
from edgegauge.envs.cache import key_of
from edgegauge.files.home import Home
from edgegauge.files.manifest import Origin
from edgegauge.files.output_folder import OutputFolder
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Quantization
from edgegauge.formats.registry import model_suffixes
from edgegauge.record.schema import Check, Record, SweepPoint
from edgegauge.worker.tensors import Sample

MAX_STEM = 100
INPUTS, EXPECTED = "inputs", "expected"
# Adds files to an export, given the path that its model has for now.
Extras = Callable[[Path], None]


class Port(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: str | None
    quantization: Quantization | None
    # The tensor of the source model that it stands for, and that tensor's axes in this one's order.
    source: str | None
    source_axes: tuple[int, ...] | None


class Description(msgspec.Struct):
    file: str
    format: str
    source: str
    source_sha256: str
    # What the file holds, where that is not the whole source, e.g. "encoder".
    part: str | None
    route: tuple[str, ...]
    check: Check
    inputs: list[Port]
    outputs: list[Port]
    # What those take and give, and the names of its classes.
    meaning: Contract
    labels: list[str]


def write_files(
    record: Record,
    results: Sequence[TensorResult],
    export: OutputFolder | None,
    outputs: OutputFolder | None,
) -> None:
    stems = file_stems(results)
    if export:
        for result, stem in zip(results, stems, strict=True):
            export_models(record, result, export, stem, result.rows)
    if outputs:
        for result, own in zip(results, _folders_for(outputs, stems), strict=True):
            save_outputs(record, result, own)


@contextlib.contextmanager
def reporting_failure(record: Record, folder: OutputFolder) -> Iterator[None]:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    try:
        yield
    except OSError as error:
        record.errors.append(
            f"{folder.flag}: {folder.path} could not be written: {error.strerror}. Nothing was "
            "left half written. Free some space, or name another folder."
        )
    except KeyboardInterrupt:
        record.interrupted = True


def export_models(
    record: Record,
    result: TensorResult,
    folder: OutputFolder,
    stem: str,
    chosen: Iterable[CheckedCandidate],
    extras: Extras = lambda path: None,
) -> None:
    """Write each converted or repaired file that passed to its own folder, with its contract."""
    exported: dict[str, Path] = {}

    def export(name: str, artifact: Artifact, output_check: OutputCheck, check: Check) -> Path:
        def fill(draft: Path) -> None:
            (draft / name).mkdir()
            path = artifact.model.copy_to(draft / name, stem)
            described = Home().hide_all(_describe(result, path, artifact, output_check, check))
            text = msgspec.json.format(msgspec.json.encode(described))
            path.with_name(exported_contract.FILE).write_bytes(text + b"\n")
            extras(path)

        taken = [path.parent.name for path in exported.values()]
        written = folder.add(fill, origin_of(result, folder), keep=taken)
        record.warnings += written.warnings
        return written.paths[name] / f"{stem}{artifact.model.format.suffix}"

    with reporting_failure(record, folder):
        for checked in chosen:
            row, setup, output_check = result.rows[checked], checked.setup, checked.output_check
            if row.status != "ok" or not setup or not output_check:
                continue
            artifact, model = setup.artifact, setup.artifact.model
            if not artifact.route or not result.workload.model.facts.has_weights:
                continue
            if model.sha256 not in exported:
                name = _plain(f"{stem}-{'repaired' if row.repaired else model.facts.format}")
                exported[model.sha256] = export(name, artifact, output_check, row.check)
            row.exported = str(exported[model.sha256])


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
                names.append(_plain(Home().hide(name)))
                outputs.append(given.outputs)
        for name, samples in zip(numbered(names), outputs, strict=True):
            _save_samples(draft / name.replace(" #", "-"), samples)

    if reference.samples:
        with reporting_failure(record, folder):
            record.warnings += folder.replace_all(fill, origin_of(result, folder)).warnings


def origin_of(result: TensorResult, folder: OutputFolder) -> Origin:
    """A file's place counts from the folder, so that a project can be moved with its exports."""
    source = result.workload.model.source
    place = source.text
    if os.path.exists(place):
        place = os.path.relpath(os.path.abspath(place), os.path.abspath(folder.path))
    return Origin(source.name, key_of(place), source.model.sha256)


def require_room_for_outputs(
    folder: OutputFolder, models: Sequence[ModelUnderTest], targets: Sequence[str]
) -> None:
    """Raise InputError, before the work, if saving would lose an input or a file of the user's."""
    named = targets if targets[1:] else [""]
    stems = _stems([(model.name, model.sweep, target) for target in named for model in models])
    for own in _folders_for(folder, stems):
        if own.path.is_dir():
            own.require_room(INPUTS, EXPECTED)


def file_stems(results: Sequence[TensorResult]) -> list[str]:
    """Return one for each result, safe as a file name."""
    name_targets = any(result.workload.session.names_target for result in results)
    runs = (result.run for result in results)
    return _stems([(run.name, run.sweep, run.target if name_targets else "") for run in runs])


def _stems(results: Sequence[tuple[str, SweepPoint | None, str | None]]) -> list[str]:
    # The name of a part follows the suffix, in brackets.
    suffix = re.compile(rf"({'|'.join(map(re.escape, model_suffixes()))})(?=$| \()")
    stems = []
    for name, sweep, target in results:
        model, size = (sweep.model, sweep.label) if sweep else (name, "")
        stems.append(_plain("-".join(filter(None, [suffix.sub("", model), size, target]))))
    return [stem.replace(" #", "-") for stem in numbered(stems)]


def _folders_for(folder: OutputFolder, stems: Sequence[str]) -> list[OutputFolder]:
    """Several results each get a folder of their own."""
    return [replace(folder, path=folder.path / stem) if stems[1:] else folder for stem in stems]


def _plain(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[-MAX_STEM:] or "model"


def _save_samples(folder: Path, samples: Sequence[Sample]) -> None:
    folder.mkdir()
    digits = max(2, len(str(len(samples) - 1)))
    for index, sample in enumerate(samples):
        write_archive(folder / f"sample_{index:0{digits}}.npz", sample)


def _describe(
    result: TensorResult, path: Path, artifact: Artifact, output_check: OutputCheck, check: Check
) -> Description:
    facts = artifact.model.facts
    inputs = [
        Port(
            b.target.name,
            b.target.dtype,
            b.shape,
            b.layout,
            b.target.quantization,
            b.source.name,
            b.axes,
        )
        for b in artifact.bindings
    ]
    sources = {match.name: (name, match.axes) for name, match in output_check.matches.items()}
    outputs = []
    for tensor in facts.outputs:
        values = output_check.stored_outputs.get(tensor.name)
        if values is None:
            continue
        source, axes = sources.get(tensor.name, (None, ()))
        inverse = tuple(sorted(range(len(axes)), key=axes.__getitem__)) or None
        dtype = "string" if values.dtype == "O" else values.dtype.name
        outputs.append(
            Port(tensor.name, dtype, values.shape, None, tensor.quantization, source, inverse)
        )
    model, matches = result.workload.model, output_check.matches
    labels = model.facts.labels or model.reference_facts.labels
    meaning = for_conversion(
        result.run.contract or model.contract,
        {b.source.name: b.target.name for b in artifact.bindings},
        {name: match.name for name, match in matches.items()},
        [name for name, match in matches.items() if [*match.axes] != sorted(match.axes)],
    )
    meaning = exported_contract.with_side_files(meaning, labels, path.parent)
    source_file, digest = result.run.source, result.workload.model.source.model.sha256
    return Description(
        path.name,
        facts.format,
        source_file,
        digest,
        result.run.part,
        artifact.route,
        check,
        inputs,
        outputs,
        meaning,
        labels,
    )
