"""Lists the public interface, one fact a line. Run it to pin a release."""

import inspect
import typing

import typer

import edgegauge
from edgegauge.cli.app import app
from edgegauge.lab import queue, tables
from edgegauge.lab.web import api, pages, submit_form
from edgegauge.worker import adapter, profiler


def arguments(name, function):
    hints = typing.get_type_hints(function)
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}(#{position} {each.name}{default})"
        elif each.kind is not each.VAR_KEYWORD:
            yield f"{name}({each.name}{default})"
        for flags in typing.get_args(hints[each.name]) if each.kind is each.VAR_KEYWORD else ():
            yield from (f"{name}({key})" for key in flags.__optional_keys__)


def members(module):
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        yield name
        if inspect.isfunction(value):
            yield from arguments(name, value)
        elif inspect.isclass(value):
            yield from class_members(name, value)


def class_members(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-1])
    for position, field in enumerate(getattr(kind, "_fields", ())):
        yield f"{name}[{position}] {field}{' optional' if field in kind._field_defaults else ''}"
    yield from (f"{name}.{field}" for field in getattr(kind, "__struct_fields__", ()))
    for key, value in vars(kind).items():
        if inspect.isfunction(value) and (key == "__init__" or not key.startswith("_")):
            yield from arguments(f"{name}.{key}", value)
        elif isinstance(value, property):
            yield f"{name}.{key}"
    yield f"{name} requires {sorted(getattr(kind, '__abstractmethods__', ()))}"


def flags(name, command):
    yield name
    positional = [each for each in command.params if each.param_type_name == "argument"]
    for position, each in enumerate(positional):
        yield f"{name} #{position} {'many' if each.nargs < 0 else 'one'} required={each.required}"
    for each in (each for each in command.params if each not in positional):
        kind = "switch" if each.is_flag else "repeatable" if each.multiple else "value"
        for spelling in each.opts:
            yield f"{name} {spelling} {kind} required={each.required} {each.envvar or ''}".strip()
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", inner)


def describe():
    for module in (edgegauge, adapter, profiler):
        yield from members(module)
    yield from flags("$ edgegauge", typer.main.get_command(app))
    for route in (*api.router.routes, *pages.router.routes, *submit_form.router.routes):
        yield from (f"{method} {route.path}" for method in route.methods)
    for table in tables.jobs.metadata.tables.values():
        yield from (f"column {table.name}.{column.name}" for column in table.columns)
    yield f"workflow {queue.WORKFLOW}"


if __name__ == "__main__":
    print(*sorted(set(describe())), sep="\n")
