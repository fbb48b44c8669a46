"""The workload of a language model: prefills and decoding, checked by its predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Self

from edgegauge import limits
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tokens.candidate import LanguageCandidate, of_like_quality
from edgegauge.engine.tokens.checking import LanguageChecker
from edgegauge.engine.tokens.reading import LanguageModelUnderTest
from edgegauge.engine.tokens.reference import Reference, compute_reference, passage_for
from edgegauge.engine.tokens.row_file import describe_file
from edgegauge.engine.tokens.runtimes import find, takes
from edgegauge.engine.tokens.widths import TELLING_BITS, held_to_finer, needs_finer
from edgegauge.engine.workload import Workload
from edgegauge.errors import InputError
from edgegauge.formats.llm.weights import Weights
from edgegauge.record.export import Usage, path_text
from edgegauge.record.llm import LanguageResult
from edgegauge.record.schema import ModelRun, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate, parse_candidates
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES, choose_language_runtime
from edgegauge.sources import hub
from edgegauge.timing.in_order import InOrderPlanner
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import RoundPlanner
from edgegauge.timing.stopping import Question

SECONDS_PER_ROW = 15.0
# Decoding waits on memory, so more threads seldom help.
USUAL_THREADS = 4
# For each value, in the narrowest cache that is usual.
CACHE_BYTES = 2


@dataclass(frozen=True)
class LanguageRequest:
    """Which candidates to measure."""

    # As for `-r`. Empty: each runtime that reads the model.
    texts: Sequence[str]
    # None: as many as suit the target.
    threads: Sequence[int | None] | None
    cpus: str | None
    is_remote: bool

    def named(self, threads: Sequence[int | None] = (1,)) -> list[Candidate]:
        return parse_candidates(
            self.texts, threads, self.cpus, remote=self.is_remote, choose=choose_language_runtime
        )

    def workloads(
        self, models: Sequence[LanguageModelUnderTest], session: TargetSession
    ) -> list["TokenWorkload"]:
        cores = len(session.select_cores(self.cpus)) or session.device.machine.cores
        threads = self.threads or [min(USUAL_THREADS, cores)]
        candidates = self.named(threads) or [
            Candidate(runtime, threads=count, cpus=self.cpus)
            for runtime in LANGUAGE_RUNTIMES.all.values()
            if not runtime.declared.own_family_only
            for count in threads
        ]
        return [TokenWorkload(session, model, candidates, threads) for model in models]


class TokenWorkload(Workload):
    seconds_per_row = SECONDS_PER_ROW

    def __init__(
        self,
        session: TargetSession,
        model: LanguageModelUnderTest,
        candidates: Sequence[Candidate],
        threads: Sequence[int | None],
    ) -> None:
        """Raises InputError if no row of the model fits the target's memory."""
        source = model.source
        super().__init__(session, source.name, [c for c in candidates if takes(c.runtime, source)])
        self._model, self._script = model, model.options.prompts.script()
        self._reference: Reference | None = None
        self._threads = threads
        self._blanks = [
            self._blank(candidate, weights)
            for candidate in self.candidates
            for weights in model.weights_for(candidate)
        ]
        smallest = min(self._blanks, key=lambda each: each.result.weights or 32)
        if smallest.error:
            raise InputError(
                f"{smallest.reason}. Use a smaller model, fewer bits or a shorter --prompt."
            )

    def compute_reference(self, like: Self | None = None) -> None:
        self._model.require_converters()
        if other := self._model.reference:
            passage = passage_for(self._model.source.outline, other.outline)
            text = self._model.options.text
            compute = partial(compute_reference, self.session, other, text, passage)
            self._reference = self.session.attempt(compute)
        self.restart_clock()

    def check_candidates(self, *, keep_workers: bool = False) -> list[CheckedCandidate]:
        checker = LanguageChecker(self, self._model, self._reference)
        orders = (
            (blank.candidate.runtime.declared.formats[0], blank.weights)
            for blank in self._blanks
            if blank.weights and not blank.error and find(self.session, blank.candidate.runtime)
        )
        self.session.attempt(partial(checker.conversions.prepare, orders))

        def check(blank: LanguageCandidate) -> LanguageCandidate:
            if blank.error:
                return blank
            return self.session.attempt(partial(checker.check, blank)) or blank

        found: list[CheckedCandidate] = []
        for _, blanks in groupby(self._blanks, lambda each: id(each.candidate)):
            widths = known = [*map(check, blanks)]
            if widths[0].weights and self._model.options.tolerance is None:
                if needs_finer(widths):
                    with self.outside_budget():
                        finer = self._blank(widths[0].candidate, Weights(TELLING_BITS))
                        known = [*widths, check(finer)]
                widths = [held_to_finer(each, known) for each in widths]
            found += widths
        return found

    def planner(self, measurements: Sequence[Measurement]) -> RoundPlanner:
        return InOrderPlanner(len(self._script.spans))

    def groups(self, passed: Sequence[CheckedCandidate]) -> list[list[CheckedCandidate]]:
        ours = [each for each in passed if isinstance(each, LanguageCandidate)]
        return [[*group] for group in of_like_quality(ours)]

    def which_is_fastest(self, measurements: Mapping[CheckedCandidate, Measurement]) -> Question:
        runtimes = {each.candidate.runtime.name for each in measurements}
        for each, measurement in measurements.items():
            # It is not ranked against the others, and would take most of their time.
            is_slow = isinstance(each, LanguageCandidate) and each.is_slow_build
            if is_slow and len(runtimes) > 1 and not self.timing.runs:
                measurement.max_generations = 1
        ranked = {c: m for c, m in measurements.items() if not m.max_generations}
        return super().which_is_fastest(ranked)

    def describe(self, rows: Mapping[CheckedCandidate, Row]) -> ModelRun:
        source, other = self._model.source, self._model.reference
        is_fetched = any(row.file_bytes or row.route for row in rows.values())
        if files := source.fetch().files if is_fetched else None:
            files.require_unchanged()
        checkpoint = other.fetch() if other and other.is_checkpoint and self._reference else None
        for checked, row in rows.items():
            if row.generations and isinstance(checked, LanguageCandidate):
                row.notes += _notes_on(checked)
                row.file = describe_file(checked, checkpoint)
        place = source.text if source.text.startswith(hub.PREFIX) else path_text(source.text)
        return ModelRun(
            name=self.name,
            source=source.text,
            sha256=files.sha256 if files else None,
            bytes=files.bytes if files else None,
            format=source.outline.format,
            part=source.outline.part,
            reference=self._reference.label if self._reference else None,
            usage=Usage(source_name=source.name, source_path=place),
            text=self._model.options.text.name,
            warnings=list(dict.fromkeys([*source.warnings, *(other or source).warnings])),
        )

    def _blank(self, candidate: Candidate, weights: Weights | None) -> LanguageCandidate:
        bits = weights.bits if weights else None
        return LanguageCandidate(
            candidate,
            self.name,
            variant=weights.label if weights else None,
            failure=self._lack_of_memory(bits),
            result=LanguageResult(weights=bits, phases=self._script.phases),
            weights=weights,
            names_threads=[candidate.threads] != list(self._threads),
        )

    def _lack_of_memory(self, bits: int | None) -> CandidateError | None:
        source, tokens = self._model.source, self._model.options.prompts.tokens
        facts, available = source.outline, self.session.device.available_bytes
        converted_bytes = (facts.parameters or 0) * (bits or 32) // 8
        needed = converted_bytes if source.is_checkpoint else facts.bytes
        needed += (facts.cached_values_per_token or 0) * tokens * CACHE_BYTES
        if not available or needed <= available:
            return None
        what = f"{self.name} at {bits} bits" if bits else self.name
        return CandidateError(
            "unsupported",
            f"{what} needs at least {limits.describe_bytes(needed)} of memory with {tokens} tokens "
            f"of context, and {self.session.connection.target.name} has "
            f"{limits.describe_bytes(available)} free",
        )


def _notes_on(checked: LanguageCandidate) -> Iterator[str]:
    yield from checked.untested
    if checked.result.splits_text_alike is False:
        yield (
            "its own tokenizer splits the text into other tokens than the reference's, so an "
            "application must use the reference's to get this quality"
        )
    if missing := checked.result.missing_instruction_sets:
        yield (
            f"this build lacks {' and '.join(missing)}, which the processor has, so it is far from "
            "its best. Beside other runtimes it is timed only briefly, and not ranked. With a C++ "
            "compiler, `edgegauge install llama.cpp` builds one for this processor"
        )
