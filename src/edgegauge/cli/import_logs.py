"""`edgegauge import`"""

import typer

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags.commands import DELIVERY_FLAGS, IMPORT


@takes(given=IMPORT, delivery=DELIVERY_FLAGS)
def import_logs(given: Keywords, delivery: Keywords) -> None:
    """Turn the output of a maker's benchmark program into a record."""
    from edgegauge.cli.output import deliver_record

    record = edgegauge.import_logs(**given)
    deliver_record(record, delivery)
    raise typer.Exit(0 if any(row.status == "ok" for row in record.rows) else 1)
