"""`edgegauge doctor`"""

from typing import Annotated

import typer

import edgegauge
from edgegauge.cli import flags


def doctor(
    runtime: Annotated[
        list[str] | None,
        typer.Option(
            "-r",
            "--runtime",
            metavar="RUNTIME[,KEY=VALUE...]",
            help="Try only this, as armnn,program=PATH. Repeatable.",
        ),
    ] = None,
    target: flags.Target = "local",
    json: flags.Json = None,
    html: flags.Html = None,
) -> None:
    """Try every runtime and backend, and say how to get the missing ones."""
    from edgegauge.cli.output import check_destinations, deliver_document
    from edgegauge.cli.progress import progress_line
    from edgegauge.report.support import diagnosis_conclusion, write_diagnosis

    check_destinations({"--json": json, "--html": html})
    with progress_line() as progress:
        found = edgegauge.doctor(runtime or (), target=target, progress=progress)
    deliver_document(
        found, lambda page: write_diagnosis(page, found), diagnosis_conclusion(found), json, html
    )
