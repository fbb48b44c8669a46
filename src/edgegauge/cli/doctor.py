"""`edgegauge doctor`"""

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags import declared

RUNTIMES = declared.RUNTIMES.but(
    metavar="RUNTIME[,KEY=VALUE...]",
    help="Try only this one (e.g. armnn,program=PATH).",
    default="all",
)


@takes(given=(RUNTIMES, declared.TARGET, declared.BUNDLE), delivery=(declared.JSON, declared.HTML))
def doctor(given: Keywords, delivery: Keywords) -> None:
    """Try every runtime and backend, and say how to get the missing ones."""
    from edgegauge.cli.output import deliver_document
    from edgegauge.cli.progress import progress_line
    from edgegauge.report.support import diagnosis_conclusion, write_diagnosis

    with progress_line() as progress:
        found = edgegauge.doctor(**given, progress=progress)
    deliver_document(found, write_diagnosis, diagnosis_conclusion, delivery)
