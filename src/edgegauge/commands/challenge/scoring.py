"""A challenge's loop: one thread on one core, image after image, until the budget is spent."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from edgegauge.accuracy.classification import ClassMetrics
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.hints import hints_for
from edgegauge.accuracy.inference import InferencePass, inference_pass
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.scored_task import scored_contract
from edgegauge.accuracy.unusable import Scoreboard
from edgegauge.commands.challenge.frontier import distance_from
from edgegauge.commands.challenge.requirements import requirements_of
from edgegauge.commands.challenge.rules import Rules
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.rows import build_result
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.engine.timing import Timings
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, Frontier, Score
from edgegauge.record.schema import DeviceState, Generation
from edgegauge.runners.failure import CandidateError
from edgegauge.timing.measurement import Measurement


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


class Scored(NamedTuple):
    measurement: Measurement
    accuracy: Accuracy
    score: Score
    states: list[DeviceState]


@dataclass(frozen=True)
class Scorer:
    rules: Rules
    eval_data: EvalDataset
    frontier: Frontier | None

    def measure(self, workload: TensorWorkload) -> TensorResult:
        workload.compute_reference()
        # A challenge runs the file as it was sent.
        checked, attempt = workload.check_candidates(repair=False), workload.session.attempt
        requirements = list(requirements_of(self.rules, workload, checked))
        if not all(requirement.met for requirement in requirements):
            refusal = CandidateError("unsupported", "the model breaks the rules")
            checked = [each.failed(refusal) if each.passed else each for each in checked]
        scored: dict[CheckedCandidate, Scored] = {}
        scoreboard = Scoreboard()

        def score(each: CheckedCandidate) -> None:
            with scoreboard.scoring(workload.model, each, self.eval_data):
                scored[each] = self._run_loop(workload, each)

        for each in (each for each in checked if each.passed):
            attempt(partial(score, each))
        attempt(partial(scoreboard.require_any, checked))
        timings = Timings(
            {each: found.measurement for each, found in scored.items()},
            is_complete=not workload.session.stopped_by,
            states=[state for found in scored.values() for state in found.states],
        )
        result = build_result(workload, map(scoreboard.review, checked), timings)
        result.run.requirements = requirements
        for each, found in scored.items():
            row = result.rows[each]
            row.accuracy, row.score = found.accuracy, found.score
            row.applied.cores = [*row.generations[0].cores]
        return result

    def _run_loop(self, workload: TensorWorkload, checked: CheckedCandidate) -> Scored:
        eval_data, setup, thermal = self.eval_data, checked.setup, workload.session.thermal
        assert setup and self.rules.ms_per_image
        if not setup.runtime.is_resident:
            raise CandidateError(
                "unsupported", "a maker's program cannot time one image after another"
            )
        thermal.observe()
        before = thermal.cool(workload.progress)
        core = (setup.cores or workload.session.device.topology.fastest)[-1:]
        # The budget is that of the list. An unreadable image is the organiser's to replace.
        watch = Stopwatch(1e6 * self.rules.ms_per_image * eval_data.use.samples)
        with inference_pass(workload, checked, eval_data, core) as inference:
            loaded = inference.probe.loaded
            if not core or [*loaded.cores] != [*core]:
                raise CandidateError(
                    "failed", "it could not be pinned to one core, as the rules demand"
                )
            metrics: Metrics = ClassMetrics(eval_data)
            if eval_data.feeder.dataset.coco:
                task = scored_contract(workload, inference).task
                metrics = DetectionMetrics(eval_data, task, obey_count=self.rules.obey_count)
            _go_through(workload, inference, metrics, watch)
            accuracy = metrics.accuracy()
            eval_data.use.hints = hints_for(inference, metrics)
        if len(watch.times) < 2:
            raise InputError(
                "the first image's time is left out, so scoring needs two readable ones."
            )
        states = [state for state in (before, thermal.observe()) if state]
        generation = Generation(
            index=0,
            cores=[*core],
            load_ns=loaded.load_ns,
            prepare_ns=loaded.prepare_ns,
            first_ns=loaded.first_ns,
            warmup_ns=watch.times[:1],
            turns_ns=[watch.times[1:]],
            throttling=next(filter(None, (state.throttling for state in states)), None),
        )
        measurement = checked.new_measurement(workload.session)
        measurement.generations.append(generation)
        return Scored(measurement, accuracy, self._score(metrics, accuracy, watch), states)

    def _score(self, metrics: Metrics, accuracy: Accuracy, watch: Stopwatch) -> Score:
        images, on_classified = self.eval_data.use.samples, accuracy.headline[0] or 0
        correct = accuracy.outcomes.count("1") if accuracy.outcomes else None
        total_ms, budget_ms = watch.spent / 1e6, watch.budget_ns / 1e6
        score = Score(
            images=images,
            budget_ms=budget_ms,
            classified=accuracy.samples,
            correct=correct,
            total_ms=total_ms,
            mean_ms=total_ms / (len(watch.times) - 1),
            within_budget=metrics.figure(range(images))
            if isinstance(metrics, DetectionMetrics)
            else (correct or 0) / images,
            on_classified=on_classified,
            per_time=on_classified / max(total_ms, budget_ms),
            metric=self.rules.metric,
            value=None,
        )
        if self.frontier:
            score.frontier = copy.copy(self.frontier)
            score.frontier.distance = distance_from(
                self.frontier, self.rules, on_classified, score.mean_ms
            )
        by_frontier = score.frontier.distance if score.frontier else None
        score.value = by_frontier if score.metric == "frontier" else getattr(score, score.metric)
        return score


def _go_through(
    workload: TensorWorkload, inference: InferencePass, metrics: Metrics, watch: Stopwatch
) -> None:
    for predictions in inference.whole(partial(workload.progress, "scoring"), decode_ahead=False):
        assert predictions.times_ns is not None
        metrics.take(predictions.first(watch.admit(predictions.times_ns.tolist())))
        if watch.is_out:
            return
