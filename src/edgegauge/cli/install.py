"""`edgegauge install`"""

from typing import Annotated

import typer

import edgegauge


def install(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="pnnx, tf2onnx, onnx2tf or paddle-lite.")
    ],
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The interpreter for its environment.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Install the newest release afresh.")
    ] = False,
) -> None:
    """Download a converter or runtime into an environment of its own."""
    from edgegauge.cli.output import progress_line
    from edgegauge.envs.tools import find_tool

    for tool in [find_tool(name) for name in names]:
        with progress_line() as progress:
            if force or not tool.version():
                progress(f"installing {tool.name} ({tool.description})", None)
            version = edgegauge.install(tool.name, python=python, force=force)
        print(f"{tool.name} {version} is installed")
