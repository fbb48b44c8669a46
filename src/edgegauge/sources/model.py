"""A model on this machine: its files, its hash and its facts."""

import codecs
import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from edgegauge import limits
from edgegauge.envs.cache import cached, code_version, key_of
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.detect import detect
from edgegauge.formats.facts import Companion, Facts
from edgegauge.formats.format import Format
from edgegauge.formats.registry import FORMATS, format_named, model_suffixes
from edgegauge.formats.tensorflow_files import refuse_tensorflow_folder
from edgegauge.sources.side_files import add_side_files
from edgegauge.targets.local import execute_module

# Where models come from other people, as in a lab.
REFUSES_PROGRAMS = ContextVar("refuses_programs", default=False)


@dataclass(frozen=True)
class Model:
    # Has its format's usual extension, which some runtimes go by.
    path: Path
    # Of the file alone if it has no companions; otherwise of all the files' hashes in order.
    sha256: str
    bytes: int
    facts: Facts
    # Each file, with its hash when it was read.
    digests: tuple[tuple[Path, str], ...] = ()
    # On the files beside it that could not be used.
    warnings: tuple[str, ...] = ()

    @property
    def format(self) -> Format:
        return format_named(self.facts.format)

    @property
    def companions(self) -> list[str]:
        return [companion.location for companion in self.facts.companions]

    def copy_to(self, folder: Path, stem: str = "model") -> Path:
        copy = folder / f"{stem}{self.format.suffix}"
        with self.unchanged():
            shutil.copyfile(self.path, copy)
            for location in self.companions:
                destination = self.format.weights_beside(copy) or folder / location
                destination.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path.parent / location, destination)
        return copy

    def require_unchanged(self) -> None:
        """Before anything is kept under its hash. Cheap, unless a file was written to."""
        for path, digest in self.digests:
            _require_digest(path, digest)

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a use of its files. A change is also the true cause of a failure there."""
        try:
            yield
        except Exception:
            self.require_unchanged()
            raise
        self.require_unchanged()


def read_model(path: Path, signature: str | None = None) -> Model:
    """Raises InputError, naming the file and the cause, for anything that is not a whole model."""
    try:
        _require_file(path)
        model_format = detect(path)
        if model_format.is_program:
            refuse_program(path)
        digest = sha256_of(path.absolute())
        facts = _read_facts(path, digest, model_format, signature)
        _require_telling_name(path, model_format)
        _add_sidecar(path, model_format, facts)
        files = [path, *(_find_companion(path, companion) for companion in facts.companions)]
        size = sum(file.stat().st_size for file in files)
        _require_size(path, size)
        digests = [digest, *map(sha256_of, files[1:])]
        if files[1:]:
            digest = hashlib.sha256("".join(digests).encode()).hexdigest()
        hashed = tuple(zip(map(Path.absolute, files), digests, strict=True))
        warnings = tuple(add_side_files(path, facts))
        return _as_runtimes_expect(Model(path.absolute(), digest, size, facts, hashed, warnings))
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from None


def name_with_part(name: str, part: str | None) -> str:
    """E.g. "whisper-tiny (encoder)", so that a part's time is never read as the whole model's."""
    return f"{name} ({part})" if part else name


def refuse_program(path: Path) -> None:
    if REFUSES_PROGRAMS.get():
        raise InputError(
            f"{path} is a PyTorch model. Loading one can run any code, so a lab takes none. "
            "Convert it on your own machine with `edgegauge run --export`, and send the result."
        )


def _require_telling_name(path: Path, model_format: Format) -> None:
    """Refuse a program under a name that hides what it is. Reading its facts has run nothing."""
    suffixes = (model_format.suffix, *model_format.other_suffixes)
    if model_format.is_program and path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path} holds {model_format.title} model, which its name does not say. Loading such "
            "a PyTorch file can run any code, so it was not loaded. If you trust its author, "
            f"rename it to {path.stem}{model_format.suffix}."
        )


def readers_version() -> str:
    return key_of(code_version("formats/**/*.py", "worker/runtimes/_*.py"), FORMATS.plugin_versions)


def companions_named_by(path: Path) -> list[str]:
    """The files to fetch along with a graph, leaving out any that lie outside its folder."""
    facts = _read_facts(path, sha256_of(path.absolute()), detect(path), None)
    return [c.location for c in facts.companions if c.location and not _leaves_folder(c.location)]


def _leaves_folder(location: str) -> bool:
    return os.path.isabs(location) or ".." in Path(location).parts or "\0" in location


def _require_file(path: Path) -> None:
    if path.is_dir():
        refuse_tensorflow_folder(path)
        inside = sorted(p.name for p in path.iterdir() if p.suffix in model_suffixes())
        advice = f"Name a model in it, such as {inside[0]}." if inside else "Name a model file."
        raise InputError(f"{path} is a folder. {advice}")
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Name a model file, zoo:mobilenet_v2 or hf://OWNER/REPO/FILE."
        )
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the model to a file first.")
    _require_size(path, path.stat().st_size)


def _require_size(path: Path, size: int) -> None:
    if size > limits.MODEL_BYTES:
        raise InputError(
            f"{path} takes {limits.describe_bytes(size)}, and the limit for a model is "
            f"{limits.describe_bytes(limits.MODEL_BYTES)}. Measure a part of it."
        )


def _require_digest(path: Path, digest: str) -> None:
    with contextlib.suppress(OSError):
        if sha256_of(path) == digest:
            return
    raise InputError(
        f"{path} was replaced, changed or removed while it was in use, so nothing is reported of "
        "it. Run again when nothing writes to it, or on a copy."
    )


def _read_facts(path: Path, digest: str, model_format: Format, signature: str | None) -> Facts:
    def read(folder: Path) -> None:
        # In a child: parsing takes the model's size in memory, and damaged files can loop.
        result = folder / "facts.json"
        arguments: list[str | Path] = [path.absolute(), model_format.name, result]
        arguments += [signature] if signature else []
        finished = execute_module(
            "edgegauge.formats.reading", arguments, limits.READ_SECONDS, folder
        )
        _require_digest(path.absolute(), digest)
        if not result.exists():
            last = "".join(finished.stderr.strip().splitlines()[-1:])
            raise InputError(f"{path} could not be read: the reader {finished.ending}. {last}")
        if isinstance(problem := msgspec.json.decode(result.read_bytes()), str):
            raise InputError(f"{path}: {problem}")

    folder = cached("facts", key_of(digest, signature, model_format.name, readers_version()), read)
    return msgspec.json.decode((folder / "facts.json").read_bytes(), type=Facts)


def _add_sidecar(path: Path, model_format: Format, facts: Facts) -> None:
    sidecar = model_format.weights_beside(path)
    if sidecar and sidecar != path and sidecar.is_file():
        # At least a byte for each weight, and two unless they are int8.
        width = 1 if facts.arithmetic == "int8" else 2
        least = (facts.parameters or 0) * width if model_format.weights_suffix else 0
        stated = [companion.least_bytes for companion in facts.companions if not companion.location]
        facts.companions = [Companion(sidecar.name, max(stated, default=least))]
        if model_format.precision_of_weights:
            facts.stored_weights = model_format.precision_of_weights(sidecar)
    elif model_format.generate_weights:
        facts.has_weights = False
    elif sidecar and model_format.weights_suffix and (facts.parameters or facts.companions):
        facts.companions = [Companion(sidecar.name)]


def _find_companion(model: Path, companion: Companion) -> Path:
    path = model.parent / companion.location
    # A hub's cache links the model and its data into one other folder.
    homes = (model.parent.resolve(), model.resolve().parent)
    if _leaves_folder(companion.location) or not any(map(path.resolve().is_relative_to, homes)):
        raise InputError(
            f'{model} takes its weights from "{companion.location}", which is outside the '
            "model's folder. Export it again with the data file beside it."
        )
    if not path.is_file():
        raise InputError(
            f'{model} keeps its weights in "{companion.location}", which is missing. '
            "Put that file beside the model."
        )
    if path.stat().st_size < companion.least_bytes:
        with path.open("rb") as file:
            is_pointer = file.read(23) == b"version https://git-lfs"
        raise InputError(
            f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull`."
            if is_pointer
            else f"{path} is truncated: it has {path.stat().st_size} bytes, and {model.name} needs "
            f"at least {companion.least_bytes}. Download or export it again."
        )
    return path


def _as_runtimes_expect(model: Model) -> Model:
    """A copy in the cache, if the extension, a link or a byte-order mark would trip a runtime."""
    path, facts = model.path, model.facts
    with path.open("rb") as file:
        has_mark = model.format.is_text and file.read(3) == codecs.BOM_UTF8
    linked = any((path.parent / location).is_symlink() for location in model.companions)
    is_text = str(path).isprintable()
    if path.suffix == model.format.suffix and is_text and not has_mark and not linked:
        return model

    def stage(folder: Path) -> None:
        copy = model.copy_to(folder)
        if has_mark:
            copy.write_bytes(copy.read_bytes().removeprefix(codecs.BOM_UTF8))

    copy = cached("staged", key_of(model.sha256), stage) / f"model{model.format.suffix}"
    if (sidecar := model.format.weights_beside(copy)) and facts.companions:
        facts.companions = [Companion(sidecar.name)]
    return replace(model, path=copy, digests=())
