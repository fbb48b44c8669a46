"""`quantize`: should this model be quantised, how, and for which runtime?"""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, split_flags
from edgegauge.commands.quantize.advice import summarize_search
from edgegauge.commands.quantize.emulated import EmulatedSearch, is_emulated
from edgegauge.commands.quantize.export import eval_command, export_winner
from edgegauge.commands.quantize.finalists import FinalistTuner
from edgegauge.commands.quantize.samples import gather_samples
from edgegauge.commands.quantize.screening import Screener, own_recipes_for
from edgegauge.commands.quantize.search import VariantSearch
from edgegauge.commands.quantize.variants import VariantMaker
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.convert.quantizers.registry import RECIPES
from edgegauge.engine.guarded import guarded
from edgegauge.engine.limits import read_limits
from edgegauge.engine.options import ModelOptions, PathText, as_list, make_folder
from edgegauge.engine.records import Invocation
from edgegauge.engine.replay.reading import read_replays
from edgegauge.engine.replay.workload import replay_workloads
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.captures import capture_named
from edgegauge.engine.tensors.export import export_models, file_stems
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.errors import InputError
from edgegauge.flags.commands import QUANTIZE_OBJECTIVE
from edgegauge.record.quantization import Advice
from edgegauge.record.schema import Quantizing
from edgegauge.record.timing import Timing
from edgegauge.runtimes.candidates import Candidate, Threads, named_for, parse_threads
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal
from edgegauge.search.settings.space import parse_scopes


@guarded
def quantize(
    model: PathText,
    runtimes: str | Sequence[str] = (),
    *,
    calibration: PathText | None = None,
    data: PathText | None = None,
    objective: Literal["median", "size"] = "median",
    max_latency: float | str | None = None,
    max_size: int | str | None = None,
    max_memory: int | str | None = None,
    max_accuracy_drop: float | None = None,
    recipes: str | Sequence[str] = (),
    keep_float: str | Sequence[str] = (),
    target: str = "local",
    threads: Threads | None = None,
    cpus: str | None = None,
    time: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Quantizing:
    """Makes, checks, scores and times quantised variants. The record's `advice` has the answer.

    `max_accuracy_drop` is in percentage points, and `keep_float` holds patterns for the names of
    layers. Otherwise it is like `evaluate`.
    """
    call = Invocation(Quantizing, quantize, locals())
    QUANTIZE_OBJECTIVE.check(objective)
    goal = Goal(objective, read_limits(max_latency, max_size, max_memory, max_accuracy_drop))
    if unknown := flags.keys() & {"inputs", "expect", "reference"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    chosen = _recipes_named(as_list(recipes))
    counts = None if threads is None else parse_threads(threads)
    # The variants are compared at the first count, and the finalists try the others.
    first_count = (counts[0] or "auto") if counts else None
    targets, request = parse_request(target, runtimes, first_count, cpus)
    if targets[1:]:
        raise InputError("quantize answers for one device. Name one --target.")
    scopes = parse_scopes(
        named_for(targets, as_list(runtimes)), counts, cpus, remote=targets[0].is_remote
    )
    if calibration is None and capture_named(model):
        calibration = model
    options, reading = split_flags(flags, has_data=data is not None or calibration is not None)
    read = _read_model(model, calibration if data is None else None, options, call.timing, progress)
    runtime_names = {scope.candidate.runtime.family for scope in scopes}
    usable = [r for r in chosen if not scopes or r.quantizer.runtime in runtime_names]
    calibrates = any(recipe.calibrates for recipe in usable)
    samples = gather_samples(read, calibration, data, reading, calibrates=calibrates)
    read.options = replace(
        read.options, has_data=bool(read.user_samples and not read.example.samples)
    )
    folder, record = make_folder("--export", export), call.record
    limit = AccuracyLimit(read, samples.scoring, max_accuracy_drop, "float model")
    advice = record.advice = Advice(max_accuracy_drop=limit.points, objective=objective)
    advice.calibration_samples = len(samples.calibration)
    searches: list[VariantSearch | EmulatedSearch] = []

    def measure(workload: TensorWorkload) -> TensorResult:
        architecture = workload.session.device.machine.architecture
        workload.takes_untimed = is_emulated(workload.candidates, architecture, goal)
        workload.candidates = _with_float_baseline(workload.candidates)
        workload.compute_reference()
        maker = VariantMaker(workload, as_list(keep_float))
        screener = Screener(maker, samples, limit, chosen, goal)
        if workload.takes_untimed:
            searches.append(emulated := EmulatedSearch(workload, screener, limit, goal))
            workload.session.attempt(emulated.run)
            return emulated.summarize(advice)
        tuner = FinalistTuner(workload, limit, goal, scopes, counts)
        searches.append(search := VariantSearch(screener, tuner))
        workload.session.attempt(search.run)
        return summarize_search(search, advice)

    workloads = replay_workloads([read], request)
    measured = call.measure(targets, workloads, each_model(measure), options, limits=goal.limits)
    if samples.scoring:
        limit.evaluator.add_to(record, measured, limit.baseline)
    advice.finished = not (record.interrupted or record.errors)
    if not advice.finished:
        _withdraw(advice)
    elif folder and (winner := searches[0].winner):
        path = export_winner(record, measured[0], winner, folder)
        if path and samples.scoring and data is not None:
            advice.eval_command = eval_command(
                path, measured[0], winner, samples.scoring, call.given
            )
    elif folder and (baseline := searches[0].recommended) and not record.unconfirmed:
        export_models(record, measured[0], folder, file_stems(measured)[0], [baseline.checked])
    if folder and not record.errors and not any(row.exported for row in record.rows):
        record.warnings.append("--export: nothing was written, since nothing is recommended.")
    return call.conclude()


def _read_model(
    model: PathText,
    calibration: PathText | None,
    options: ModelOptions,
    timing: Timing,
    progress: Progress | None,
) -> ModelUnderTest:
    """A model that is calibrated and scored on a capture is also timed on its calls."""
    if calibration is None or not capture_named(calibration):
        return read_models(model, options, progress)[0]
    if capture_named(calibration) != capture_named(model):
        options = replace(options, inputs=calibration)
    first, *others = read_replays(model, options, timing, progress, as_jobs=False)
    if others:
        folders = (str(each.source.model.path.parent) for each in (first, *others))
        raise InputError(
            f"{model} has {1 + len(others)} models, and quantize takes one. Name one of "
            f"{', '.join(map(os.path.relpath, folders))}."
        )
    return first


def _with_float_baseline(candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Add the CPU where only NPUs are named, whose float rows are no measure of accuracy."""
    if not candidates or not all(map(own_recipes_for, candidates)):
        return candidates
    return [Candidate(candidates[0].runtime), *candidates]


def _withdraw(advice: Advice) -> None:
    """Take back the advice of a stopped search, which proves nothing."""
    advice.winner = advice.nearest = advice.ratio = advice.low = advice.high = None
    advice.obstacles = []


def _recipes_named(names: Sequence[str]) -> list[Recipe]:
    known = sorted({recipe.name for recipe in RECIPES})
    if unknown := [name for name in names if name not in known]:
        raise InputError(f'--recipe cannot be "{unknown[0]}". Choose from {", ".join(known)}.')
    return [recipe for recipe in RECIPES if recipe.name in (names or known)]
