"""`run suite.toml`: models, runtimes, options and targets from one file, with a journal."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import edgegauge
from edgegauge import limits
from edgegauge.commands.suite.builds import find_builds, rebuild_programs
from edgegauge.commands.suite.journal import Journal, merge, open_journal
from edgegauge.commands.suite.plan import Part, SuitePlan
from edgegauge.engine.guarded import guarded
from edgegauge.engine.model import ModelUnderTest, numbered, require_distinct_sizes
from edgegauge.engine.options import PathText
from edgegauge.engine.ranking import rank_candidates
from edgegauge.engine.records import Interrupted, add_results, new_record
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.runner import RunConfig, TargetResult, each_model, run_on_targets
from edgegauge.engine.saving import save_record
from edgegauge.engine.selection import Request
from edgegauge.engine.session import Progress, silent
from edgegauge.envs.cache import key_of
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.flags.commands import SUITE
from edgegauge.flags.parsing import parse_percentage
from edgegauge.record.schema import Record, Settings
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.sources.resolve import resolve
from edgegauge.targets.choice import choose_targets
from edgegauge.timing.thermal import Cooling


@guarded
def run_suite(
    suite: PathText,
    *,
    resume: bool = False,
    rebuild: bool = False,
    target: str | Sequence[str] = (),
    time: float | None = None,
    until: float | str | None = None,
    runs: int | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
) -> Record:
    """Like `run`. `target`, `time`, `until` and `runs` replace the file's."""
    repeat = repeat_command("run", SUITE, given_to(run_suite, locals()))
    plan = plan_suite(suite, target, time, runs, until)
    record = new_record(Record, command, _settings(plan), repeat)
    record.suite = str(Path(suite).absolute())
    if rebuild:
        rebuild_programs(plan)
    runner = _Runner(plan, progress or silent)
    with open_journal(Path(suite)) as journal:
        journal.begin(record, resume=resume)
        try:
            runner.run(journal)
        except KeyboardInterrupt:
            record.interrupted = True
            raise Interrupted(record) from None
        finally:
            merge(record, runner.pieces())
            if record.rows:
                save_record(record)
            else:
                record.path = None
    return record


def plan_suite(
    suite: PathText,
    target: str | Sequence[str] = (),
    time: float | None = None,
    runs: int | None = None,
    until: float | str | None = None,
) -> SuitePlan:
    overrides: dict[str, object] = {"targets": target} if target else {}
    if time is not None or runs is not None:
        overrides |= {"time": time, "runs": runs}
    if until is not None or runs is not None:
        overrides |= {"until": parse_percentage("--until", until), "runs": runs}
    plan = SuitePlan(Path(suite), **overrides)
    note_read(*(file for part in plan.parts for file in part.files))
    note_read(*(plan.resolve(program.path) for program in plan.suite.programs.values()))
    return plan


class _Runner:
    def __init__(self, plan: SuitePlan, progress: Progress) -> None:
        """Reads every model first, so that a flaw in the last does not come up after hours."""
        self._plan, self._progress, self._builds = plan, progress, find_builds(plan)
        with plan.blamed(("targets",)):
            self._targets = choose_targets(plan.targets)
        self._configs, self._keys = [], []
        for part, model in zip(plan.parts, _read_models(plan, progress), strict=True):
            with plan.blamed(part.place):
                self._configs.append(self._config(part, model))
            # What is resumed must be the same work, on the same files.
            stamps = [
                (file, os.stat(file).st_size, os.stat(file).st_mtime_ns)
                for file in part.files
                if file != part.source
            ]
            asked = (
                part.options,
                [line.text for line in part.lines],
                plan.threads,
                plan.suite.cpus,
                plan.timing,
                _settings(plan),
                self._builds,
            )
            key = key_of(
                edgegauge.__version__, model.name, model.source.model.sha256, stamps, asked
            )
            self._keys.append(
                {
                    each.name: key_of(key, each.name, len(self._targets) > 1)
                    for each in self._targets
                }
            )
        self._pieces: dict[str, Record] = {}

    def run(self, journal: Journal) -> None:
        for key in (key for keys in self._keys for key in keys.values()):
            if piece := journal.read(key):
                self._pieces[key] = piece
        for config, keys in zip(self._configs, self._keys, strict=True):
            left = [target for target in self._targets if keys[target.name] not in self._pieces]
            results = (
                run_on_targets(
                    left,
                    config,
                    each_model(rank_candidates),
                    self._progress,
                    name_targets=len(self._targets) > 1,
                    when_done=partial(self._keep, keys, journal),
                )
                if left
                else []
            )
            for result in results:
                if keys[result.target.name] not in self._pieces:
                    self._keep(keys, None, result)
            if any(result.interrupted for result in results):
                raise KeyboardInterrupt

    def pieces(self) -> list[Record]:
        return [
            self._pieces[key] for keys in self._keys for key in keys.values() if key in self._pieces
        ]

    def _keep(self, keys: Mapping[str, str], journal: Journal | None, result: TargetResult) -> None:
        key = keys[result.target.name]
        piece = self._pieces[key] = new_record(Record, None)
        add_results(piece, [result])
        for build in self._builds:
            for row in piece.rows:
                build.stamp(row)
        if journal:
            journal.write(key, piece)

    def _config(self, part: Part, model: ModelUnderTest) -> RunConfig:
        plan, suite, settings = self._plan, self._plan.suite, _settings(self._plan)
        named = parse_candidates(
            [line.text for line in part.lines], plan.threads, suite.cpus, remote=plan.is_remote
        )
        cooling = Cooling(suite.cool_to, settings.cool_wait or 0)
        return RunConfig(
            [model],
            Request(named, plan.threads, suite.cpus),
            plan.timing,
            settings.timeout,
            cooling,
            suite.lock_clocks,
        )


def _read_models(plan: SuitePlan, progress: Progress) -> list[ModelUnderTest]:
    """One for each part. The parts of a sweep share their place in the file, and their model."""
    entries = {part.place: part for part in plan.parts}
    sources = {}
    for place, part in entries.items():
        progress(f"reading {part.source}", None)
        with plan.blamed(place):
            _require_files(plan, part)
            sources[place] = resolve(part.source, part.options.signature)
    pairs = zip(sources.values(), entries.values(), strict=True)
    names = numbered([each.with_part(part.model_name or each.short_text) for each, part in pairs])
    models = []
    for (place, source), name in zip(sources.items(), names, strict=True):
        with plan.blamed(place):
            sizes = [
                ModelUnderTest(
                    source, part.point.name_for(name), part.options, part.point.describe(name)
                )
                for part in plan.parts
                if part.place == place
            ]
            require_distinct_sizes(sizes)
        models += sizes
    return models


def _require_files(plan: SuitePlan, part: Part) -> None:
    buildable = {plan.resolve(each.path) for each in plan.suite.programs.values() if each.build}
    for file in (file for file in part.files if not os.path.exists(file)):
        advice = (
            "Pass --rebuild to build it"
            if file in buildable
            else "Paths start from the suite's folder"
        )
        raise InputError(f"{file} does not exist. {advice}.")


def _settings(plan: SuitePlan) -> Settings:
    suite = plan.suite
    given: dict[str, Any] = {
        name: getattr(suite, name, None) for name in Settings.__struct_fields__
    }
    defaults = {"timeout": limits.CALL_SECONDS, "cool_wait": limits.COOLING_SECONDS}
    given |= {name: value for name, value in defaults.items() if given[name] is None}
    given["until"] = plan.timing.until
    return Settings(**given)
