"""`edgegauge import`"""

from typing import Annotated

import typer

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags.commands import DELIVERY_FLAGS


@takes(delivery=DELIVERY_FLAGS)
def import_logs(
    *,
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="A program's output, or logcat's.")
    ],
    runtime: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose program wrote it, if that is not recognised."),
    ] = None,
    delivery: Keywords,
) -> None:
    """Turn the output of a maker's benchmark program into a record."""
    from edgegauge.cli.output import check_delivery, deliver_record

    check_delivery(delivery, logs)
    record = edgegauge.import_logs(logs, runtime=runtime)
    deliver_record(record, delivery)
    raise typer.Exit(0 if any(row.status == "ok" for row in record.rows) else 1)
