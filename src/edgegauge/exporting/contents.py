"""What an export's folder holds, for a model of tensors and for a language model."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from edgegauge.contract.exported import LABELS, TOKENIZER
from edgegauge.errors import InputError
from edgegauge.exporting.description import describe, describe_language_model
from edgegauge.exporting.example.chat import write_chat
from edgegauge.exporting.example.compose import Example, write_example
from edgegauge.exporting.example.page import write_page
from edgegauge.formats.contract import Contract
from edgegauge.formats.llm.facts import read_json
from edgegauge.formats.registry import FORMATS
from edgegauge.record.export import RowFile, StoredFile, Usage
from edgegauge.record.schema import ModelRun, Row

TEMPLATE = "chat_template.jinja"


class Contents(NamedTuple):
    # The file that the runtime loads, and each copy by its place in the folder.
    name: str
    copies: dict[str, StoredFile]
    description: object
    # Writes the files that are no copies into the folder, and returns notes on them.
    add_files: Callable[[Path], list[str]]
    # Gets the folder. Raises NoExampleError.
    example: Callable[[Path], Example]


def contents_of(model: ModelRun, usage: Usage, row: Row, file: RowFile, stem: str) -> Contents:
    if row.llm:
        return _of_language_model(model, row, file, stem)
    if not (model_format := FORMATS.all.get(file.format)):
        raise InputError(f'{row.id} ran a file of the format "{file.format}". Install its plug-in.')
    graph, *weights = file.files
    name = f"{stem}{model_format.suffix}"
    copies = {name: graph} | ({TOKENIZER: usage.tokenizer} if usage.tokenizer else {})
    for each in weights:
        copies[str(model_format.weights_beside(Path(name)) or each.location)] = each

    notes, loaded = [], stem
    if file.compiled:
        chip = row.applied.options.get("chip")
        loaded = f"{stem}-{chip or 'compiled'}"
        copies[f"{loaded}{model_format.suffix}"] = file.compiled
        notes.append(
            f"{loaded}{model_format.suffix} is compiled for {chip or 'this chip'}, and the example "
            f"loads it. {name} is what it was made from, and is compiled at each load."
        )

    def add_labels(folder: Path) -> list[str]:
        if labels := (usage.has_given_names and usage.class_names) or usage.labels:
            (folder / LABELS).write_text("".join(f"{label}\n" for label in labels), "utf-8")
        return notes

    def example(folder: Path) -> Example:
        contract = model.contract or Contract()
        if row.worker == "script":
            return write_page(folder, row, contract, usage, name)
        return write_example(row, contract, usage, loaded)

    return Contents(name, copies, describe(model, usage, row, file, name), add_labels, example)


def _of_language_model(model: ModelRun, row: Row, file: RowFile, stem: str) -> Contents:
    """A folder's files, and a split file's parts, find each other by their names."""
    assert row.llm
    copies = {each.location or "": each for each in file.files}
    name = next(iter(copies))
    if file.format == "gguf" and row.route:
        own = f"{stem}-{row.llm.scheme}.gguf"
        copies, name = {own: copies.pop(name), **copies}, own
    description = describe_language_model(model, row, file, name)
    return Contents(
        name, copies, description, _add_template, lambda _: write_chat(row, name, copies)
    )


def _add_template(folder: Path) -> list[str]:
    """Older checkpoints keep the chat template among other settings."""
    if (folder / TEMPLATE).exists() or not (folder / TOKENIZER).exists():
        return []
    for path in filter(
        Path.exists, (folder / "chat_template.json", folder / "tokenizer_config.json")
    ):
        found = read_json(path).get("chat_template")
        if isinstance(found, list):
            found = next((each["template"] for each in found if each["name"] == "default"), None)
        if found:
            (folder / TEMPLATE).write_text(found, "utf-8")
            return []
    return ["The model has no chat template, so the example only goes on with a text."]
