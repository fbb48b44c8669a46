"""The command line. Each command imports its job only when it runs, so that `--help` is quick."""

import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import edgegauge
from edgegauge import limits
from edgegauge.cli import (
    cache,
    capture,
    doctor,
    export,
    import_logs,
    inspect,
    install,
    lab,
    measuring,
    report,
)
from edgegauge.cli.options import Command, CommandWithTopics
from edgegauge.cli.streams import protect_streams, stdout_failure
from edgegauge.errors import EdgegaugeError, InputError, VersionsWarning
from edgegauge.plugins import PluginWarning

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Command] = {
    "run": measuring.run,
    "capture": capture.capture,
    "tune": measuring.tune,
    "eval": measuring.evaluate,
    "quantize": measuring.quantize,
    "llm": measuring.llm,
    "validate": measuring.validate,
    "score": measuring.score,
    "compare": report.compare,
    "report": report.report,
    "export": export.export,
    "profile": measuring.profile,
    "micro": measuring.micro,
    "inspect": inspect.inspect,
    "doctor": doctor.doctor,
    "install": install.install,
    "clean": install.clean,
    "cache": cache.cache,
    "import": import_logs.import_logs,
}
for name, command in COMMANDS.items():
    # What follows the name of a captured program is that program's, even without `--`.
    settings = {"allow_interspersed_args": command is not capture.capture}
    app.command(name, cls=CommandWithTopics, context_settings=settings)(command)
app.add_typer(lab.app, name="lab")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"edgegauge {edgegauge.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Which runtime, backend and settings run your model fastest, and is the output still right?

    Try: edgegauge run zoo:mobilenet_v2
    """


def _show_warning(message: Warning | str, category: type[Warning], *where: Any) -> None:
    from edgegauge.cli.output import warn

    is_ours = issubclass(category, PluginWarning | VersionsWarning)
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        # A progress line may be showing.
        print("\r\x1b[K", end="", file=sys.stderr)
    warn(
        f"warning: {message}" if is_ours else warnings.formatwarning(message, category, *where[:2])
    )


def main() -> None:
    protect_streams()
    try:
        _run()
    except SystemExit as ending:
        if not (cause := stdout_failure()):
            raise
        print(
            f"error: standard output could not be written: {cause}. Files that were asked for "
            "are whole, and `edgegauge report latest` shows a saved record again.",
            file=sys.stderr,
        )
        sys.exit(ending.code or 2)


def _prepare_to_measure() -> None:
    # The controller does no linear algebra, and an idle pool of threads would spin for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A job runner's stop is a Ctrl-C: keep what was measured.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _run() -> None:
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    # A captured program must inherit the caller's environment and signals, not edgegauge's.
    if sys.argv[1:2] != ["capture"]:
        _prepare_to_measure()
    try:
        app(prog_name="edgegauge")
    except EdgegaugeError as error:
        from edgegauge.cli.output import warn

        warn(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print(f"error: {limits.OUT_OF_MEMORY}", file=sys.stderr)
        sys.exit(1)
