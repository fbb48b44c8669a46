"""Reads a form's files as its job would, so that a plain mistake does not wait in the queue."""

import os
from pathlib import Path
from typing import Any, Unpack

from edgegauge.engine.options import ModelFlags, sweep_options
from edgegauge.engine.records import new_record
from edgegauge.engine.tensors.reading import Models, read_sweep
from edgegauge.errors import InputError
from edgegauge.files.guard import noting_reads
from edgegauge.record.schema import Record
from edgegauge.report.text import listed


def vet(models: Models, folder: str, **flags: Unpack[ModelFlags]) -> Record:
    """Raises InputError, also for a file in `folder` that nothing reads. It runs no model."""
    with noting_reads() as noted:
        used: list[Any] = []
        for each in read_sweep(models, sweep_options(**flags), None, opens_bundles=True):
            model, facts = each.source.model, each.source.model.facts
            used += [model.path, each.source.bundle, *facts.side_files, *facts.declared.tokenizers]
            used += [model.path.parent / name for name in model.companions]
    read = {os.path.normpath(path) for path in (*used, *noted) if path}
    sent = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    if unused := [path for path in sent if str(path) not in read]:
        names = listed([str(Path(*path.relative_to(folder).parts[1:])) for path in unused])
        is_beside_model = unused[0].relative_to(folder).parts[0] == "model"
        advice = ", or choose an input under Inputs" if is_beside_model else ""
        raise InputError(f"the job would not use {names}. Leave that out{advice}.")
    return new_record(Record, None)
