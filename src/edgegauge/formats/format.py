"""What a file format declares."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgegauge.formats.facts import Facts, WeightPrecision
from edgegauge.formats.graph import Operator


@dataclass(frozen=True)
class Format:
    """Only `recognises` and `precision_of_weights` run in the controller, the rest in a child."""

    name: str
    # With its article, as in "it starts like an ONNX model".
    title: str
    suffix: str
    # Gets a file's first 4096 bytes.
    recognises: Callable[[bytes], bool]
    # Gets the file's content, and may raise anything for a damaged one.
    read: Callable[[Any], Facts]
    # False where `recognises` only guesses. It is then asked after all that are certain.
    has_identifier: bool = True
    # A text file, which an editor may have given a byte-order mark.
    is_text: bool = False
    # The suffix of a file beside the graph that holds all its weights.
    weights_suffix: str | None = None
    # What is appended to the file's name for one that holds some weights, if it exists.
    optional_weights: str | None = None
    # Gets the content and the inputs' shapes. For profiles, and for `--diverge`.
    list_operators: Callable[[bytes, Mapping[str, Sequence[int]]], list[Operator]] | None = None
    read_signature: Callable[[Any, str], Facts] | None = None

    # Each of these gets a file, and the path at which to write the changed copy.
    # Removes the `defects` that `read` found.
    repair: Callable[[Path, Path], None] | None = None
    # For a graph that came without its weights.
    generate_weights: Callable[[Path, Path], None] | None = None
    # Makes the named signature the main graph.
    select_signature: Callable[[Path, Path, str], None] | None = None
    # Makes the named tensors outputs. With the last argument, the graph ends at them.
    expose: Callable[[Path, Path, list[str], bool], None] | None = None
    # Its runtime returns any tensor that it is asked for, so nothing needs exposing.
    exposes_all: bool = False
    # Writes a copy whose inputs have those sizes, where they were open.
    fix_shapes: Callable[[Path, Path, dict[str, list[int]]], None] | None = None
    # Loading it can run any code, so a lab refuses it.
    is_program: bool = False
    # For a program: the suffixes beside `suffix` that say what it is. No other name is loaded.
    other_suffixes: tuple[str, ...] = ()
    # Gets the file of weights, where the graph does not say how they are stored.
    precision_of_weights: Callable[[Path], WeightPrecision] | None = None

    def weights_beside(self, graph: Path) -> Path | None:
        """Where the runtime looks for weights that the graph does not name."""
        if self.weights_suffix:
            return graph.with_suffix(self.weights_suffix)
        return (
            graph.with_name(graph.name + self.optional_weights) if self.optional_weights else None
        )


def imported_on_use(name: str) -> Callable[..., Any]:
    """The function "module:name". The onnx package alone takes a second to import."""
    return lambda *arguments: pkgutil.resolve_name(name)(*arguments)
