"""`edgegauge report` and `edgegauge compare`"""

from typing import Annotated

import typer
from typer import Argument, Option

import edgegauge
from edgegauge.cli.groups import Keywords, delivery_flags, grouped, wants_files
from edgegauge.errors import InputError

RECORD_HELP = "A record's file or name, `latest`, or `latest~1` for the one before."


@grouped(delivery=delivery_flags)
def report(
    *,
    records: Annotated[list[str] | None, Argument(metavar="[RECORD]...", help=RECORD_HELP)] = None,
    delivery: Keywords,
) -> None:
    """Report on saved records, or list them."""
    from edgegauge.cli.output import check_delivery, deliver, deliver_records
    from edgegauge.engine.saving import find_record, saved_records
    from edgegauge.report.listing import write_listing

    if records:
        check_delivery(delivery, records)
        deliver_records([find_record(name) for name in records], delivery)
    elif wants_files(delivery):
        raise InputError("there is no record to write. Name one, or `latest`.")
    else:
        deliver(lambda page: write_listing(page, saved_records()), [])


@grouped(delivery=delivery_flags)
def compare(
    *,
    old: Annotated[str, Argument(metavar="OLD", help=RECORD_HELP)],
    new: Annotated[str, Argument(metavar="NEW")],
    fail_if_slower: Annotated[str, Option(metavar="PERCENT", help="The limit for latency.")] = "5%",
    fail_if_load_slower: Annotated[
        str | None, Option(metavar="PERCENT", help="A limit for loading and preparing.")
    ] = None,
    fail_if_larger: Annotated[
        str | None, Option(metavar="PERCENT", help="A limit for memory.")
    ] = None,
    delivery: Keywords,
) -> None:
    """Compare two saved records, and fail on a regression."""
    from edgegauge.cli.output import check_delivery, command_line, deliver_record

    check_delivery(delivery, [old, new])
    record = edgegauge.compare(
        old,
        new,
        fail_if_slower=fail_if_slower,
        fail_if_load_slower=fail_if_load_slower,
        fail_if_larger=fail_if_larger,
        command=command_line(),
    )
    deliver_record(record, delivery)
    raise typer.Exit(0 if record.succeeded else 1)
