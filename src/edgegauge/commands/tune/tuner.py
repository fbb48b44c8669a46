"""One model's search on one target, from the default to the confirmed winner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgegauge.commands.tune.families import choose_families
from edgegauge.commands.tune.summary import Confirmed, summarize_search
from edgegauge.engine.backend_cache import BackendCache
from edgegauge.engine.budget import SECONDS_PER_CANDIDATE
from edgegauge.engine.comparison import compare_pairs
from edgegauge.engine.limits import nearest_row
from edgegauge.engine.notes import notes_on_setup
from edgegauge.engine.rows import build_result
from edgegauge.engine.summary import summarize_quick_calls
from edgegauge.engine.tensors.backend_probe import availability_of, may_be_absent
from edgegauge.engine.tensors.checking import with_cross_check
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.errors import InputError
from edgegauge.record.schema import Row, Versus
from edgegauge.record.tuning import Search, Trial
from edgegauge.runtimes.registry import owner_of, web_build_of
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.budget import RACING_UNTIL
from edgegauge.search.goal import MAX_CONFIRMATIONS, Goal
from edgegauge.search.race import MIN_ROUNDS
from edgegauge.search.settings.screening import DEFAULT, Screener, is_alike
from edgegauge.search.settings.searcher import Config, Searcher
from edgegauge.search.settings.space import Family, Scope, own_settings
from edgegauge.search.trials import Confirmation


@dataclass(frozen=True)
class TuneRequest:
    # Empty: every runtime that suits the model, with `threads`.
    scopes: Sequence[Scope]
    threads: Sequence[int | None] | None
    cpus: str | None
    limit: AccuracyLimit | None
    goal: Goal


def tune_model(request: TuneRequest, search: Search, workload: TensorWorkload) -> TensorResult:
    """Return the rows, and put what else the search found into `search`."""
    workload.compute_reference()
    if not workload.reference.samples:
        return build_result(workload, workload.check_candidates())
    tuner = Tuner(workload, search, request)
    workload.session.attempt(tuner.run)
    return tuner.result()


class Tuner:
    def __init__(self, workload: TensorWorkload, search: Search, request: TuneRequest) -> None:
        self._workload, self._search, self._request = workload, search, request
        self._screener = screener = Screener(workload, request.limit, request.goal)
        self._tried = screener.tried
        self._searcher = Searcher(screener, workload.timing.time, exhaustive=search.exhaustive)
        self._searcher.leaves_slow_backends &= search.objective != "size"
        screener.fraction = lambda: self._searcher.fraction
        self._searcher.on_budget = screener.announce_budget
        self._default: Config | None = None
        self._challenger: Config | None = None
        self._confirmation = Confirmation(None, None)
        self._notes: list[str] = []

    def run(self) -> None:
        workload, searcher, request = self._workload, self._searcher, self._request
        scopes = request.scopes or [
            Scope(c, request.threads) for c in workload.candidates if not c.backend
        ]
        workload.checker().prestart(workload.candidates)
        with workload.outside_budget():
            usual, last_resort = choose_families(workload, scopes, self._search)
        self._default = self._find_default(scopes)
        self._set_accuracy_baseline()
        families = self._screen_families(usual, last_resort)
        self._set_accuracy_baseline()
        searcher.explore(families, next(filter(self._is_default_family, families), None))
        checked = [each.checked for each in self._tried.values()]
        crossed = with_cross_check(workload.reference, checked)
        for tried, found in zip(self._tried.values(), crossed, strict=True):
            tried.checked = found
        if self._search.exhaustive and not workload.timing.time:
            entrants = searcher.entrants()
            rounds = MIN_ROUNDS * searcher.round_seconds(entrants)
            race = max(SECONDS_PER_CANDIDATE * len(entrants), rounds)
            searcher.seconds = (workload.seconds + race) / RACING_UNTIL
        self._decide()

    def _decide(self) -> None:
        searcher, screener, confirmations = self._searcher, self._screener, 0
        for group in self._request.goal.contests(
            searcher.entrants(), lambda config: self._tried[config].checked.file_bytes
        ):
            leader = searcher.challenger(group, screener.is_out_of_reach)
            self._search.out_of_tries = not leader and not screener.has_tries_left
            if self._default and not self._tried[self._default].is_sound:
                self._default = None
            if leader := self._default if self._search.out_of_tries else leader:
                is_by_size = self._search.objective == "size"
                self._confirm(leader, is_smaller=is_by_size and self._default not in group)
                confirmations += 1
            is_spent = self._search.out_of_tries or confirmations == MAX_CONFIRMATIONS
            if self._confirmation.winner or is_spent:
                return

    def result(self) -> TensorResult:
        """Return the rows, the winner's first. A search that was stopped has them too."""
        search, (winner, gain) = self._search, self._confirmation
        result = self._screener.result(self._tried.values(), self._searcher.seconds)
        result.run.notes += self._notes
        rows = {config: result.rows[tried.checked] for config, tried in self._tried.items()}
        for config, row in rows.items():
            self._describe(config, row)
        default, challenger = (rows[c] if c else None for c in (self._default, self._challenger))
        search.default = default.id if default else None
        search.challenger = challenger.id if challenger else None
        search.winner = result.rows[winner.checked].id if winner else None
        result.run.baseline = search.default
        result.run.generations = len(result.rows[winner.checked].generations) if winner else None
        confirmed = None
        if gain and default and challenger and self._default and self._challenger:
            if self._request.goal.timed == "median":
                # The same ratio, and times that agree with it.
                compare_pairs([(challenger, default)], keeps_own_time=search.winner != default.id)
            else:
                challenger.versus = Versus(baseline=default.id, **gain._asdict())
            confirmed = Confirmed(self._challenger, self._default, gain)
        summarize_search(search, self._searcher, self._screener, rows, confirmed)
        for config, row in rows.items():
            self._screener.hold_to_limits(self._tried[config], row, is_scored=True)
        if not winner and not self._workload.session.stopped_by:
            # The fastest that was timed again says best how far off a limit on latency is.
            again = [challenger] if challenger and search.objective != "size" else []
            nearest = nearest_row(again) or nearest_row([*rows.values()])
            search.nearest = nearest.id if nearest else None

        def place(row: Row) -> tuple[bool, float, bool]:
            relative = (row.trial and row.trial.relative) or math.inf
            is_final = row.id in (search.default, search.challenger)
            return row.id != search.winner, relative, not is_final

        return replace(result, rows=dict(sorted(result.rows.items(), key=lambda p: place(p[1]))))

    def _describe(self, config: Config, row: Row) -> None:
        tried, limit, session = self._tried[config], self._request.limit, self._workload.session
        trial = row.trial = Trial(
            stage="raced" if tried.round_seconds is not None else "glanced",
            reason=tried.reason,
            family=config.family,
            changes=dict(config.changes),
            glance_ms=self._screener.quick_ms(config),
            glance_calls_ns=self._screener.quick_calls_ns.get(config, []),
            check_seconds=tried.check_seconds,
            round_seconds=tried.round_seconds,
        )
        if tried.is_rejected or not tried.is_sound:
            trial.stage = "rejected"
        elif tried.is_confirmed:
            trial.stage = "confirmed"
        if limit and (excess := limit.excess(tried.checked)):
            trial.reason = f"it {excess} of the data, past --max-accuracy-drop"
        elif limit and tried.is_rejected and limit.confirming_drop(tried.checked) is not None:
            trial.reason = "these samples do not prove it to be within --max-accuracy-drop"
        if tried.is_sound and not row.generations and trial.glance_calls_ns:
            assert tried.checked.loaded
            summarize_quick_calls(row, tried.checked.loaded, trial.glance_calls_ns)
            row.memory_bytes = tried.checked.memory_bytes
            row.notes = list(notes_on_setup(row, tried.checked, session.device.machine))
            if not session.stopped_by:
                row.status, row.reason = "ok", None

    def _find_default(self, scopes: Sequence[Scope]) -> Config | None:
        """Screen the model's own runtime or, if that gives no result, the first that does."""
        owner = owner_of(self._workload.model.facts.format)
        if owner and self._workload.session.connection.target.is_page:
            owner = web_build_of(owner.name)
        given = [(scope.candidate.runtime, scope.candidate.options) for scope in scopes]
        own = [pair for pair in given if owner and pair[0].name == owner.name]
        if owner and not own and self._workload.session.locate(owner):
            own = [(owner, {})]
        for number, (runtime, options) in enumerate([*own[:1], *given]):
            base = own_settings(runtime, options, self._request.cpus)
            config = Config(DEFAULT + base.text)
            self._screener.families[config.family] = Family(base, {})
            self._searcher.screen(config)
            if self._tried[config].is_sound:
                if owner and (number or not own):
                    note = f"The model's own runtime gave no result, so {base.text} is the default."
                    self._notes.append(note)
                return config
        return None

    def _set_accuracy_baseline(self) -> None:
        """Score the default, or without one the first backend that works. Raises InputError."""
        limit, sound = self._request.limit, [each for each in self._tried.values() if each.is_sound]
        if not limit or limit.baseline or not sound:
            return
        limit.set_baseline(self._workload, [each.checked for each in sound])
        if limit.obstacle:
            use = limit.evaluator.eval_sets[self._workload.model].use
            said = [limit.review(sound[0].checked).reason, *use.hints]
            cause = f"--data cannot show a loss of accuracy, since {limit.obstacle}."
            raise InputError(" ".join([cause, *filter(None, said), "Give other data, or none."]))

    def _screen_families(self, usual: Sequence[Family], last_resort: Sequence[Family]) -> list[str]:
        searcher, known, scopes = self._searcher, self._screener.families, self._request.scopes
        names: list[str] = []
        cache = BackendCache(self._workload.session)
        named = {(s.candidate.runtime, s.candidate.backend) for s in scopes}
        for families in (usual, last_resort):
            for family in families:
                base = family.base
                if (name := replace(base, threads=1).text) in known:
                    continue
                earlier = [(known[each].base.runtime, known[each].base.options) for each in names]
                names.append(name)
                known[name] = family
                # Each `-r` is screened, however late.
                is_first = (base.runtime, base.options) not in earlier
                if (base.runtime, base.backend) in named or (scopes and is_first):
                    searcher.screen(Config(name))
                else:
                    searcher.screen_backend(name)
                # Any model that loads proves that the backend exists.
                tried = self._tried.get(Config(name))
                if tried and tried.checked.loaded and may_be_absent(base):
                    cache.put(base, availability_of(tried.checked))
            bases = (self._tried.get(Config(name)) for name in names)
            if searcher.untried or any(tried and tried.is_sound for tried in bases):
                break
        return names

    def _is_default_family(self, family: str) -> bool:
        tried = (self._tried.get(config) for config in (Config(family), self._default) if config)
        ran_on = [
            (each.checked.candidate.runtime.name, each.checked.loaded.applied.backend)
            for each in tried
            if each and each.checked.loaded
        ]
        return len(ran_on) == 2 and ran_on[0] == ran_on[1]

    def _confirm(self, leader: Config, *, is_smaller: bool) -> None:
        if self._challenger:
            # Its partner's timings are about to be replaced.
            self._tried[self._challenger].is_confirmed = False
        default = self._tried[self._default] if self._default else None
        if self._default and default and not default.is_rejected:
            is_default = is_alike(self._tried[leader].checked, default.checked)
            leader = self._default if is_default else leader
        self._challenger = leader
        seconds = self._searcher.confirmation_seconds({leader, self._default or leader})
        self._confirmation = self._screener.confirm(
            self._tried[leader], default, seconds, is_smaller
        )
