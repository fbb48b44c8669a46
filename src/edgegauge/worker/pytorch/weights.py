"""Loads a checkpoint's tensors into its model, and refuses to leave any at random values.

transformers and timm both fill in what they cannot load, and only log it.
`boot.py check_checkpoint FOLDER` applies this to a language model.
"""

from __future__ import annotations

import gc
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

from edgegauge.worker.pytorch.export import cause_of
from edgegauge.worker.pytorch.loading import allow_torchvision, import_torch

# Starts the last line of a child that found tensors which do not load.
UNLOADED = "weights do not load: "
MAX_NAMED = 4
# What each wrapper adds to the names of the tensors inside it.
WRAPPERS = {
    "_orig_mod": "torch.compile",
    "module": "DataParallel or DistributedDataParallel",
    "_fsdp_wrapped_module": "FSDP",
    "_checkpoint_wrapped_module": "activation checkpointing",
    "base_layer": "a LoRA adapter that is not merged",
}


class UnloadedError(Exception):
    """The text names the tensors and the next step."""


class Loaded:
    """A model, and the names of the tensors that did not come from its folder."""

    def __init__(self, model: Any, folder: Path, unloaded: Iterable[str]) -> None:
        self.model = model
        self._folder = folder
        self._unloaded = set(unloaded)

    def require(self, used: Iterable[Any] | None = None) -> None:
        """Raise UnloadedError if one of the `used` tensors (by default all) did not load."""
        tensors = self.model.state_dict(keep_vars=True)
        wanted = {id(tensor) for tensor in (tensors.values() if used is None else used)}
        shapes = {
            name: list(tensor.shape)
            for name, tensor in tensors.items()
            if name in self._unloaded and id(tensor) in wanted
        }
        if shapes:
            raise UnloadedError(_explain(shapes, stored_shapes(self._folder)))


def load_transformers(kind: Any, folder: Path, **options: Any) -> Loaded:
    """`kind` is a class of transformers."""
    model, report = kind.from_pretrained(
        folder,
        trust_remote_code=False,
        use_safetensors=True,
        # The library's own error for these names no tensor.
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        **options,
    )
    mismatched = [name for name, *_ in report["mismatched_keys"]]
    return Loaded(model, folder, [*report["missing_keys"], *mismatched])


def load_language_model(folder: Path, **options: Any) -> Any:
    """Raises UnloadedError. A language model runs all its tensors but those of its towers."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.get_text_config() is config:
        loaded = load_transformers(AutoModelForCausalLM, folder, **options)
        loaded.require()
    else:
        loaded = load_transformers(AutoModelForImageTextToText, folder, **options)
        parts = loaded.model.get_decoder(), loaded.model.get_output_embeddings()
        loaded.require(t for part in parts for t in part.state_dict(keep_vars=True).values())
    return loaded.model.eval()


def load_timm(folder: Path) -> Loaded:
    """timm does not return what it left out, so its one call that loads tensors is watched."""
    import timm
    from safetensors.torch import load_file

    module = import_torch().nn.Module
    load_state_dict = module.load_state_dict
    filled: list[Any] = []

    def load_what_fits(model: Any, given: dict[str, Any], **options: Any) -> Any:
        own = model.state_dict(keep_vars=True)
        if own.keys() - given.keys():
            # timm reads only one shard, and drops a head whose size the configuration overrides.
            for file in folder.glob("*.safetensors"):
                given = load_file(file) | given
        fitting = {n: t for n, t in given.items() if n in own and own[n].shape == t.shape}
        filled.extend(own[name] for name in fitting)
        return load_state_dict(model, fitting, strict=False)

    with mock.patch.object(module, "load_state_dict", load_what_fits):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True, exportable=True)
    known = {id(tensor) for tensor in filled}
    tensors = model.state_dict(keep_vars=True)
    return Loaded(model, folder, [name for name, t in tensors.items() if id(t) not in known])


def stored_shapes(folder: Path) -> dict[str, list[int]]:
    from safetensors import safe_open

    shapes: dict[str, list[int]] = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            names = file.keys()
            shapes |= {name: list(file.get_slice(name).get_shape()) for name in names}
    return shapes


def _explain(needed: dict[str, list[int]], stored: dict[str, list[int]]) -> str:
    named = [
        f"{name} (it is {stored[name]}, and the model takes {shape})"
        if stored.get(name, shape) != shape
        else name
        for name, shape in needed.items()
    ]
    listed = ", ".join(named[:MAX_NAMED])
    if named[MAX_NAMED:]:
        listed += f" and {len(named) - MAX_NAMED} more"
    return (
        f"its weights lack tensors that the model runs, which would get random values: {listed}. "
        f"{_advice(needed, stored)}"
    )


def _advice(needed: Iterable[str], stored: Iterable[str]) -> str:
    for theirs in stored:
        parts = theirs.split(".")
        plain = ".".join(part for part in parts if part not in WRAPPERS)
        if plain != theirs and plain in needed:
            wrapper = next(WRAPPERS[part] for part in parts if part in WRAPPERS)
            return (
                f"The file has {theirs}, a name from {wrapper}. Save the model from inside that "
                "wrapper"
            )
    return "Use the config.json that was saved with these weights, or save the whole model again"


def main(folder: str) -> None:
    gc.enable()
    try:
        allow_torchvision()
        load_language_model(Path(folder), dtype="auto")
    except UnloadedError as error:
        sys.exit(f"{UNLOADED}{error}")
    except Exception as error:
        traceback.print_exc()
        sys.exit(f"{UNLOADED}transformers cannot load it: {cause_of(error)}")
