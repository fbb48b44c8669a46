"""From the names that the user gave to models with their shapes fixed."""

import os
from collections.abc import Sequence

from edgegauge.engine.options import ModelOptions, PathText
from edgegauge.engine.session import Progress, silent
from edgegauge.engine.sweep import Point
from edgegauge.engine.tensors.captures import OpenedCapture, capture_among
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.naming import distinct_names
from edgegauge.errors import InputError
from edgegauge.formats.shapes import Shape
from edgegauge.record.schema import SweepPoint
from edgegauge.sources.resolve import resolve, resolve_all

Models = PathText | Sequence[PathText]


def read_models(
    models: Models, options: ModelOptions, progress: Progress | None
) -> list[ModelUnderTest]:
    return read_sweep(models, [(Point(options.shapes, options.dims), options)], progress)


def read_sweep(
    models: Models,
    points: Sequence[tuple[Point, ModelOptions]],
    progress: Progress | None,
    *,
    opens_bundles: bool = False,
) -> list[ModelUnderTest]:
    """Return each model at each point. Those of one size are neighbours, as a gate needs them.

    All are read now, so that a flaw in the last does not waste the measuring of the others.
    With `opens_bundles`, a bundle stands for all the models in it.
    """
    sources = []
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        if os.fspath(model).lower().endswith(".toml"):
            raise InputError(
                f"{model} is a suite. Give it alone, to `edgegauge run` or run_suite()."
            )
        (progress or silent)(f"reading {os.fspath(model)}", None)
        signature = points[0][1].signature
        sources += resolve_all(model, signature) if opens_bundles else [resolve(model, signature)]
    if not sources:
        raise InputError("there is no model to run. Name a file, or zoo:mobilenet_v2.")
    named = capture_among(points[0][1].inputs)
    if named and (points[0][1].shapes or points[0][1].dims):
        raise InputError("--shape and --dim do not go with a capture, whose calls have their own.")
    opened = named and OpenedCapture(named)
    found = [
        ModelUnderTest(
            source,
            point.name_for(name),
            options,
            point.describe(name),
            opened.inputs_for(source, None) if opened else None,
        )
        for point, options in points
        for source, name in zip(sources, distinct_names(sources), strict=True)
    ]
    require_distinct_sizes(found)
    return found


def require_distinct_sizes(models: Sequence[ModelUnderTest]) -> None:
    """A sweep whose sizes another flag overrides would chart one size under several names."""
    seen: dict[tuple[str, tuple[Shape, ...]], SweepPoint] = {}
    for model in models:
        if point := model.sweep:
            earlier = seen.setdefault((point.model, (*model.fixed.shapes.values(),)), point)
            if earlier is not point:
                raise InputError(
                    f"{point.model}: {earlier.label} and {point.label} give the same input shapes. "
                    "Leave out the --shape or --input that fixes the swept size."
                )
