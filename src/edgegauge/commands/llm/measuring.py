"""The steps of `llm` on its target: convert, check, time, and compare."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from edgegauge.commands.llm.checking import Checker
from edgegauge.commands.llm.reference import Reference, compute_reference, passage_for
from edgegauge.commands.llm.rows import build_rows, gate_baselines
from edgegauge.commands.llm.selection import Entry
from edgegauge.commands.llm.workload import Script
from edgegauge.engine import token_rates
from edgegauge.engine.budget import TimeBudget
from edgegauge.engine.options import Timing
from edgegauge.engine.timing import Timer, Timings
from edgegauge.errors import DeviceFullError
from edgegauge.record.schema import ModelRun, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.sources.language_model import LanguageSource
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.sustain import sustain

SECONDS_PER_ROW = 15.0


@dataclass
class Measuring:
    checker: Checker
    entries: Sequence[Entry]
    labels: Sequence[str]
    # Each model, with the one that it is held to.
    sources: dict[LanguageSource, LanguageSource | None]
    timing: Timing
    # Of the gate.
    limit: float | None
    _references: dict[LanguageSource, Reference] = field(default_factory=dict)
    _timings: Timings = field(default_factory=Timings)

    def measure(self) -> None:
        """Each step is skipped once the session has been stopped."""
        attempt = self.checker.session.attempt
        for source in self.sources:
            attempt(partial(self._compute_reference, source))
        for entry in self.entries:
            attempt(partial(self._convert, entry))
        started = time.monotonic()
        for entry in self.entries:
            attempt(partial(self._check, entry))
        attempt(partial(self._time, time.monotonic() - started))
        for entry, label in zip(self.entries, self.labels, strict=True):
            attempt(partial(self._sustain, entry, label))

    def results(self) -> tuple[list[ModelRun], list[Row]]:
        session = self.checker.session
        rows = build_rows(session, self.entries, self.labels, self.timing)
        timed = [(e, row) for e, row in zip(self.entries, rows, strict=True) if row.generations]
        if self.limit is not None and not session.stopped_by:
            token_rates.gate(rows, gate_baselines(self.entries, rows), self.limit)
        else:
            models = [entry.model for entry, _ in timed if entry.model]
            files, bits = [m.files.sha256 for m in models], [m.facts.bits for m in models]
            token_rates.rank_by_quality([row for _, row in timed], files, bits)
        return [self._describe(source, rows) for source in self.sources], rows

    def _compute_reference(self, source: LanguageSource) -> None:
        checker, other = self.checker, self.sources[source]
        if other:
            passage = passage_for(source.outline, other.outline)
            self._references[source] = compute_reference(
                checker.session, other, checker.text, passage, checker.progress
            )

    def _convert(self, entry: Entry) -> None:
        entry.result.phases = self.checker.workload.script().phases
        if not entry.checked.error:
            with _costing_only(entry):
                self.checker.convert(entry)

    def _check(self, entry: Entry) -> None:
        if not entry.checked.error:
            with _costing_only(entry):
                self.checker.check(entry, self._references.get(entry.source))

    def _time(self, spent: float) -> None:
        pairs = zip(self.entries, self.labels, strict=True)
        if not (passed := {e.measurement: label for e, label in pairs if e.measurement}):
            return
        timed = [entry for entry in self.entries if entry.measurement]
        if (
            not (self.limit is not None or self.timing.runs)
            and len({e.candidate.runtime.name for e in timed}) > 1
        ):
            # It is not ranked against the others, and would take most of their time.
            for entry in (entry for entry in timed if entry.result.missing_instruction_sets):
                assert entry.measurement
                entry.measurement.max_generations = 1
        timing = Timing(self.timing.seconds, self.timing.runs, None, self.timing.one_at_a_time)
        budget = TimeBudget(timing, spent, SECONDS_PER_ROW)
        timer = Timer(self.checker.session, budget, 0, self.checker.progress)
        self._timings = timer.timings
        timer.time_all(passed, sum(each.checked.resident_bytes for each in self.entries))

    def _sustain(self, entry: Entry, label: str) -> None:
        """The first prompt and its reply, over and over. The windows hold the time for a token."""
        session, workload, timed = self.checker.session, self.checker.workload, entry.measurement
        if not (self.timing.sustain and timed) or timed.failure or timed.setup.runtime.program:
            return
        prompt, progress = workload.prompts[0], self.checker.progress
        longest = max((sample["ids"] for sample in timed.samples), key=len)
        samples = Script([], [(prompt, prompt + workload.generate)]).samples(longest)
        reply_seconds = timed.call_seconds * len(timed.samples) / len(workload.prompts)
        alone = Measurement(timed.setup, samples, timed.recheck, reply_seconds)
        timed.sustained_from = session.thermal.cool(lambda text: progress(text, None), fully=True)
        report = partial(progress, f"sustaining {label}")
        try:
            sustain(session.pool, session.thermal, alone, self.timing.sustain, None, report)
        finally:
            tokens, timed.failure = workload.generate, alone.failure
            timed.windows = [
                replace(each, median_ms=each.median_ms / tokens, max_ms=each.max_ms / tokens)
                for each in alone.windows
            ]

    def _describe(self, source: LanguageSource, rows: Sequence[Row]) -> ModelRun:
        timings, reference = self._timings, self._references.get(source)
        is_fetched = any(entry.model for entry in self.entries if entry.source is source)
        files = source.fetch().files if is_fetched else None
        if files:
            files.require_unchanged()
        downloads = [*source.warnings, *(self.sources[source] or source).warnings]
        return ModelRun(
            name=source.name,
            target=self.checker.session.connection.target.name,
            source=source.text,
            sha256=files.sha256 if files else None,
            bytes=files.bytes if files else None,
            format=source.outline.format,
            part=source.outline.part,
            reference=reference.label if reference else None,
            schedule=timings.schedule,
            generations=max(len(row.generations) for row in rows) or None,
            budget_seconds=timings.budget_seconds,
            seconds=timings.seconds,
            cooling_seconds=timings.cooling_seconds,
            states=timings.states,
            warnings=list(dict.fromkeys([*downloads, *timings.warnings])),
            notes=timings.notes,
        )


@contextlib.contextmanager
def _costing_only(entry: Entry) -> Iterator[None]:
    try:
        yield
    except CandidateError as error:
        entry.checked.error = error
    except DeviceFullError as error:
        entry.checked.error = CandidateError("failed", str(error))
