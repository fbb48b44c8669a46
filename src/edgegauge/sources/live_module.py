"""A PyTorch module of the caller's, as a file that every command takes."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgegauge.envs.cache import cached, key_of
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.record.files import write_atomically
from edgegauge.worker.pytorch.export import cause_of


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    dynamic_shapes: Any = None,
    path: str | os.PathLike[str] | None = None,
) -> Path:
    """Exports a `torch.nn.Module` as it runs after `eval()`, and returns the .pt2 file's path.

    `example_inputs` is a tensor, a tuple of arguments, or a dict of keyword arguments.
    Its values are the default input, and a dict's keys name the tensors.
    `dynamic_shapes` is that of `torch.export.export`. Without `path` the file goes to the cache.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    # A tokenizer's result is a mapping, but no dict.
    named = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    given = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    modes = {each: each.training for each in module.modules()}
    hook = module.register_forward_hook(lambda _, arguments, result: _with_plain_dicts(result))
    try:
        program = torch.export.export(
            module.eval(), () if named else tuple(given), named, dynamic_shapes=dynamic_shapes
        )
    except Exception as error:
        raise InputError(f"torch.export cannot export the module: {cause_of(error)}") from error
    finally:
        hook.remove()
        for each, mode in modes.items():
            each.training = mode
    with tempfile.TemporaryDirectory() as scratch:
        torch.export.save(program, saved := Path(scratch, f"{type(module).__name__}.pt2"))
        if path is not None:
            write_atomically(Path(path), saved.read_bytes())
            return Path(path)
        key = key_of(sha256_of(saved))
        return cached("converted", key, lambda into: shutil.move(saved, into)) / saved.name


def _with_plain_dicts(result: Any) -> Any:
    """A file that names a class such as ModelOutput loads only where that class is imported."""
    if isinstance(result, Mapping):
        return {key: _with_plain_dicts(value) for key, value in result.items()}
    if type(result) in (tuple, list):
        return type(result)(map(_with_plain_dicts, result))
    return result
