"""A challenge's loop: one thread on one core, image after image, until the budget is spent."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.challenge.requirements import RuledContest
from edgegauge.commands.evaluate.classification import ClassMetrics
from edgegauge.commands.evaluate.dataset import EvalDataset
from edgegauge.commands.evaluate.detection import DetectionMetrics
from edgegauge.commands.evaluate.evaluator import Evaluator, Metrics
from edgegauge.commands.evaluate.hints import hints_for
from edgegauge.commands.evaluate.inference import InferencePass, inference_pass
from edgegauge.engine.rows import Entry
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, Frontier, Score
from edgegauge.record.schema import Generation
from edgegauge.runners.failure import CandidateError
from edgegauge.timing.thermal import ThermalMonitor


@dataclass
class Stopwatch:
    budget_ns: float

    def __post_init__(self) -> None:
        self.times: list[int] = []
        self.spent = 0

    @property
    def is_out(self) -> bool:
        return self.spent >= self.budget_ns

    def admit(self, times: list[int]) -> int:
        """How many of these calls count. The one that crosses the budget does, and the time of the
        very first is left out."""
        before = len(self.times)
        for time in times:
            if not self.is_out:
                self.spent += time if self.times else 0
                self.times.append(time)
        return len(self.times) - before


@dataclass(eq=False)
class Challenge(RuledContest):
    evaluator: Evaluator
    frontier: Frontier | None

    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        is_valid = all(each.met for each in self.model.requirements)
        for entry in (entry for entry in self.entries if not entry.attempt.error):
            if not is_valid:
                entry.fail(CandidateError("unsupported", "the model breaks the rules"))
                continue
            thermal.observe()
            before = thermal.cool(self.progress)
            try:
                generation = self._run_loop(entry)
            except CandidateError as error:
                entry.fail(error)
                continue
            states = [state for state in (before, thermal.observe()) if state]
            generation.throttling = next(filter(None, (s.throttling for s in states)), None)
            self.model.states += states
            entry.measurement = entry.new_contender(reference)
            assert entry.measurement
            entry.measurement.generations = [generation]

    def _run_loop(self, entry: Entry) -> Generation:
        eval_data, setup = self.evaluator.eval_sets[self.subject], entry.attempt.setup
        assert setup and self.rules.ms_per_image
        if not setup.runtime.is_resident:
            raise CandidateError(
                "unsupported", "a maker's program cannot time one image after another"
            )
        core = (setup.cores or self.session.device.topology.fastest)[-1:]
        metrics: Metrics = (
            DetectionMetrics(eval_data, obey_count=self.rules.obey_count)
            if eval_data.feeder.dataset.coco
            else ClassMetrics(eval_data)
        )
        # The budget is that of the list. An unreadable image is the organiser's to replace.
        watch = Stopwatch(1e6 * self.rules.ms_per_image * eval_data.use.samples)
        with inference_pass(self, entry, eval_data, core) as inference:
            loaded = inference.probe.loaded
            if not core or [*loaded.cores] != [*core]:
                raise CandidateError(
                    "failed", "it could not be pinned to one core, as the rules demand"
                )
            self._go_through(inference, metrics, watch)
            accuracy = metrics.accuracy()
            eval_data.use.hints = hints_for(inference, metrics)
        if len(watch.times) < 2:
            raise InputError(
                "the first image's time is left out, so scoring needs two readable ones."
            )
        entry.row.applied.cores, entry.row.accuracy = [*core], accuracy
        entry.row.score = self._score(eval_data, metrics, accuracy, watch)
        return Generation(
            index=0,
            cores=[*core],
            load_ns=loaded.load_ns,
            prepare_ns=loaded.prepare_ns,
            first_ns=loaded.first_ns,
            warmup_ns=watch.times[:1],
            turns_ns=[watch.times[1:]],
        )

    def _go_through(self, inference: InferencePass, metrics: Metrics, watch: Stopwatch) -> None:
        for predictions in inference.whole(
            lambda done: self.progress("scoring", done), decode_ahead=False
        ):
            assert predictions.times_ns is not None
            metrics.take(predictions.first(watch.admit(predictions.times_ns.tolist())))
            if watch.is_out:
                return

    def _score(
        self, eval_data: EvalDataset, metrics: Metrics, accuracy: Accuracy, watch: Stopwatch
    ) -> Score:
        images, on_classified = eval_data.use.samples, accuracy.headline[0] or 0
        correct = accuracy.outcomes.count("1") if accuracy.outcomes else None
        total_ms, budget_ms = watch.spent / 1e6, watch.budget_ns / 1e6
        score = Score(
            images=images,
            budget_ms=budget_ms,
            classified=accuracy.samples,
            correct=correct,
            total_ms=total_ms,
            mean_ms=total_ms / (len(watch.times) - 1),
            within_budget=metrics.mean_precision(range(images))
            if isinstance(metrics, DetectionMetrics)
            else (correct or 0) / images,
            on_classified=on_classified,
            per_time=on_classified / max(total_ms, budget_ms),
            metric=self.rules.metric,
            value=None,
        )
        if self.frontier:
            score.frontier, window = replace(self.frontier), self.rules.frontier
            if score.mean_ms <= (window.slowest_ms or math.inf):
                level = (
                    self.frontier.k * math.log(max(score.mean_ms, window.fastest_ms or 1e-6))
                    + self.frontier.a0
                )
                score.frontier.distance = 100 * on_classified - level
        by_frontier = score.frontier.distance if score.frontier else None
        score.value = by_frontier if score.metric == "frontier" else getattr(score, score.metric)
        return score
