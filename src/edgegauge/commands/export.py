"""`--export` and `--save-outputs`: the files that a run leaves for the user."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from edgegauge.check.output_check import OutputCheck
from edgegauge.convert.artifact import Artifact
from edgegauge.data.tensor_files import write_archive
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.model import numbered
from edgegauge.engine.rows import ModelResult
from edgegauge.formats.facts import Quantization
from edgegauge.formats.registry import model_suffixes
from edgegauge.record.files import write_atomically
from edgegauge.record.schema import Check, Record
from edgegauge.worker.tensors import Sample

MAX_STEM = 100


class Port(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: str | None
    quantization: Quantization | None
    # The tensor of the source model that it stands for, and that tensor's axes in this one's order.
    source: str | None
    source_axes: tuple[int, ...] | None


class Contract(msgspec.Struct):
    file: str
    format: str
    source: str
    source_sha256: str
    route: tuple[str, ...]
    check: Check
    inputs: list[Port]
    outputs: list[Port]


def write_files(
    record: Record, results: Sequence[ModelResult], export: Path | None, outputs: Path | None
) -> None:
    """A file that cannot be written raises nothing: the measurements must still reach the user."""
    for result, stem in zip(results, file_stems(results), strict=True):
        try:
            if export:
                export_models(result, export, stem, result.rows)
            if outputs:
                save_outputs(result, outputs / stem if len(results) > 1 else outputs)
        except OSError as error:
            record.errors.append(
                f"{error.filename or export or outputs} could not be written: {error.strerror}."
            )


def export_models(
    result: ModelResult, folder: Path, stem: str, chosen: Iterable[CheckedCandidate]
) -> None:
    """Each converted or repaired file that passed, in a folder of its own with its contract."""
    exported: dict[str, Path] = {}
    for checked in chosen:
        row, setup, output_check = result.rows[checked], checked.setup, checked.output_check
        if row.status != "ok" or not setup or not output_check:
            continue
        artifact, model = setup.artifact, setup.artifact.model
        if not artifact.route or not result.job.model.facts.has_weights:
            continue
        if model.sha256 not in exported:
            name = f"{stem}-{'repaired' if row.repaired else model.facts.format}"
            taken = [path.parent.name for path in exported.values()]
            home = folder / _plain(numbered([*taken, name])[-1])
            home.mkdir(exist_ok=True)
            exported[model.sha256] = path = model.copy_to(home, stem)
            contract = _contract(result, path, artifact, output_check)
            text = msgspec.json.format(msgspec.json.encode(contract))
            write_atomically(home / "contract.json", text + b"\n")
        row.exported = str(exported[model.sha256])


def save_outputs(result: ModelResult, folder: Path) -> None:
    """Laid out so that `--input` and `--expect` read the folders back."""
    reference = result.reference
    if not reference.samples:
        return
    _save_samples(folder / "inputs", reference.samples)
    if reference.expectation:
        _save_samples(folder / "expected", reference.expectation.outputs)
    for checked, row in result.rows.items():
        if (output_check := checked.output_check) and output_check.stored_outputs:
            name = row.id.removeprefix(result.job.model.name).removesuffix(f"@{row.target}")
            _save_samples(folder / _plain(name), output_check.outputs)


def file_stems(results: Sequence[ModelResult]) -> list[str]:
    """One for each, safe as a file name."""
    suffix = re.compile(f"({'|'.join(map(re.escape, model_suffixes()))})$")
    stems, name_targets = [], any(result.job.names_target for result in results)
    for model in (result.run for result in results):
        name, size = (model.sweep.model, model.sweep.label) if model.sweep else (model.name, "")
        parts = [suffix.sub("", name), size, model.target if name_targets else ""]
        stems.append(_plain("-".join(filter(None, parts))))
    return [stem.replace(" #", "-") for stem in numbered(stems)]


def _plain(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[-MAX_STEM:] or "model"


def _save_samples(folder: Path, samples: Sequence[Sample]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier run's extra samples would be read back as if they were this one's.
    for stale in folder.glob("sample_[0-9][0-9].npz"):
        stale.unlink()
    for index, sample in enumerate(samples):
        write_archive(folder / f"sample_{index:02}.npz", sample)


def _contract(
    result: ModelResult, path: Path, artifact: Artifact, output_check: OutputCheck
) -> Contract:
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
    source_file, digest = result.run.source, result.job.model.source.model.sha256
    return Contract(
        path.name,
        facts.format,
        source_file,
        digest,
        artifact.route,
        output_check.check,
        inputs,
        outputs,
    )
