"""Opens the data for a model, and chooses how its samples reach the model's inputs."""

from collections.abc import Sequence
from pathlib import Path

from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.labelled.files import is_audio_name
from edgegauge.data.labelled.table_sets import read_feature_table, read_text_set
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.data.signatures import HEAD_BYTES, readable_content
from edgegauge.data.text.sentences import holds_sentences
from edgegauge.engine.tensors.encoders import takes_text
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")


def read_sentence_set(
    model: ModelUnderTest, path: Path, label_column: str | None
) -> Dataset | None:
    """Return None unless the model takes text alone and the file is a table of words."""
    is_table = path.is_file() and path.suffix.lower() in TABLE_SUFFIXES
    column = model.options.text_column
    if not is_table or not takes_text(model.contract, model.options):
        return None
    has_strings = any(tensor.dtype == "string" for tensor in model.fixed.tensors)
    if not column and not has_strings and not holds_sentences(path):
        return None
    return read_text_set(path, column, label_column)


def read_feature_set(model: ModelUnderTest, path: Path, label_column: str | None) -> Dataset | None:
    """Return None unless the model has one input and the file is a table of numbers."""
    if not path.is_file() or model.fixed.tensors[1:]:
        return None
    sizes = [(tensor.shape or ("?",))[-1] for tensor in model.reference_facts.outputs]
    classes = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], int) else None
    return read_feature_table(path, model.fixed.tensors[0], label_column, classes)


def feeder_for(
    model: ModelUnderTest,
    dataset: Dataset,
    preprocessing: Preprocessing,
    raw_type: str | None,
    siblings: Sequence[Tensor] = (),
    *,
    lengths_from: int = 0,
) -> Feeder:
    """The model's open lengths grow to fit the first `lengths_from` sentences or recordings."""
    encoder = None
    if dataset.texts or _holds_recordings(dataset):
        if states := [n for n, each in model.contract.of_kind("state").items() if each.fed_by]:
            raise InputError(
                f'it streams (input "{states[0]}" takes its state), so it answers for each frame, '
                f"and {dataset.source} has one label for a whole sample. Use `run --input`, or "
                "`quantize --calibration`, which need no labels."
            )
        encoder = model.encoder_for("text" if dataset.texts else "audio")
        recordings = [Path(path) for path in dataset.paths[:lengths_from] if path]
        if lengths_from:
            model.lengthen(encoder.shapes_for(dataset.texts[:lengths_from] or recordings))
    return Feeder(dataset, model.fixed.tensors, preprocessing, raw_type, siblings, encoder)


def _holds_recordings(dataset: Dataset) -> bool:
    paths = list(filter(None, dataset.paths))
    if 2 * sum(map(is_audio_name, paths)) > len(paths):
        return True
    try:
        with open(paths[0], "rb") as file:
            return (
                not is_audio_name(paths[0]) and readable_content(file.read(HEAD_BYTES)) == "audio"
            )
    except (OSError, IndexError):
        return False
