"""The nested tuples and dicts in which an exported program takes and returns its tensors."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

# The keys and positions that lead to one value.
Place = tuple[str | int, ...]
DICTS = re.compile(r"builtins\.dict|collections\.OrderedDict|transformers\..*Output\w*")


def places_of_tensors(program: Any, side: str) -> list[Place]:
    """Return where each tensor lies in the call's `(args, kwargs)`, or in its result.

    `side` is "input" or "output". The list is empty if the file does not say.
    """
    module = program["graph_module"]
    specs = module["signature"][f"{side}_specs"]
    # Arguments that are no tensors have a place too.
    leaves = [s for s in specs if {f"user_{side}", "constant_input"} & s.keys()]
    try:
        call = module["module_call_graph"][0]["signature"]
        _, tree = json.loads(call["in_spec" if side == "input" else "out_spec"])
        return [
            place
            for place, spec in zip(_places(tree, ()), leaves, strict=True)
            if "as_tensor" in spec.get(f"user_{side}", {}).get("arg", {})
        ]
    except (LookupError, TypeError, ValueError):
        return []


def _places(tree: Any, start: Place) -> Iterator[Place]:
    if tree["type"] is None:
        yield start
        return
    children = tree["children_spec"]
    keys = json.loads(tree["context"]) if DICTS.fullmatch(tree["type"]) else range(len(children))
    for key, child in zip(keys, children, strict=True):
        yield from _places(child, (*start, key))


def names_from_keys(
    names: Sequence[str], places: Sequence[Place], taken: Collection[str]
) -> list[str]:
    """Name each tensor after its key in a dict, unless that is `taken` or several have it."""
    if len(places) != len(names):
        return list(names)
    keys = [_key(place) for place in places]
    return [
        key if key and keys.count(key) == 1 and key not in taken else name
        for name, key in zip(names, keys, strict=True)
    ]


def _key(place: Place) -> str | None:
    """Return the innermost key with the positions that follow it, e.g. "states_0"."""
    starts = [n for n, step in enumerate(place) if isinstance(step, str)]
    key = "_".join(map(str, place[starts[-1] :])) if starts else ""
    # The exporters take no other names.
    return key if key.isascii() and key.isidentifier() else None
