"""`edgegauge eval`"""

from typing import Annotated

from typer import Option

from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, Place, data_flags, grouped, lab_flags


@grouped(**MODEL_GROUPS, place=lab_flags, reading=data_flags)
def evaluate(
    *,
    models: flags.Models,
    data: flags.Data,
    runtime: Annotated[
        list[str] | None, flags.runtime_option("A candidate. Without it, each model's own runtime.")
    ] = None,
    reading: Keywords,
    pictures: Keywords,
    target: flags.Targets = None,
    threads: flags.Threads = "1",
    cpus: flags.Cpus = None,
    time: flags.Time = None,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    shapes: Keywords,
    checks: Keywords,
    detections: Annotated[
        str | None, Option(metavar="DIR", help="Save a detector's results in COCO's format.")
    ] = None,
    place: Place,
    delivery: Keywords,
) -> None:
    """Measure accuracy on labelled data, beside latency."""
    from edgegauge.cli.output import present

    present(
        place("evaluate"),
        delivery,
        models=models,
        runtimes=runtime or (),
        data=data,
        target=target or (),
        threads=threads,
        cpus=cpus,
        time=time,
        timeout=timeout,
        detections=detections,
        **shapes | checks | pictures | reading,
    )
