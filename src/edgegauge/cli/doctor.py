"""`edgegauge doctor`"""

import edgegauge
from edgegauge.cli import flags


def doctor(target: flags.Target = "local", json: flags.Json = None) -> None:
    """Try every runtime and backend, and say how to get the missing ones."""
    from edgegauge.cli.output import check_destinations, deliver, progress_line
    from edgegauge.report.support import write_diagnosis

    check_destinations({"--json": json})
    with progress_line() as progress:
        found = edgegauge.doctor(target=target, progress=progress)
    deliver(lambda page: write_diagnosis(page, found), [(json, lambda: edgegauge.to_json(found))])
