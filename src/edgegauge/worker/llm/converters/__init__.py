"""From ./checkpoint into ./out, with the makers' converters. Each format has a module."""

from __future__ import annotations

import gc
import importlib
import os
import re
import sys
import traceback

# Fixed names, since llmexport chooses the kind of model by parts of its path.
SOURCE, RESULT = "checkpoint", "out"
WEIGHT_TYPES = {4: "int4", 8: "int8", 16: "fp16", 32: "fp32"}
# Starts the last line of a child that failed.
FAILED = "export failed: "
# Their texts can be read without their names.
PLAIN_ERRORS = (ValueError, RuntimeError, NotImplementedError, OSError)


class RefusedError(Exception):
    """Its text is the whole cause."""


def describe_failure(error: BaseException) -> str:
    """Return one line. Converters log an error and exit, so an exit's context says why."""
    while isinstance(error, SystemExit) and error.__context__:
        error = error.__context__
    said = " ".join(str(error).split()).partition(". Please ")[0][:400]
    if isinstance(error, SystemExit):
        return "" if isinstance(error.code, int) else said
    if said and isinstance(error, (RefusedError, *PLAIN_ERRORS)):
        return said
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"in {place.name} ({os.path.basename(place.filename)}:{place.lineno})"
    said = re.sub(r" \(/\S+\)$", "", said)
    return f"{type(error).__name__} {where}: {said}".removesuffix(": ")


def main(name: str, *arguments: str) -> None:
    gc.enable()
    try:
        importlib.import_module(f"{__name__}.{name}").convert(*arguments)
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            traceback.print_exc()
            sys.exit(f"\n{FAILED}{describe_failure(error)}")
