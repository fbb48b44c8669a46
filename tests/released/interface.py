"""Lists all that a program can use today, one name a line, in the form of interface.txt."""

import inspect
import typing

import typer

import edgegauge
from edgegauge import conformance, extending
from edgegauge.cli.app import app
from edgegauge.lab.web import api
from edgegauge.worker import adapter


def arguments(name, function):
    """A keyword may be a parameter, or a key of the TypedDict behind `**flags`."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            for keys in typing.get_args(typing.get_type_hints(function).get(each.name)):
                yield from (f"{name}({key}=)" for key in typing.get_type_hints(keys))
        else:
            yield f"{name}({each.name}=)"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}(#{position} {each.name})"


def members(module):
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        yield name
        if inspect.isfunction(value):
            yield from arguments(name, value)
        elif inspect.isclass(value):
            annotated = (key for kind in value.__mro__ for key in inspect.get_annotations(kind))
            yield from (f"{name}.{key}" for key in (*dir(value), *annotated))


def flags(name, command):
    yield name
    for each in command.params:
        if each.param_type_name == "option":
            yield from (f"{name} {spelling}" for spelling in each.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", inner)


def describe():
    for module in (edgegauge, adapter, extending, conformance):
        yield from members(module)
    yield from flags("$ edgegauge", typer.main.get_command(app))
    for route in api.router.routes:
        yield from (f"{method} {route.path}" for method in route.methods)
