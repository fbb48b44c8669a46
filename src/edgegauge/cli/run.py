"""`edgegauge run`"""

from typing import Annotated

from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, grouped


@grouped(**MODEL_GROUPS)
def run(
    *,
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
    delivery: Keywords,
) -> None:
    """Check and time a model on each runtime, and rank them."""
    from edgegauge.cli.output import present

    present(
        edgegauge.run,
        delivery,
        models=models,
        runtimes=runtime or (),
        target=target or (),
        cpus=cpus,
        threads=threads,
        time=time,
        runs=runs,
        warmup=warmup,
        one_at_a_time=one_at_a_time,
        max_runs=max_runs,
        rate=rate,
        sustain=flags.parse_duration("--sustain", sustain),
        cool_to=cool_to,
        cool_wait=flags.parse_duration("--cool-wait", cool_wait) or 0,
        lock_clocks=lock_clocks,
        timeout=timeout,
        export=export,
        save_outputs=save_outputs,
        **shapes | checks | pictures,
    )
