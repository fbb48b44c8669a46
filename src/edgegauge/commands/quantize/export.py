"""`--export`: the recommended file, what rebuilds it, and the command that scores it again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgegauge.accuracy.dataset import DataFlags, EvalDataset
from edgegauge.commands.quantize.variants import Quantized
from edgegauge.contract.exported import LABELS
from edgegauge.engine.repeat import repeat_command
from edgegauge.engine.tensors.export import export_models, file_stems
from edgegauge.engine.tensors.workload import TensorResult
from edgegauge.files.output_folder import OutputFolder
from edgegauge.flags.commands import EVALUATE
from edgegauge.record.schema import Record

KEPT_FLAGS = {"data", "target", "mean", "std", *DataFlags.__optional_keys__}


def export_winner(
    record: Record, result: TensorResult, winner: Quantized, folder: OutputFolder
) -> Path | None:
    """Return the exported file, or None if it could not be written."""

    def add_sources(path: Path) -> None:
        source = winner.float_file.model.copy_to(path.parent, "float")
        winner.build.write(path.parent, source.name, path.name)

    stem = f"{file_stems([result])[0]}-{winner.checked.variant}"
    export_models(record, result, folder, stem, [winner.checked], add_sources)
    exported = result.rows[winner.checked].exported
    return Path(exported) if exported else None


def eval_command(
    path: Path, result: TensorResult, winner: Quantized, data: EvalDataset, given: Mapping[str, Any]
) -> list[str]:
    """Return the command, with all that the source model knew and the quantised file does not."""
    assert winner.checked.setup
    flags = {key: value for key, value in given.items() if key in KEPT_FLAGS}
    flags |= {"models": [path], "runtimes": [winner.checked.candidate.text]}
    if not flags.get("labels") and result.workload.model.facts.labels:
        flags["labels"] = path.with_name(LABELS)
    flags["shapes"] = {
        each.target.name: each.shape
        for each in winner.checked.setup.artifact.bindings
        if each.target.shape != each.shape
    }
    if data.feeder.has_pixels:
        used = data.feeder.preprocessing
        flags["mean"], flags["std"] = used.normalisation(data.feeder.tensors[0]) or ((), ())
        flags |= {"bgr": used.bgr, "crop": used.crop, "resize": used.resize, "filter": used.filter}
    return repeat_command("eval", EVALUATE, flags)
