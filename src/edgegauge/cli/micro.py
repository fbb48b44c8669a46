"""`edgegauge micro`"""

from typing import Annotated

from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli import flags
from edgegauge.cli.groups import MODEL_GROUPS, Keywords, grouped


@grouped(**MODEL_GROUPS)
def micro(
    *,
    model: flags.Model,
    ram: Annotated[
        str | None, Option(metavar="SIZE", help="Fail unless it runs in this much, as 256K.")
    ] = None,
    flash: Annotated[
        str | None, Option(metavar="SIZE", help="Fail unless it is stored in this much, as 1M.")
    ] = None,
    arena: Annotated[
        str | None, Option(metavar="SIZE", help="Fail unless the host runs it in this arena.")
    ] = None,
    npu: Annotated[
        str | None, Option(metavar="NAME", help="Add Vela's estimates, as for ethos-u55-128.")
    ] = None,
    firmware: Annotated[
        str | None, Option(metavar="ELF", help="Run your build of the generic benchmark on QEMU.")
    ] = None,
    board: Annotated[str, Option(metavar="NAME", help="QEMU's machine for it.")] = "mps2-an386",
    time: flags.Time = None,
    timeout: flags.Timeout = limits.CALL_SECONDS,
    shapes: Keywords,
    checks: Keywords,
    pictures: Keywords,
    delivery: Keywords,
) -> None:
    """Whether a model fits a microcontroller: operators, arena, flash and NPU."""
    from edgegauge.cli.output import present

    present(
        edgegauge.micro,
        delivery,
        model=model,
        ram=ram,
        flash=flash,
        arena=arena,
        npu=npu,
        firmware=firmware,
        board=board,
        time=time,
        timeout=timeout,
        **shapes | checks | pictures,
    )
