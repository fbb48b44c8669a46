"""`edgegauge tune`"""

from typing import Annotated

from typer import Option

from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, Place, data_flags, grouped, lab_flags


@grouped(**MODEL_GROUPS, place=lab_flags, reading=data_flags)
def tune(
    *,
    model: flags.Model,
    runtime: Annotated[
        list[str] | None, flags.runtime_option("Search only this; what it sets stays fixed.")
    ] = None,
    target: flags.Target = "local",
    threads: Annotated[
        str | None, Option(metavar="SET", help="The counts to try.  [default: up to the cores]")
    ] = None,
    cpus: flags.Cpus = None,
    time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The budget.  [default: 30 to 300, by the model]"),
    ] = None,
    objective: Annotated[
        str, Option(metavar="NAME", help="median, p90, or cold: load, prepare and first call.")
    ] = "median",
    max_memory: Annotated[
        str | None, Option(metavar="SIZE", help="Nothing that needs more can win, as 64M.")
    ] = None,
    exhaustive: Annotated[
        bool,
        Option("--exhaustive", help="Probe the backends again, and measure every configuration."),
    ] = False,
    data: Annotated[
        str | None, Option(metavar="PATH", help="Labelled data, as for `eval`.")
    ] = None,
    max_accuracy_drop: Annotated[
        float | None, Option(metavar="POINTS", help="Nothing that loses more on --data can win.")
    ] = None,
    reading: Keywords,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    shapes: Keywords,
    checks: Keywords,
    pictures: Keywords,
    export: Annotated[
        str | None, Option(metavar="DIR", help="Save the winner's file, if it was converted.")
    ] = None,
    place: Place,
    delivery: Keywords,
) -> None:
    """Find the fastest configuration that is still right, and prove it against the default."""
    from edgegauge.cli.output import present

    present(
        place("tune"),
        delivery,
        model=model,
        runtimes=runtime or (),
        target=target,
        threads=threads,
        cpus=cpus,
        time=time,
        objective=objective,
        max_memory=max_memory,
        exhaustive=exhaustive,
        data=data,
        max_accuracy_drop=max_accuracy_drop,
        timeout=timeout,
        export=export,
        **shapes | checks | pictures | reading,
    )
