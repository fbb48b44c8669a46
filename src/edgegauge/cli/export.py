"""`edgegauge export`"""

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags.export import EXPORT


@takes(given=EXPORT)
def export(given: Keywords) -> None:
    """Write a row of a saved record as a folder: its model, its contract and an example."""
    from edgegauge.cli.output import deliver, warn
    from edgegauge.report.export import write_exports

    written = edgegauge.export(**given)
    deliver(lambda page: write_exports(page, written), [])
    for message in (message for each in written for message in each.warnings):
        warn(f"warning: {message}")
