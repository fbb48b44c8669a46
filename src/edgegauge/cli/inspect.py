"""`edgegauge inspect`"""

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags import declared
from edgegauge.flags.commands import SIZE_FLAGS


@takes(
    given=(declared.MODEL, declared.TARGET, *SIZE_FLAGS), delivery=(declared.JSON, declared.HTML)
)
def inspect(given: Keywords, delivery: Keywords) -> None:
    """Show what is in a model, and which runtimes can run it."""
    from edgegauge.cli.output import deliver_document
    from edgegauge.report.support import inspection_conclusion, write_inspection

    found = edgegauge.inspect(**given)
    deliver_document(found, write_inspection, inspection_conclusion, delivery)
