"""The names of exported files, from the names of their models."""

import re
from collections.abc import Sequence

from edgegauge.engine.names import numbered
from edgegauge.exporting.folder import plain_stem
from edgegauge.formats.registry import model_suffixes
from edgegauge.record.schema import ModelRun, Record, SweepPoint


def stems_of(models: Sequence[tuple[str, SweepPoint | None, str | None]]) -> list[str]:
    """Return a distinct stem for each name, point of a sweep and target."""
    # The name of a part follows the suffix, in brackets.
    suffix = re.compile(rf"({'|'.join(map(re.escape, model_suffixes()))})(?=$| \()")
    stems = []
    for name, sweep, target in models:
        model, size = (sweep.model, sweep.label) if sweep else (name, "")
        stems.append(plain_stem("-".join(filter(None, [suffix.sub("", model), size, target]))))
    return [stem.replace(" #", "-") for stem in numbered(stems)]


def model_stems(record: Record) -> list[str]:
    def target(model: ModelRun) -> str | None:
        return model.target if len({each.target for each in record.models}) > 1 else None

    return stems_of([(model.name, model.sweep, target(model)) for model in record.models])
