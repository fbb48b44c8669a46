"""A transformers or timm model, from a folder with its config.json and safetensors weights."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from edgegauge import limits
from edgegauge.contract.hub.side_files import PREPROCESSOR, PROCESSOR, Find
from edgegauge.envs import tools
from edgegauge.envs.cache import cached, code_version, key_of, remove
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.llm.facts import read_json
from edgegauge.formats.weight_files import read_safetensors_header, require_content
from edgegauge.targets.local import BOOT, execute_here
from edgegauge.worker.pytorch.side_files import VOCABULARIES
from edgegauge.worker.pytorch.weights import UNLOADED

CONFIG = "config.json"
TOKENIZER_FILES = (
    *VOCABULARIES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
WEIGHTS, SHARDS = "model.safetensors", "model.safetensors.index.json"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def require_pytorch(name: str) -> None:
    if not tools.PYTORCH.version():
        raise InputError(
            f"{name} is a PyTorch model. Run `{tools.PYTORCH.install_command}` "
            f"({tools.PYTORCH.size}), or name an .onnx or .tflite file."
        )


def files_of(name: str, find: Find) -> list[Path]:
    """All that the export reads, the configuration first. `find` gives None for an absent one."""
    config, index = find(CONFIG), None
    if not config:
        raise InputError(f"{name} has no {CONFIG}. Name a model file in it.")
    if not (weights := find(WEIGHTS)) and not (index := find(SHARDS)):
        raise InputError(
            f"{name} has no {WEIGHTS}. Pickled weights can run code, so they are not loaded: name "
            "a model file in it, or save the weights as safetensors."
        )
    settings = [path for path in (config, find(PREPROCESSOR), index) if path]
    for path in settings:
        _require_settings(path)
    tensor_files = [weights] if weights else []
    try:
        shards = sorted({*json.loads(index.read_bytes())["weight_map"].values()}) if index else []
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{index} is damaged. Download it again.") from None
    for shard in shards:
        if not re.fullmatch(r"[\w.-]+\.safetensors", str(shard)) or not (found := find(shard)):
            raise InputError(f'{name} lacks the weights "{shard}". Download it again.')
        tensor_files.append(found)
    for path in tensor_files:
        read_safetensors_header(path)
    return [*settings, *tensor_files]


def _require_settings(path: Path) -> None:
    try:
        require_content(path)
        read_json(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def files_in(folder: Path) -> list[Path]:
    return files_of(str(folder), finder_in(folder))


def finder_in(folder: Path) -> Find:
    return lambda name: folder / name if (folder / name).is_file() else None


def export(name: str, find: Find, warn: Callable[[str], object] = lambda text: None) -> Path:
    """Return a .pt2 file that holds its preprocessing and class names, among its side files."""
    files = files_of(name, find)
    has_text = {"vocab_size", "text_config"} & read_json(files[0]).keys()
    for group in ((PROCESSOR,), TOKENIZER_FILES if has_text else ()):
        try:
            files += [path for path in map(find, group) if path]
        except InputError:
            # The model runs without them, but a part of a tokenizer would give wrong tokens.
            what = "tokenizer" if group is TOKENIZER_FILES else PROCESSOR
            warn(f"{name}: any {what} that it has is not used, since the Hub did not answer.")
    require_pytorch(name)

    def digests() -> list[tuple[str, str]]:
        return [(path.name, sha256_of(path)) for path in files]

    def build(folder: Path) -> None:
        # Nothing else of the user's folder is in reach of the libraries.
        (view := folder / "files").mkdir()
        for path in files:
            (view / path.name).symlink_to(path.absolute())
        argv: list[str | Path] = [tools.PYTORCH.python, "-I", BOOT, "repository", view, "model.pt2"]
        finished = execute_here(argv, limits.CONVERT_SECONDS, folder, OFFLINE)
        remove(view)
        _, is_unloaded, unloaded = finished.stderr.rpartition(UNLOADED)
        if is_unloaded:
            raise InputError(f"{name}: {unloaded.splitlines()[0]}.")
        if finished.status != 0:
            said = finished.stderr.rpartition("export failed: ")[2].strip().splitlines()[-1:]
            cause = "".join(said).rstrip(".") or f"it {finished.ending}"
            raise InputError(f"{name} cannot be exported from PyTorch: {cause}.")
        if digests() != hashed:
            raise InputError(f"{name} changed while it was exported. Run again.")

    hashed = digests()
    versions = [tools.PYTORCH.version(package) for package in ("torch", "transformers", "timm")]
    key = key_of(hashed, versions, code_version("worker/pytorch/*.py"))
    return cached("converted", key, build) / "model.pt2"
