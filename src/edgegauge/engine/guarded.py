"""What holds for the whole of a command: its inputs are kept, and so is the cache."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from edgegauge.envs.cache_lock import using_cache
from edgegauge.files.guard import guarding
from edgegauge.flags.commands import FILE_FLAGS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def guarded(command: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function of the Python API whose keywords are declared flags."""
    positional = list(inspect.signature(command).parameters)

    @functools.wraps(command)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = dict(zip(positional, args, strict=False)) | kwargs
        with using_cache(), guarding(FILE_FLAGS, given):
            return command(*args, **kwargs)

    return call
