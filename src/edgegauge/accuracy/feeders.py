"""Opens the data for a model, and chooses how its samples reach the model's inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from edgegauge.data.columns import JSON_SUFFIXES
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import Feeder
from edgegauge.data.labelled.files import is_audio_name
from edgegauge.data.labelled.label_list import NoFilesError, lists_files
from edgegauge.data.labelled.table_sets import (
    find_feature_table,
    may_list_files,
    read_feature_table,
    read_text_set,
)
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.data.signatures import HEAD_BYTES, readable_content
from edgegauge.data.text.sentences import holds_sentences
from edgegauge.engine.tensors.encoders import takes_text
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.formats.facts import Tensor

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".dat")


def open_for(
    model: ModelUnderTest,
    path: Path,
    label_column: str | None,
    open_files: Callable[[], Dataset],
) -> Dataset:
    """Read a table that holds the samples themselves, or else call `open_files`."""
    suffix, tensors = path.suffix.lower(), model.fixed.tensors
    if not path.is_file() or suffix not in (*TABLE_SUFFIXES, *JSON_SUFFIXES):
        return open_files()
    note_read(path)
    if lists_files(path) and not model.options.text_column:
        return open_files()
    if _holds_text_for(model, path):
        return read_text_set(path, model.options.text_column, label_column)
    if tensors[1:]:
        return open_files()
    sizes = [(tensor.shape or ("?",))[-1] for tensor in model.reference_facts.outputs]
    classes = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], int) else None
    # A .json file may be COCO's, and a few columns of numbers may list files by their numbers.
    features = None if suffix == ".json" else find_feature_table(path)
    if features and not may_list_files(features, tensors[0]):
        return read_feature_table(features, tensors[0], label_column, classes)
    try:
        return open_files()
    except NoFilesError:
        if not features:
            raise
    return read_feature_table(features, tensors[0], label_column, classes)


def _holds_text_for(model: ModelUnderTest, path: Path) -> bool:
    if not takes_text(model.contract, model.options):
        return False
    has_strings = any(tensor.dtype == "string" for tensor in model.fixed.tensors)
    return bool(model.options.text_column) or has_strings or holds_sentences(path)


def feeder_for(
    model: ModelUnderTest,
    dataset: Dataset,
    preprocessing: Preprocessing,
    raw_type: str | None,
    siblings: Sequence[Tensor] = (),
    *,
    lengths_from: int = 0,
) -> Feeder:
    """Open lengths grow to fit the first `lengths_from` sentences, recordings or lines."""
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
    elif lengths_from:
        model.fit_lines([Path(path) for path in dataset.paths[:lengths_from] if path])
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
