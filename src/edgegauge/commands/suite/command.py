"""`run suite.toml`: models, runtimes, options and targets from one file, with a journal."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import edgegauge
from edgegauge.commands.suite.builds import find_builds, rebuild_programs
from edgegauge.commands.suite.journal import Journal, merge, open_journal
from edgegauge.commands.suite.plan import SuitePlan
from edgegauge.commands.suite.reading import read_jobs
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import PathText
from edgegauge.engine.ranking import rank_candidates
from edgegauge.engine.records import Interrupted, add_results, new_record, read_label, settings_of
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.runner import TargetResult, each_model, run_on_targets
from edgegauge.engine.saving import save_record
from edgegauge.engine.session import Progress, silent
from edgegauge.engine.workload import Workload
from edgegauge.envs.cache import key_of
from edgegauge.files.guard import note_read
from edgegauge.flags.commands import SUITE
from edgegauge.flags.parsing import parse_percentage
from edgegauge.record.schema import Record, Settings
from edgegauge.targets.choice import choose_targets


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
    label: str | None = None,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
) -> Record:
    """Like `run`. `target`, `time`, `until` and `runs` replace the file's."""
    repeat = repeat_command("run", SUITE, given_to(run_suite, locals()))
    plan = plan_suite(suite, target, time, runs, until)
    record = new_record(Record, command, _settings(plan), repeat)
    record.suite, record.label = str(Path(suite).absolute()), read_label(label)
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
        self._progress, self._builds = progress, find_builds(plan)
        with plan.blamed(("targets",)):
            self._targets = choose_targets(plan.targets)
        self._jobs, self._keys = read_jobs(plan, progress), []
        self._names_targets = len(self._targets) > 1
        for job in self._jobs:
            part = job.part
            # What is resumed must be the same work, on the same files.
            stamps = [
                (file, os.stat(file).st_size, os.stat(file).st_mtime_ns)
                for file in (*part.files, *job.side_files)
                if file != part.source
            ]
            lines, suite = [line.text for line in part.lines], plan.suite
            asked = part.options, part.language, lines, suite.threads, suite.cpus, _settings(plan)
            key = key_of(edgegauge.__version__, job.name, job.sha256, stamps, asked, self._builds)
            names = [each.name for each in self._targets]
            self._keys.append({name: key_of(key, name, self._names_targets) for name in names})
        self._all_keys = [key for keys in self._keys for key in keys.values()]
        self._pieces: dict[str, Record] = {}

    def run(self, journal: Journal) -> None:
        for key in self._all_keys:
            if piece := journal.read(key):
                self._pieces[key] = piece
        for job, keys in zip(self._jobs, self._keys, strict=True):
            left = [target for target in self._targets if keys[target.name] not in self._pieces]
            if not left:
                continue
            results = run_on_targets(
                left,
                job.timing,
                job.workloads(),
                each_model(rank_candidates),
                self._progress,
                name_targets=self._names_targets,
                when_done=partial(self._keep, keys, journal),
            )
            for result in results:
                if keys[result.target.name] not in self._pieces:
                    self._keep(keys, None, result)
            if any(result.interrupted for result in results):
                raise KeyboardInterrupt

    def pieces(self) -> list[Record]:
        return [self._pieces[key] for key in self._all_keys if key in self._pieces]

    def _keep(
        self, keys: Mapping[str, str], journal: Journal | None, result: TargetResult[Workload]
    ) -> None:
        key = keys[result.target.name]
        piece = self._pieces[key] = new_record(Record, None)
        add_results(piece, [result])
        for build in self._builds:
            for row in piece.rows:
                build.stamp(row)
        if journal:
            journal.write(key, piece)


def _settings(plan: SuitePlan) -> Settings:
    return settings_of(plan.timing, seed=plan.suite.seed, tolerance=plan.suite.tolerance)
