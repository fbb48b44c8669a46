"""`edgegauge clean`"""

from typing import Annotated

import typer

import edgegauge
from edgegauge import limits
from edgegauge.cli.options import takes


@takes()
def clean(
    target: Annotated[str, typer.Option(metavar="TARGET", help="adb[:SERIAL] or ssh:[USER@]HOST.")],
) -> None:
    """Remove all that edgegauge has put on a device."""
    from edgegauge.cli.progress import progress_line

    with progress_line() as progress:
        removed = edgegauge.clean(target, progress=progress)
    print(f"removed {limits.describe_bytes(removed)}")
