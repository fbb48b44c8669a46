"""`edgegauge import`"""

from typing import Annotated

import typer

import edgegauge
from edgegauge.cli import flags


def import_logs(
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="A program's output, or logcat's.")
    ],
    runtime: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose program wrote it, if that is not recognised."),
    ] = None,
    json: flags.Json = None,
    csv: flags.Csv = None,
) -> None:
    """Turn the output of a maker's benchmark program into a record."""
    from edgegauge.cli.output import check_destinations, deliver_record
    from edgegauge.report.imported import write_import

    check_destinations({"--json": json, "--csv": csv}, logs)
    record = edgegauge.import_logs(logs, runtime=runtime)
    deliver_record(record, write_import, json, csv)
    raise typer.Exit(0 if any(row.status == "ok" for row in record.rows) else 1)
