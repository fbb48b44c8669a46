"""From what the user typed to a language model: a ready file or folder, or a checkpoint."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import msgspec

from edgegauge import limits
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.files.guard import note_model_folder, note_read
from edgegauge.formats.detect import detect
from edgegauge.formats.facts import Companion, Facts
from edgegauge.formats.llm.facts import LanguageFacts, from_config, read_json
from edgegauge.formats.llm.gguf import MAGIC, other_parts
from edgegauge.sources import hub, repository
from edgegauge.sources.checkpoint import require_weights
from edgegauge.sources.model import Model, name_with_part
from edgegauge.targets.local import execute_module

TOKENIZER = "tokenizer.json"
# What the converters read beside the weights.
TOKENIZER_FILES = (
    *(TOKENIZER, "tokenizer_config.json", "tokenizer.model", "generation_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "chat_template.json"),
)
# The file that marks a folder: its format, and the file that a runtime is given.
FOLDERS = {
    "genai_config.json": ("genai", "genai_config.json"),
    "openvino_model.xml": ("openvino", "openvino_model.xml"),
    "llm_config.json": ("mnn", "config.json"),
    repository.CONFIG: ("checkpoint", repository.CONFIG),
}
TAKES = (
    "Name a .gguf file, a folder for ONNX Runtime GenAI, OpenVINO or MNN, or a checkpoint as a "
    "folder or hf://OWNER/REPO."
)


@dataclass(frozen=True)
class LanguageModel:
    files: Model
    facts: LanguageFacts

    @property
    def tokenizer(self) -> Path | None:
        """A lone file's folder may hold another model's."""
        path = self.files.path.with_name(TOKENIZER)
        return path if self.facts.format != "gguf" and path.is_file() else None


@dataclass(frozen=True, eq=False)
class LanguageSource:
    """Its first facts are there before any weights are downloaded or hashed."""

    text: str
    name: str
    outline: LanguageFacts
    fetch: Callable[[], LanguageModel]
    # What the downloads have left in doubt so far.
    warnings: list[str] = field(default_factory=list)

    @property
    def is_checkpoint(self) -> bool:
        return self.outline.format == "checkpoint"


def is_ready_language_model(path: str) -> bool:
    """Whether its name or its folder shows a model that only `llm` can run."""
    marks = ("genai_config.json", "llm_config.json")
    return path.lower().endswith(".gguf") or any(Path(path, mark).is_file() for mark in marks)


def find_language_model(source: str | os.PathLike[str]) -> LanguageSource:
    text = os.fspath(source)
    shown = os.fsencode(text).decode("utf-8", "replace")
    name = Path(shown if text.startswith(hub.PREFIX) else os.path.abspath(shown)).name or shown
    warnings: list[str] = []
    if text.startswith(hub.PREFIX):
        repo, revision, file = hub.parse_address(text)
        if not file:
            return _on_hub(shown, name, repo, revision)
        if not file.endswith(".gguf"):
            raise InputError(f"{shown} is no .gguf file. Download its folder, and name that.")
        with hub.collecting(warnings):
            for part in other_parts(Path(file)):
                hub.fetch(repo, revision, part.as_posix())
            text = str(hub.fetch(repo, revision, file))
    path, model_format = _main_file(Path(text))
    if model_format == "checkpoint":
        _require_causal(shown, read_json(path))
        repository.files_in(path.parent)
    facts = _read_facts(path, model_format)
    note_read(path, *(path.parent / companion for companion in facts.companions))
    if model_format != "gguf":
        note_model_folder(path.parent)
    fetch = cache(lambda: _with_whole_weights(shown, _hashed(path, facts)))
    return LanguageSource(shown, name_with_part(name, facts.part), facts, fetch, warnings)


def _with_whole_weights(name: str, model: LanguageModel) -> LanguageModel:
    if model.facts.format == "checkpoint":
        require_weights(name, model.files)
    return model


def read_language_model(path: Path) -> LanguageModel:
    path, model_format = _main_file(path)
    return _hashed(path, _read_facts(path, model_format))


def _on_hub(text: str, name: str, repo: str, revision: str | None) -> LanguageSource:
    find = partial(hub.fetch_if_present, repo, revision)

    def fetch() -> LanguageModel:
        with hub.collecting(warnings):
            repository.files_of(text, find)
            for file in TOKENIZER_FILES:
                find(file)
        return _with_whole_weights(text, read_language_model(path))

    warnings: list[str] = []
    with hub.collecting(warnings):
        path = hub.fetch(repo, revision, repository.CONFIG)
    _require_causal(text, config := read_json(path))
    facts = from_config(config, "checkpoint")
    return LanguageSource(text, name_with_part(name, facts.part), facts, cache(fetch), warnings)


def _require_causal(name: str, config: dict[str, object]) -> None:
    classes = str(config.get("architectures"))
    has_text_part = "ForConditionalGeneration" in classes and "text_config" in config
    is_causal = "ForCausalLM" in classes or "LMHeadModel" in classes or has_text_part
    if not is_causal or config.get("is_encoder_decoder"):
        raise InputError(
            f"{name} is no model that only predicts the next token: its architectures are "
            f"{classes}. Measure it with `edgegauge run`."
        )
    if "quantization_config" in config:
        raise InputError(f"{name} is quantised already. Name the checkpoint that it was made from.")


def _main_file(path: Path) -> tuple[Path, str]:
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. {TAKES}")
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(MAGIC)) == MAGIC:
                    return path.absolute(), "gguf"
            if path.suffix == ".xml":
                return path.absolute(), "openvino"
        folder = path if path.is_dir() else path.parent
        if (
            path.is_dir()
            or path.name in FOLDERS
            or path.suffix in (".safetensors", ".mnn", ".onnx")
        ):
            for mark, (model_format, main) in FOLDERS.items():
                if (folder / mark).is_file():
                    return (folder / main).absolute(), model_format
        if path.is_file():
            title = detect(path).title
            raise InputError(
                f"{path} is {title} model with no decoder's settings. Use `run`. {TAKES}"
            )
        if len(inside := sorted(folder.glob("*.gguf"))) == 1:
            return _main_file(inside[0])
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None
    raise InputError(f"{path} holds {'several' if inside else 'no'} language models. {TAKES}")


def _read_facts(path: Path, model_format: str) -> LanguageFacts:
    module = "edgegauge.formats.llm.reading"
    finished = execute_module(module, [path, model_format], limits.READ_SECONDS, Path("/"))
    if finished.status != 0:
        raise InputError(f"{path} could not be read: the reader {finished.ending}.")
    found: LanguageFacts | str = msgspec.json.decode(finished.stdout, type=LanguageFacts | str)
    if isinstance(found, str):
        raise InputError(found)
    return found


def _hashed(path: Path, facts: LanguageFacts) -> LanguageModel:
    files = [path, *(path.parent / name for name in facts.companions)]
    digests = [sha256_of(file) for file in files]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest() if files[1:] else digests[0]
    graph = Facts(format=facts.format, inputs=[], outputs=[], operators={})
    graph.companions = [Companion(name) for name in facts.companions]
    hashed = tuple(zip(files, digests, strict=True))
    return LanguageModel(Model(path, digest, facts.bytes, graph, hashed), facts)
