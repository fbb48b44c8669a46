"""An export's contract.json, and how its inputs differ from those of the user's model."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import asdict

from edgegauge.contract.exported import with_own_tokenizer
from edgegauge.contract.renaming import for_conversion
from edgegauge.formats.contract import Contract, TaskMeaning
from edgegauge.formats.facts import Quantization
from edgegauge.record.export import Port, RowFile, Steps, Usage
from edgegauge.record.llm import LanguageResult
from edgegauge.record.schema import Check, ModelRun, Row


class Settings(Struct, kw_only=True):
    runtime: str
    version: str | None
    backend: str
    threads: int | None
    cores: list[int]
    options: dict[str, str]
    # The `-r` text that repeats it, and where it was measured.
    candidate: str
    target: str


class _Origin(Struct, kw_only=True):
    """What every description starts with."""

    file: str
    format: str
    source: str
    source_sha256: str | None
    # What the file holds, where that is not the whole source, e.g. "encoder".
    part: str | None
    route: list[str]
    check: Check
    settings: Settings


class Description(_Origin, kw_only=True):
    inputs: list[Port]
    outputs: list[Port]
    # What those take and give.
    meaning: Contract
    # As they were measured, in the names and layouts of the ports' `source` tensors.
    preprocessing: Steps | None
    decoding: TaskMeaning
    labels: list[str]
    class_names: list[str]


class LanguageDescription(_Origin, kw_only=True):
    # Its weights, its quality and its rates.
    measured: LanguageResult | None


def describe_language_model(
    model: ModelRun, row: Row, file: RowFile, name: str
) -> LanguageDescription:
    return LanguageDescription(**asdict(_origin(model, row, file, name)), measured=row.llm)


def describe(model: ModelRun, usage: Usage, row: Row, file: RowFile, name: str) -> Description:
    """`name` is that of the exported file."""
    contract = model.contract or Contract()
    outputs = {port.source: port for port in file.outputs if port.source is not None}
    meaning = for_conversion(
        contract,
        {port.source: port.name for port in file.inputs if port.source is not None},
        {source: port.name for source, port in outputs.items()},
        [source for source, port in outputs.items() if _is_moved(port)],
    )
    return Description(
        **asdict(_origin(model, row, file, name)),
        inputs=file.inputs,
        outputs=file.outputs,
        meaning=with_own_tokenizer(meaning, is_copied=bool(usage.tokenizer)),
        preprocessing=usage.steps,
        decoding=contract.task,
        labels=usage.labels,
        class_names=usage.class_names,
    )


def _origin(model: ModelRun, row: Row, file: RowFile, name: str) -> _Origin:
    return _Origin(
        file=name,
        format=file.format,
        source=model.source,
        source_sha256=model.sha256,
        part=model.part,
        route=row.route,
        check=row.check,
        settings=_settings(row, file),
    )


def _settings(row: Row, file: RowFile) -> Settings:
    return Settings(
        runtime=row.runtime,
        version=row.version,
        backend=file.backend,
        threads=file.threads,
        cores=file.cores,
        options=file.options,
        candidate=row.candidate,
        target=row.target,
    )


def input_changes(file: RowFile) -> list[str]:
    """Return a text for each input that an application must fill in another way than before."""
    found = ((port.source, "; ".join(_changes(port))) for port in file.inputs)
    return [f'"{name}": {changes}' for name, changes in found if changes]


def _changes(port: Port) -> Iterator[str]:
    if not (source := port.source_tensor):
        return
    before, after = (_type(each.dtype, each.quantization) for each in (source, port))
    is_stored_alike = source.dtype == port.dtype and not (source.quantization and port.quantization)
    if before != after and not is_stored_alike:
        yield f"{before} became {after}"
    if _is_moved(port) or source.shape != port.shape:
        before, after = (
            f"{each.layout or ''}[{','.join(map(str, each.shape))}]" for each in (source, port)
        )
        order = f", with its axes in the order {port.source_axes}"
        yield f"{before} became {after}{order if _is_moved(port) and not port.layout else ''}"
    axes, old, new = port.source_axes or (), source.declared_shape, port.declared_shape
    if old and new and len(old) == len(axes):
        # A converter that drops an axis drops the batch, and keeps the others in order.
        now = dict(zip(axes[::-1], new[::-1], strict=False))
        fixed = [
            f"{'axis ' + str(axis) if size == '?' else size} is now fixed at {source.shape[axis]}"
            for axis, size in enumerate(old)
            if isinstance(size, str) and not isinstance(now.get(axis), str)
        ]
        yield from fixed
    if port.name != port.source:
        yield f'it is now named "{port.name}"'


def _type(dtype: str, quantization: Quantization | None) -> str:
    if not quantization or "int" not in dtype:
        return dtype
    return f"{dtype} (scale {quantization.scale:.9g}, zero point {quantization.zero_point})"


def _is_moved(port: Port) -> bool:
    return [*(port.source_axes or ())] != sorted(port.source_axes or ())
