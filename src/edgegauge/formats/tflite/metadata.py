"""The descriptions, normalisation and label files that a .tflite file may carry."""

import zipfile
from typing import Any

from msgspec.structs import replace

from edgegauge.formats import ultralytics
from edgegauge.formats.facts import Facts
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.mapped_zip import open_zip

# Field numbers of the TFLite metadata schema.
MODEL_TEXTS = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5}
MODEL_SUBGRAPHS, SUBGRAPH_INPUTS, TENSOR_PROCESS_UNITS = 3, 2, 4
UNIT_TYPE, UNIT_OPTIONS, NORMALIZATION, MEAN, STD = 0, 1, 1, 0, 1
LABEL_FILE_BYTES = 4 << 20


def add_to(facts: Facts, producer: str, entries: dict[str, memoryview], data: Any) -> None:
    if producer:
        facts.metadata["producer"] = producer
    if "min_runtime_version" in entries:
        version = bytes(entries["min_runtime_version"]).rstrip(b"\0")
        facts.metadata["min_runtime_version"] = version.decode("utf-8", "replace")
    if entries.get("TFLITE_METADATA"):
        model = FlatTable.root(bytes(entries["TFLITE_METADATA"]))
        facts.metadata |= {key: model.text(n) for key, n in MODEL_TEXTS.items() if model.text(n)}
        for subgraph in model.tables(MODEL_SUBGRAPHS)[:1]:
            _add_normalization(facts, subgraph.tables(SUBGRAPH_INPUTS))
    _add_packed_files(facts, data)


def _add_normalization(facts: Facts, described: list[FlatTable]) -> None:
    for index, tensor in enumerate(described[: len(facts.inputs)]):
        for unit in tensor.tables(TENSOR_PROCESS_UNITS):
            options = unit.table(UNIT_OPTIONS)
            if options and unit.scalar(UNIT_TYPE, "int8") == NORMALIZATION:
                mean, std = options.array(MEAN, "<f4").tolist(), options.array(STD, "<f4").tolist()
                facts.inputs[index] = replace(facts.inputs[index], mean=(*mean,), std=(*std,))


def _add_packed_files(facts: Facts, data: Any) -> None:
    """Associated files are a zip archive appended to the model."""
    try:
        with open_zip(data) as archive:
            facts.packed_files = archive.namelist()
            for entry in archive.infolist():
                if "label" in entry.filename.lower() and entry.file_size <= LABEL_FILE_BYTES:
                    facts.labels = archive.read(entry).decode("utf-8-sig", "replace").splitlines()
                    return
                # Ultralytics' releases call it metadata.json or temp_meta.txt.
                if "meta" in entry.filename.lower() and entry.file_size <= LABEL_FILE_BYTES:
                    text = archive.read(entry).decode("utf-8-sig", "replace")
                    ultralytics.add_to(facts, ultralytics.parse(text))
    except (zipfile.BadZipFile, ValueError):
        return
