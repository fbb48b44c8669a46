"""`edgegauge inspect`"""

import edgegauge
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags import declared
from edgegauge.flags.commands import INSPECT


@takes(given=INSPECT, delivery=(declared.JSON, declared.HTML))
def inspect(given: Keywords, delivery: Keywords) -> None:
    """Show what is in a model, what its tensors mean, and which runtimes can run it."""
    from edgegauge.cli.output import deliver_document
    from edgegauge.report.support import inspection_conclusion, write_inspection

    found = edgegauge.inspect(**given)
    deliver_document(found, write_inspection, inspection_conclusion, delivery)
