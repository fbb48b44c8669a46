"""`edgegauge profile`"""

from typing import Annotated

from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, grouped


@grouped(**MODEL_GROUPS)
def profile(
    *,
    models: flags.Models,
    runtime: Annotated[
        list[str] | None,
        flags.runtime_option("A candidate; several show side by side. Default: the model's own."),
    ] = None,
    diverge: Annotated[
        bool, Option("--diverge", help="For a wrong candidate, find the first wrong operator.")
    ] = False,
    target: flags.Targets = None,
    threads: flags.Threads = "1",
    cpus: flags.Cpus = None,
    time: flags.Time = None,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    shapes: Keywords,
    checks: Keywords,
    pictures: Keywords,
    trace: Annotated[
        str | None, Option(metavar="FILE|-", help="Write a trace that opens in Perfetto.")
    ] = None,
    delivery: Keywords,
) -> None:
    """Time each operator, or find the first one that goes wrong."""
    from edgegauge.cli.output import present

    present(
        edgegauge.profile,
        delivery | {"trace": trace},
        models=models,
        runtimes=runtime or (),
        diverge=diverge,
        target=target or (),
        threads=threads,
        cpus=cpus,
        time=time,
        timeout=timeout,
        **shapes | checks | pictures,
    )
