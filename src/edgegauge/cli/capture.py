"""`edgegauge capture`"""

from typing import Annotated

from typer import Argument, Option

from edgegauge import limits


def capture(
    command: Annotated[
        list[str],
        Argument(
            metavar="COMMAND",
            help="After --, a Python program (e.g. python app.py).",
        ),
    ],
    output: Annotated[
        str,
        Option(
            metavar="DIR",
            help="A new or empty folder. It gets the models and the inputs of every call.",
        ),
    ],
    max_size: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Past this size of inputs (e.g. 500M), keep only shapes and times.  "
            f"[default: {limits.describe_bytes(limits.CAPTURE_BYTES)}]",
        ),
    ] = None,
) -> None:
    """Record the calls that a Python program makes to its models, for `run` to replay."""
    from edgegauge.commands.capture.command import capture_program
    from edgegauge.commands.capture.process import exit_like

    exit_like(capture_program(command, output, max_size))
