"""Turns declared flags into a command's options, and groups them by topic in `--help`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from edgegauge.flags import declared
from edgegauge.flags.flag import Flag, Topic

# The flags that the user gave, as keyword arguments of the Python API.
Keywords = dict[str, Any]
Command = Callable[..., None]


def takes(**groups: Sequence[Flag]) -> Callable[[Command], Command]:
    """Each named parameter stands for those flags, and gets their `Keywords`. Adds `--verbose`.

    The command runs under the guard, so that none of these flags can overwrite an input.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def expanded(**values: Any) -> None:
            # Not at the top, since `--help` needs none of what it imports.
            from edgegauge.files.guard import guarding

            if values.pop(declared.VERBOSE.keyword):
                _log_to_stderr()
            given = {name: _take(flags, values) for name, flags in groups.items()}
            flags = [flag for group in groups.values() for flag in group]
            with guarding(flags, {k: v for each in given.values() for k, v in each.items()}):
                command(**values, **given)

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in (map(_parameter, groups[name]) if name in groups else [own])
        ]
        parameters.append(_parameter(declared.VERBOSE))
        vars(expanded)["__signature__"] = inspect.Signature(parameters)
        expanded.__annotations__ = {each.name: each.annotation for each in parameters}
        return expanded

    return decorate


class CommandWithTopics(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {
            heading: [] for heading in ("Arguments", *Topic, "Options")
        }
        for each in self.get_params(ctx):
            topic = getattr(each, "rich_help_panel", None) or "Options"
            if record := each.get_help_record(ctx):
                heading = "Arguments" if each.param_type_name == "argument" else topic
                sections[heading].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=24)


def _log_to_stderr() -> None:
    import logging

    from edgegauge.cli.output import warn

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warn(f"{record.relativeCreated / 1000:8.3f} {record.getMessage()}")

    logger = logging.getLogger("edgegauge")
    logger.addHandler(Handler())
    logger.setLevel(logging.DEBUG)


def _take(flags: Sequence[Flag], values: Keywords) -> Keywords:
    given = {}
    for flag in flags:
        value = values.pop(flag.keyword)
        if value is not None and value is not False and value not in ([], ()):
            value = ",".join(value) if flag.is_list else value
            given[flag.keyword] = flag.parse(flag.spelling, value) if flag.parse else value
            flag.check(given[flag.keyword])
    return given


def _parameter(flag: Flag) -> inspect.Parameter:
    kind: Any = list[str] if flag.repeats or flag.is_list else flag.kind
    if flag.is_positional:
        option = typer.Argument(metavar=flag.metavar, help=flag.help)
    else:
        text = f"{flag.help} Repeatable." if flag.repeats else flag.help
        option = typer.Option(
            *filter(None, (flag.short, flag.spelling)),
            metavar=flag.metavar,
            help=f"{text}  [default: {flag.default}]" if flag.default else text,
            rich_help_panel=flag.topic,
            autocompletion=_completion(flag),
        )
    default = inspect.Parameter.empty if flag.required else False if kind is bool else None
    return inspect.Parameter(
        flag.keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind | None if default is None else kind, option],
    )


def _completion(flag: Flag) -> Callable[[], Sequence[str]] | None:
    """Without one, the shell completes file names."""
    if flag.keyword == declared.RUNTIMES.keyword:
        return _runtime_names
    return (lambda: flag.choices) if flag.choices else None


def _runtime_names() -> list[str]:
    from edgegauge.runtimes.registry import known_runtimes

    return list(known_runtimes())
