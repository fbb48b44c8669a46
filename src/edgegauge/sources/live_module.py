"""A PyTorch module of the caller's, as a file that every command takes."""

import os
import shutil
import tempfile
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
    `dynamic_shapes` is that of `torch.export.export`. Without `path` the file goes to the cache.
    """
    import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}.")
    named = example_inputs if isinstance(example_inputs, dict) else {}
    given = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    modes = {each: each.training for each in module.modules()}
    try:
        program = torch.export.export(
            module.eval(), () if named else tuple(given), named, dynamic_shapes=dynamic_shapes
        )
    except Exception as error:
        raise InputError(f"torch.export cannot export the module: {cause_of(error)}") from error
    finally:
        for each, mode in modes.items():
            each.training = mode
    with tempfile.TemporaryDirectory() as scratch:
        torch.export.save(program, saved := Path(scratch, f"{type(module).__name__}.pt2"))
        if path is not None:
            write_atomically(Path(path), saved.read_bytes())
            return Path(path)
        key = key_of(sha256_of(saved))
        return cached("converted", key, lambda into: shutil.move(saved, into)) / saved.name
