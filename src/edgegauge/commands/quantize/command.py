"""`quantize`: should this model be quantised, how, and for which runtime?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

from edgegauge import limits
from edgegauge.accuracy.dataset import LabelledFlags, split_flags
from edgegauge.commands.quantize.advice import recommend
from edgegauge.commands.quantize.export import eval_command, export_winner
from edgegauge.commands.quantize.judge import Judge
from edgegauge.commands.quantize.race import race
from edgegauge.commands.quantize.samples import Samples, gather_samples
from edgegauge.commands.quantize.search import Search
from edgegauge.commands.quantize.variants import Trial
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.convert.quantizers.registry import RECIPES
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import check_candidates
from edgegauge.engine.export import write_files
from edgegauge.engine.guarded import guarded
from edgegauge.engine.job import ModelJob
from edgegauge.engine.options import PathText, Timing, as_list, make_folder
from edgegauge.engine.reading import read_models
from edgegauge.engine.records import add_results, conclude, new_record, settings_of
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.runner import RunConfig, each_model, run_on_targets
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.flags.commands import QUANTIZE
from edgegauge.record.quantization import Advice
from edgegauge.record.schema import Quantizing
from edgegauge.runtimes.candidates import Threads


@guarded
def quantize(
    model: PathText,
    runtimes: str | Sequence[str] = (),
    *,
    calibration: PathText | None = None,
    data: PathText | None = None,
    max_accuracy_drop: float = 1.0,
    recipes: str | Sequence[str] = (),
    target: str = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    export: PathText | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[LabelledFlags],
) -> Quantizing:
    """Makes, checks, scores and times quantised variants. The record's `advice` has the answer.

    `max_accuracy_drop` is in percentage points. Otherwise it is like `evaluate`.
    """
    given = given_to(quantize, locals())
    declared.MAX_ACCURACY_DROP.check(max_accuracy_drop)
    if unknown := flags.keys() & {"inputs", "expect", "reference"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    chosen = _recipes_named(as_list(recipes))
    targets, request = parse_request(target, runtimes, threads, cpus)
    if targets[1:]:
        raise InputError("quantize answers for one device. Name one --target.")
    options, reading = split_flags(flags, has_data=data is not None or calibration is not None)
    (read,) = read_models(model, options, progress)
    samples = gather_samples(read, calibration, data, reading)
    read.options = replace(read.options, has_data=bool(read.user_samples))
    folder, settings = (
        make_folder("--export", export),
        settings_of(options, time=time, timeout=timeout),
    )
    record = new_record(Quantizing, command, settings, repeat_command("quantize", QUANTIZE, given))
    record.advice = Advice(
        max_accuracy_drop=max_accuracy_drop, calibration_samples=len(samples.calibration)
    )
    work = _Work(record, samples, chosen)
    config = RunConfig([read], request, Timing(time), timeout)
    results = run_on_targets(targets, config, each_model(work.measure), progress)
    measured = add_results(record, results)
    record.advice.finished = not (record.interrupted or record.errors)
    if not record.advice.finished:
        _withdraw(record.advice)
    elif folder and work.winner:
        path = export_winner(record, measured[0], work.winner, folder)
        if path and samples.scoring and data is not None:
            record.advice.eval_command = eval_command(
                path, measured[0], work.winner, samples.scoring, given
            )
    elif measured and work.baseline and not record.unconfirmed:
        best = {work.baseline: measured[0].rows[work.baseline]}
        write_files(record, [replace(measured[0], rows=best)], folder, None)
    return conclude(record, results)


def _withdraw(advice: Advice) -> None:
    """A stopped search proves nothing, not even that a recipe was unsuitable."""
    advice.winner = advice.ratio = advice.low = advice.high = None
    advice.obstacles = []


def _recipes_named(names: Sequence[str]) -> list[Recipe]:
    known = sorted({recipe.name for recipe in RECIPES})
    if unknown := [name for name in names if name not in known]:
        raise InputError(f'--recipe cannot be "{unknown[0]}". Choose from {", ".join(known)}.')
    return [recipe for recipe in RECIPES if recipe.name in (names or known)]


@dataclass
class _Work:
    record: Quantizing
    samples: Samples
    recipes: Sequence[Recipe]
    baseline: CheckedCandidate | None = None
    winner: Trial | None = None

    def measure(self, job: ModelJob) -> ModelResult:
        advice, attempt = self.record.advice, job.session.attempt
        reference = compute_reference(job)
        floats = check_candidates(job, reference)
        judge = Judge(job, reference, self.samples.scoring, advice.max_accuracy_drop)
        search = Search(job, reference, self.samples, judge)
        if passed := [each for each in floats if each.passed]:
            attempt(lambda: judge.choose_baseline(passed))
            attempt(lambda: search.run(floats, self.recipes))
        variants = [trial.checked for trial in search.trials]
        while True:
            accurate = [trial.checked for trial in search.trials if judge.is_within_limit(trial)]
            result, baseline = race(job, reference, floats, variants, accurate)
            # The race may find another float row faster than the one that was scored first.
            if baseline:
                attempt(partial(judge.set_baseline, baseline))
            if not baseline or baseline.passed:
                break
        self.baseline = baseline
        self._describe(result, search.trials)
        if baseline:
            advice.baseline = result.run.baseline
            attempt(lambda: self._decide(result, judge, search.trials, baseline))
        advice.choosing_samples, advice.confirming_samples = (
            len(judge.choosing),
            len(judge.confirming),
        )
        advice.obstacles = [*search.obstacles, *filter(None, [judge.obstacle])]
        if passed and not search.trials:
            advice.obstacles = ["no recipe suits these runtimes and this file"]
        if self.samples.scoring:
            judge.evaluator.add_to(self.record, [result], baseline)
        return result

    def _describe(self, result: ModelResult, trials: Sequence[Trial]) -> None:
        is_float = result.job.model.facts.arithmetic in ("fp32", "fp16")
        for checked, row in result.rows.items():
            row.recipe = checked.recipe or ("float" if is_float else None)
            row.file_bytes = checked.setup.artifact.model.bytes if checked.setup else None
        for trial in trials:
            result.rows[trial.checked].variant = trial.variant

    def _decide(
        self, result: ModelResult, judge: Judge, trials: Sequence[Trial], baseline: CheckedCandidate
    ) -> None:
        for trial in (trial for trial in trials if trial.variant.drop is not None):
            judge.measure(trial)
        if found := recommend(result.job, result.reference, judge, trials, result.rows, baseline):
            advice, (self.winner, versus) = self.record.advice, found
            advice.winner = result.rows[found[0].checked].id
            advice.ratio, advice.low, advice.high = versus.ratio, versus.low, versus.high
