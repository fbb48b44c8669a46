"""`edgegauge cache`"""

from typing import Annotated

from typer import Option

from edgegauge import limits
from edgegauge.cli.options import takes
from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_duration


@takes()
def cache(
    prune: Annotated[
        bool, Option("--prune", help="Remove the entries. They are made again when needed.")
    ] = False,
    unused_for: Annotated[
        str | None,
        Option(metavar="DURATION", help="Prune only what was not used for this long (e.g. 30d)."),
    ] = None,
) -> None:
    """Show or prune the cache of conversions, references and downloads."""
    from edgegauge.cli.progress import progress_line
    from edgegauge.commands.cache import cache_usage, prune_cache
    from edgegauge.envs.folders import cache_folder
    from edgegauge.report.text import safe

    seconds = parse_duration("--unused-for", unused_for)
    if seconds is not None and not prune:
        raise InputError("--unused-for says what to prune. Add --prune.")
    if prune:
        with progress_line():
            removed = prune_cache(seconds or 0)
        print(f"removed {limits.describe_bytes(removed)}")
    usage = cache_usage()
    total = limits.describe_bytes(sum(each.bytes for each in usage))
    print(safe(f"{cache_folder()} holds {total}"))
    for each in usage:
        size = limits.describe_bytes(each.bytes)
        print(safe(f"  {each.name:<11}{size:>10}{each.entries:>6}  {each.purpose}"))
