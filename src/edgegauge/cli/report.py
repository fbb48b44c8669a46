"""`edgegauge report` and `edgegauge compare`"""

import gc
from typing import Annotated

import typer
from typer import Argument, Option

import edgegauge
from edgegauge.cli.measuring import command_line
from edgegauge.cli.options import Keywords, takes
from edgegauge.errors import InputError
from edgegauge.flags.commands import A_RECORD, COMPARE, DELIVERY_FLAGS


@takes(delivery=DELIVERY_FLAGS)
def report(
    *,
    records: Annotated[list[str] | None, Argument(metavar="[RECORD]...", help=A_RECORD)] = None,
    trend: Annotated[
        bool, Option("--trend", help="Show latency, size, memory and accuracy over the records.")
    ] = False,
    delivery: Keywords,
) -> None:
    """Report on saved records, or list them."""
    from edgegauge.cli.output import deliver, deliver_records, deliver_trend, wants_files
    from edgegauge.engine.saving import find_record, saved_records
    from edgegauge.report.listing import write_listing

    if records:
        # A record has a list for each turn, and collecting among millions of them frees nothing.
        gc.disable()
        try:
            found = [find_record(name) for name in records]
            gc.freeze()
        finally:
            gc.enable()
        (deliver_trend if trend else deliver_records)(found, delivery)
    elif trend or wants_files(delivery):
        raise InputError("there is no record to write. Name one, or `latest`.")
    else:
        deliver(lambda page: write_listing(page, saved_records()), [])


@takes(given=COMPARE, delivery=DELIVERY_FLAGS)
def compare(given: Keywords, delivery: Keywords) -> None:
    """Compare two saved records, and fail on a regression."""
    from edgegauge.cli.output import deliver_record

    record = edgegauge.compare(**given, command=command_line())
    deliver_record(record, delivery)
    raise typer.Exit(0 if record.succeeded else 1)
