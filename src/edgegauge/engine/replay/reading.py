"""Reads the models of a command that can replay a capture."""

import os
from collections.abc import Sequence
from dataclasses import replace

from edgegauge.engine.names import numbered
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.session import Progress, silent
from edgegauge.engine.tensors.captured import CapturedInputs
from edgegauge.engine.tensors.captures import (
    CaptureName,
    OpenedCapture,
    capture_among,
    capture_named,
    replay_seconds,
)
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.naming import distinct_names
from edgegauge.engine.tensors.reading import Models
from edgegauge.errors import InputError
from edgegauge.record.timing import Timing
from edgegauge.sources.resolve import Source, resolve

Found = list[tuple[Source, CapturedInputs]]


def read_replays(
    models: Models,
    options: ModelOptions,
    timing: Timing,
    progress: Progress | None,
    *,
    as_jobs: bool = True,
) -> list[ModelUnderTest]:
    """Return the models, each with the calls that it gets, or nothing if no capture is named.

    With `as_jobs`, the models of a whole capture are measured together.
    """
    paths = [models] if isinstance(models, str | os.PathLike) else list(models)
    seconds = replay_seconds(timing.time)
    given = capture_among(options.inputs)
    named = [capture_named(path) for path in paths]
    # A model's file in a capture may be run on other inputs.
    captures = [each for each in named if each and not (each.model and options.inputs is not None)]
    if not (given or captures):
        return []
    _require_plain_timing(options, timing, has_other_inputs=bool(captures))
    (progress or silent)(f"reading {(given or captures[0]).text}", None)
    files = [path for path, name in zip(paths, named, strict=True) if name not in captures]
    sources = [resolve(path, options.signature) for path in files]
    if given:
        opened = OpenedCapture(given)
        found = [(source, opened.inputs_for(source, seconds)) for source in sources]
    elif sources:
        found = _swapped(captures, sources, seconds, is_capture_first=named[0] is not None)
    else:
        found = []
        for name in captures:
            opened, is_job = OpenedCapture(name), as_jobs and not name.model
            found += opened.as_job(seconds) if is_job else opened.one_by_one(seconds)
    return [
        ModelUnderTest(source, name, _options_for(source, options), captured=captured)
        for (source, captured), name in zip(found, _names(found), strict=True)
    ]


def _swapped(
    captures: Sequence[CaptureName],
    sources: Sequence[Source],
    seconds: float,
    *,
    is_capture_first: bool,
) -> Found:
    """Return the models beside the captured one whose place they take."""
    if captures[1:]:
        raise InputError(
            f"{sources[0].name} would get the calls of one capture, and several are named. Name "
            "one capture, or only captures."
        )
    opened = OpenedCapture(captures[0])
    entry, *others = dict.fromkeys(map(opened.entry_for, sources))
    if others:
        raise InputError(
            f"these models take the places of {entry.name} and {others[0].name}. Swap one model "
            "at a time, or capture the program again with both."
        )
    own = [opened.own_model(entry, seconds)]
    new = [(source, opened.inputs_for(source, seconds)) for source in sources]
    return own + new if is_capture_first else new + own


def _names(found: Found) -> list[str]:
    jobs = list(dict.fromkeys(each.job for _, each in found if each.job))
    for job, name in zip(jobs, numbered([job.name for job in jobs]), strict=True):
        job.name = name
    if not jobs[1:]:
        return distinct_names([source for source, _ in found])
    return numbered([f"{c.job.name}/{s.name}" if c.job else s.name for s, c in found])


def _options_for(source: Source, options: ModelOptions) -> ModelOptions:
    signature = source.model.facts.signature if source.model.facts.signatures[1:] else None
    return replace(options, inputs=None, signature=signature)


def _require_plain_timing(options: ModelOptions, timing: Timing, *, has_other_inputs: bool) -> None:
    """Raise InputError for a flag that contradicts the calls which the program made."""
    flags = {
        "--input": has_other_inputs and options.inputs is not None,
        "--shape": options.shapes,
        "--dim": options.dims,
        "--expect": options.expect is not None,
        "--warmup": timing.warmup is not None,
        "--max-runs": timing.max_runs,
        "--rate": timing.rate,
        "--sustain": timing.sustain,
    }
    if used := [flag for flag, value in flags.items() if value]:
        raise InputError(
            f"{used[0]} does not go with a capture, which is replayed with the program's own "
            "calls and inputs. Leave it out."
        )
