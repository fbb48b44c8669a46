"""The example's `run`: the runtime's snippet, for the settings that a record holds."""

import dataclasses
import re
import secrets
from pathlib import Path

from edgegauge.convert.artifact import Artifact
from edgegauge.convert.binding import Binding
from edgegauge.errors import InputError
from edgegauge.files.home import Home
from edgegauge.formats.facts import Tensor
from edgegauge.record.export import RowFile
from edgegauge.record.schema import Row
from edgegauge.runtimes.registry import known_runtimes, web_runtimes
from edgegauge.runtimes.setup import Setup
from edgegauge.runtimes.snippets.compose import SNIPPETS, snippet_for
from edgegauge.sources.model import read_model


class NoExampleError(Exception):
    """The text says why, and follows "since"."""


def rebuild_setup(row: Row, file: RowFile) -> Setup:
    """Return the row's setup, as far as a snippet reads it. Raises NoExampleError."""
    if row.program:
        raise NoExampleError(f"the row ran in {row.program.name}, which is no Python API")
    runtime = (known_runtimes() | web_runtimes()).get(row.runtime)
    if not runtime or not (backend := runtime.backend(file.backend)):
        raise NoExampleError(f"this installation does not know {row.runtime}:{file.backend}")
    if runtime.name not in SNIPPETS.all and not runtime.script:
        raise NoExampleError(f"edgegauge writes no Python for {runtime.declared.title}")
    try:
        model = read_model(Path(file.files[0].path), file.signature)
    except InputError as error:
        raise NoExampleError(str(error).rstrip(".")) from None
    inputs = {tensor.name: tensor for tensor in model.facts.inputs}
    outputs = {tensor.name for tensor in model.facts.outputs}
    if {p.name for p in file.inputs} != {*inputs} or {p.name for p in file.outputs} - outputs:
        raise NoExampleError("this version of edgegauge reads other tensors from the file")
    bindings = []
    for port in file.inputs:
        assert port.source is not None and port.source_tensor
        own = port.source_tensor
        source = Tensor(port.source, own.dtype, own.shape)
        bindings.append(Binding(source, inputs[port.name], port.source_axes or (), port.shape))
    artifact = Artifact(model, tuple(bindings), {})
    return Setup(runtime, backend, file.threads, file.options, artifact, tuple(file.cores))


def write_run(setup: Setup, stem: str, *, any_shape: bool) -> str:
    """Return code that loads the file `stem` from the folder `HERE`. Raises NoExampleError."""
    artifact = dataclasses.replace(
        setup.artifact, call_style="any shape" if any_shape else "prepared"
    )
    # A snippet writes its path as a literal, and no text of the user's can hold this one.
    mark = secrets.token_hex(16)
    path = f"{mark}{artifact.model.format.suffix}"
    if not (code := snippet_for(dataclasses.replace(setup, artifact=artifact), path)):
        raise NoExampleError(
            f"the Python API of {setup.runtime.declared.title} cannot apply the row's settings"
        )
    literal = rf"""(['"]){mark}([\w.]*)\1"""
    code = re.sub(literal, lambda found: f"str(HERE / {stem + found[2]!r})", code)
    if mark in code:
        raise NoExampleError(f"the snippet for {setup.runtime.name} cannot take a relative path")
    return Home().hide_in_python(code)
