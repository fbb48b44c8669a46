"""`edgegauge install` and `edgegauge clean`"""

from typing import Annotated

import typer
from typer import Option

import edgegauge
from edgegauge import limits
from edgegauge.cli.options import Keywords, takes
from edgegauge.flags import declared


@takes(where=[declared.TARGET])
def install(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...",
            help="pytorch, executorch, quantizers, llm, llama.cpp, qnn, browser, pnnx, tf2onnx, "
            "onnx2tf or paddle-lite; with --target, a runtime.",
        ),
    ],
    where: Keywords,
    source: Annotated[
        str | None,
        Option("--from", metavar="PATH", help="Take the libraries from this folder or archive."),
    ] = None,
    native: Annotated[
        bool, Option("--native", help="Install for the native worker, even if there is Python.")
    ] = False,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter for a converter's environment.")
    ] = None,
    prebuilt: Annotated[
        bool, Option("--prebuilt", help="Take conda-forge's llama.cpp, and do not compile it.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Install it again, even if it is up to date.")
    ] = False,
) -> None:
    """Download or renew a converter, or a runtime for this machine or a device."""
    from edgegauge.cli.progress import progress_line
    from edgegauge.envs.tools import find_tool

    target = where.get("target", "local")
    if target == "local" and not native and source is None:
        # A mistyped last name must not come to light after the others have been downloaded.
        for tool in [find_tool(name) for name in names if name != "browser"]:
            if tool.terms and not tool.version():
                print(tool.terms, flush=True)
    for name in names:
        with progress_line() as progress:
            version = edgegauge.install(
                name,
                target=target,
                source=source,
                native=native,
                python=python,
                prebuilt=prebuilt,
                force=force,
                progress=progress,
            )
        print(f"{name} {version}".strip(), "is installed")


@takes()
def clean(
    target: Annotated[str, Option(metavar="TARGET", help="adb[:SERIAL] or ssh:[USER@]HOST.")],
) -> None:
    """Remove all that edgegauge has put on a device."""
    from edgegauge.cli.progress import progress_line

    with progress_line() as progress:
        removed = edgegauge.clean(target, progress=progress)
    print(f"removed {limits.describe_bytes(removed)}")
