"""`edgegauge run`"""

from typing import Annotated

from typer import Context, Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, Place, grouped, lab_flags
from edgegauge.errors import InputError

WITH_A_SUITE = {"models", "target", "time", "until", "runs", "dry_run", "resume", "rebuild"}


@grouped(**MODEL_GROUPS, place=lab_flags)
def run(
    *,
    context: Context,
    models: flags.Models,
    runtime: Annotated[
        list[str] | None,
        flags.runtime_option(
            "A candidate; the first is the baseline. Without it, every installed runtime."
        ),
    ] = None,
    target: flags.Targets = None,
    threads: flags.Threads = "1",
    cpus: flags.Cpus = None,
    time: flags.Time = None,
    until: Annotated[
        str | None,
        Option(
            metavar="PERCENT",
            help="Measure until the ratios that matter are within this (e.g. 1%), with --time as "
            "the cap.",
        ),
    ] = None,
    runs: Annotated[
        int | None, Option(metavar="N", help="Time this many calls, in place of --time.")
    ] = None,
    max_runs: Annotated[
        int | None, Option(metavar="N", help="Stop after this many calls, even if time is left.")
    ] = None,
    warmup: Annotated[
        int | None,
        Option(metavar="N", help="Warm-up calls for each worker.  [default: until settled]"),
    ] = None,
    one_at_a_time: Annotated[
        bool, Option("--one-at-a-time", help="Never keep two candidates loaded.")
    ] = False,
    rate: Annotated[
        float | None,
        Option(metavar="N", help="Also make N calls a second, and count missed deadlines."),
    ] = None,
    sustain: Annotated[
        str | None,
        Option(metavar="DURATION", help="Also load the device for this long, as 10m, with each."),
    ] = None,
    cool_to: Annotated[
        float | None,
        Option(metavar="CELSIUS", help="Before each generation, wait until it is this cool."),
    ] = None,
    cool_wait: Annotated[
        str, Option(metavar="DURATION", help="The longest wait for cooling; 0 never waits.")
    ] = f"{limits.COOLING_SECONDS:g}s",
    lock_clocks: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Hold the cores at this share of top speed. Needs root."),
    ] = None,
    fail_if_slower: Annotated[
        str | None,
        Option(
            metavar="PERCENT",
            help="Interleave all rows, and fail if one is this much slower than the first.",
        ),
    ] = None,
    fail_if_changed: Annotated[
        bool,
        Option(
            "--fail-if-changed", help="Fail if a model's outputs differ from the first model's."
        ),
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="For a suite: list its work.")] = False,
    resume: Annotated[bool, Option("--resume", help="For a suite: skip what is finished.")] = False,
    rebuild: Annotated[
        bool, Option("--rebuild", help="For a suite: run its build commands.")
    ] = False,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    shapes: Keywords,
    checks: Keywords,
    pictures: Keywords,
    export: Annotated[
        str | None,
        Option(metavar="DIR", help="Save converted and repaired models with their contracts."),
    ] = None,
    save_outputs: Annotated[
        str | None, Option(metavar="DIR", help="Save the inputs and every row's outputs.")
    ] = None,
    place: Place,
    delivery: Keywords,
) -> None:
    """Check and time a model on each runtime, and rank them. MODEL may be a suite.toml."""
    from edgegauge.cli.output import present

    if len(models) == 1 and models[0].lower().endswith(".toml"):
        _run_suite(context, delivery)
        return
    if dry_run or resume or rebuild:
        raise InputError("--dry-run, --resume and --rebuild are for a suite. Name one .toml file.")
    present(
        place("run"),
        delivery,
        models=models,
        runtimes=runtime or (),
        target=target or (),
        cpus=cpus,
        threads=threads,
        time=time,
        until=until,
        runs=runs,
        warmup=warmup,
        one_at_a_time=one_at_a_time,
        max_runs=max_runs,
        rate=rate,
        sustain=flags.parse_duration("--sustain", sustain),
        cool_to=cool_to,
        cool_wait=flags.parse_duration("--cool-wait", cool_wait) or 0,
        lock_clocks=lock_clocks,
        fail_if_slower=fail_if_slower,
        fail_if_changed=fail_if_changed,
        timeout=timeout,
        export=export,
        save_outputs=save_outputs,
        **shapes | checks | pictures,
    )


def _run_suite(context: Context, delivery: Keywords) -> None:
    from edgegauge.cli.output import deliver, present
    from edgegauge.commands.suite.command import plan_suite
    from edgegauge.commands.suite.dry_run import write_dry_run

    for flag in context.command.params:
        source = context.get_parameter_source(flag.name or "")
        if source and source.name == "COMMANDLINE" and flag.name not in {*WITH_A_SUITE, *delivery}:
            raise InputError(f"{flag.opts[0]} does not go with a suite. Set it in the file.")
    given = context.params
    asked = {
        "suite": given["models"][0],
        "target": [*(given["target"] or ())],
        "time": given["time"],
        "runs": given["runs"],
        "until": given["until"],
    }
    if given["dry_run"]:
        plan = plan_suite(**asked)
        deliver(lambda page: write_dry_run(page, plan), [])
        return
    present(
        edgegauge.run_suite, delivery, resume=given["resume"], rebuild=given["rebuild"], **asked
    )
