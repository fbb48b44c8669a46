"""The commands that measure: each calls its Python function, and delivers the record."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.errors import InputError
from edgegauge.flags import commands
from edgegauge.flags.commands import DELIVERY_FLAGS, LAB_FLAGS
from edgegauge.flags.flag import Flag, Topic

EXIT_INTERRUPTED = 130
DRY_RUN = Flag("--dry-run", bool, None, "List the suite's work without doing it.", Topic.SUITE)
SUITE_FLAGS = (
    DRY_RUN,
    Flag("--resume", bool, None, "Skip the work that an earlier run finished.", Topic.SUITE),
    Flag("--rebuild", bool, None, "First run the suite's build commands.", Topic.SUITE),
)
OVERRIDES_A_SUITE = ("models", *(flag.keyword for flag in commands.SUITE))


@takes(given=commands.RUN, suite=SUITE_FLAGS, where=LAB_FLAGS, delivery=DELIVERY_FLAGS)
def run(given: Keywords, suite: Keywords, where: Keywords, delivery: Keywords) -> None:
    """Check and time a model on each runtime, and rank them. MODEL may be a suite.toml."""
    if len(given["models"]) == 1 and given["models"][0].lower().endswith(".toml"):
        _run_suite(given | where, suite, delivery)
    if suite:
        raise InputError("--dry-run, --resume and --rebuild are for a suite. Name one .toml file.")
    lab = _chosen_lab(where)
    measure(lab.run if lab else edgegauge.run, given | where, delivery)


@takes(given=commands.TUNE, where=LAB_FLAGS, delivery=DELIVERY_FLAGS)
def tune(given: Keywords, where: Keywords, delivery: Keywords) -> None:
    """Find the fastest configuration whose output is right, and compare it with the default."""
    lab = _chosen_lab(where)
    measure(lab.tune if lab else edgegauge.tune, given | where, delivery)


@takes(given=commands.EVALUATE, where=LAB_FLAGS, delivery=DELIVERY_FLAGS)
def evaluate(given: Keywords, where: Keywords, delivery: Keywords) -> None:
    """Measure accuracy on labelled data, beside latency."""
    lab = _chosen_lab(where)
    measure(lab.evaluate if lab else edgegauge.evaluate, given | where, delivery)


@takes(given=commands.QUANTIZE, delivery=DELIVERY_FLAGS)
def quantize(given: Keywords, delivery: Keywords) -> None:
    """Find the fastest quantised variant of a float model that is still accurate."""
    measure(edgegauge.quantize, given, delivery)


@takes(given=commands.LLM, delivery=DELIVERY_FLAGS)
def llm(given: Keywords, delivery: Keywords) -> None:
    """Measure a language model's token rates on each runtime, and the quality that they cost."""
    measure(edgegauge.llm, given, delivery)


@takes(given=commands.VALIDATE, delivery=DELIVERY_FLAGS)
def validate(given: Keywords, delivery: Keywords) -> None:
    """Check a model against a challenge's rules."""
    measure(edgegauge.validate, given, delivery)


@takes(given=commands.SCORE, delivery=DELIVERY_FLAGS)
def score(given: Keywords, delivery: Keywords) -> None:
    """Score a model on labelled data by a challenge's rules."""
    measure(edgegauge.score, given, delivery)


@takes(given=commands.PROFILE, delivery=(*DELIVERY_FLAGS, commands.TRACE))
def profile(given: Keywords, delivery: Keywords) -> None:
    """Time each operator, or find the first one whose output is wrong."""
    measure(edgegauge.profile, given, delivery)


@takes(given=commands.MICRO, delivery=DELIVERY_FLAGS)
def micro(given: Keywords, delivery: Keywords) -> None:
    """Check that a model fits a microcontroller: operators, arena, flash and NPU."""
    measure(edgegauge.micro, given, delivery)


def measure(
    job: Callable[..., "edgegauge.Record"], given: Keywords, delivery: Keywords
) -> NoReturn:
    """Does the job, delivers its record, and exits with its status."""
    from edgegauge.cli.output import deliver_record
    from edgegauge.cli.progress import progress_line

    try:
        with progress_line(quiet="quiet" in delivery) as progress:
            record = job(**given, progress=progress, command=command_line())
    except edgegauge.Interrupted as interruption:
        record = interruption.record
    deliver_record(record, delivery)
    raise typer.Exit(EXIT_INTERRUPTED if record.interrupted else 0 if record.succeeded else 1)


def command_line() -> list[str]:
    return ["edgegauge", *(os.fsencode(word).decode(errors="replace") for word in sys.argv[1:])]


def _chosen_lab(where: Keywords) -> "edgegauge.Lab | None":
    """Takes its address out of `where`."""
    if "lab" in where:
        return edgegauge.Lab(where.pop("lab"))
    if where:
        raise InputError("--device-class chooses among a lab's devices. Add --lab URL.")
    return None


def _run_suite(given: Keywords, suite: Keywords, delivery: Keywords) -> NoReturn:
    from edgegauge.cli.output import deliver
    from edgegauge.commands.suite.command import plan_suite
    from edgegauge.commands.suite.dry_run import write_dry_run

    for flag in (*commands.RUN, *LAB_FLAGS):
        if flag.keyword in given and flag.keyword not in OVERRIDES_A_SUITE:
            spelling = flag.short or flag.spelling
            raise InputError(f"{spelling} does not go with a suite. Set it in the file.")
    (given["suite"],) = given.pop("models")
    if DRY_RUN.keyword not in suite:
        measure(edgegauge.run_suite, given | suite, delivery)
    given.pop("label", None)
    plan = plan_suite(**given)
    deliver(lambda page: write_dry_run(page, plan), [])
    raise typer.Exit
