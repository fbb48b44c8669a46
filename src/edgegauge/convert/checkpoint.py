"""A language model's checkpoint into each runtime's format."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from edgegauge import limits
from edgegauge.convert.step import QUIET, Announce, ConversionError, package_version
from edgegauge.envs import tools
from edgegauge.envs.cache import cached, code_version, key_of, remove
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.llm.weights import BITS, Weights
from edgegauge.sources.checkpoint import stage
from edgegauge.sources.language_model import TOKENIZER_FILES, LanguageModel, read_language_model
from edgegauge.sources.repository import OFFLINE
from edgegauge.targets.local import BOOT, execute_here
from edgegauge.worker.llm.converters import FAILED, RESULT, SOURCE

# Format: the package that writes it, and the weights' bits that it offers.
CONVERTERS = {
    "gguf": ("convert_hf_to_gguf", BITS),
    "genai": ("onnxruntime_genai", (4, 8, 32)),
    "openvino": ("optimum_intel", BITS),
    "mnn": ("llmexport", (4, 8, 16)),
}
QUANTIZER_CAUSE = re.compile(r"failed to quantize: (.+)")


class UnexplainedError(ConversionError):
    """Only the log can say why."""


def route_of(model_format: str, weights: Weights) -> tuple[str, ...]:
    """Return the names and versions of the programs that make it."""
    package = CONVERTERS[model_format][0]
    if model_format != "gguf":
        return (f"{package.replace('_', '-')} {tools.LLM.version(package)}",)
    converter = f"{package} {tools.GGUF_CONVERTER.version}"
    if weights.bits > 8:
        return (f"{converter} {weights.gguf_scheme}",)
    return converter, " ".join(
        filter(None, ["llama-quantize", _quantizer()[1], weights.gguf_scheme])
    )


def convert_checkpoint(
    model: LanguageModel, model_format: str, weights: Weights, announce: Announce
) -> LanguageModel:
    """Raises ConversionError."""
    route = route_of(model_format, weights)
    if not weights.scheme and weights.bits not in (offered := CONVERTERS[model_format][1]):
        raise ConversionError(
            f"{route[0]} does not support {weights.bits} bits on a CPU, only "
            f"{', '.join(map(str, offered))}"
        )
    if model_format == "gguf":
        result = _to_gguf(model, weights, route, announce)
    else:
        what = f"converting to {model_format} at {weights.bits} bits"
        result = _converted(model, route[0], [model_format, str(weights.bits)], what, announce)
    try:
        return read_language_model(result)
    except InputError as error:
        raise ConversionError(f"{route[-1]} wrote no usable model: {error}".rstrip(".")) from None


def _to_gguf(
    model: LanguageModel, weights: Weights, route: Sequence[str], announce: Announce
) -> Path:
    """As its makers do: to a file of 16 bits, from which every narrower one is quantised."""
    folder, (python, version) = tools.GGUF_CONVERTER.folder_in(tools.LLM.folder), _quantizer()
    if not folder.is_dir():
        raise ConversionError(f"it needs llama.cpp's converter. Run `{tools.LLM.install_command}`")
    if route[1:] and not version:
        raise ConversionError(
            f"it needs llama.cpp's quantiser here. Run `{tools.LLAMA_CPP.install_command}`"
        )
    arguments = ["gguf", "auto" if route[1:] else weights.gguf_scheme.lower(), str(folder)]
    whole = _converted(model, route[0], arguments, "converting to gguf", announce)
    if not route[1:]:
        return whole
    (file,) = whole.glob("*.gguf")

    def quantize(work: Path) -> None:
        announce(f"quantising the gguf to {weights.gguf_scheme}")
        _execute(python, route[1], ["quantize_gguf", weights.gguf_scheme, str(file)], work)

    return _result_of(key_of(str(file), route), quantize)


def _quantizer() -> tuple[Path, str | None]:
    """Return a Python with llama.cpp, and its version. The user's own build comes first."""
    if own := package_version("llama-cpp-python"):
        return Path(sys.executable), own
    return tools.LLAMA_CPP.python, tools.LLAMA_CPP.version()


def _converted(
    model: LanguageModel, label: str, arguments: Sequence[str], doing: str, announce: Announce
) -> Path:
    source = model.files.path.parent
    beside = [source / name for name in TOKENIZER_FILES if (source / name).is_file()]

    def convert(work: Path) -> None:
        announce(doing)
        stage([*(path for path, _ in model.files.digests), *beside], work / SOURCE)
        with model.files.unchanged():
            _execute(tools.LLM.python, label, arguments, work)

    own = (f"worker/llm/converters/{name}.py" for name in (arguments[0], "text_part"))
    versions = label, tools.LLM.version("transformers"), code_version(*own, "worker/pytorch/*.py")
    key = key_of(model.files.sha256, [*map(sha256_of, beside)], arguments[:2], versions)
    return _result_of(key, convert)


def _result_of(key: str, make: Callable[[Path], None]) -> Path:
    def build(folder: Path) -> None:
        (work := folder / "work").mkdir()
        make(work)
        (work / RESULT).rename(folder / RESULT)
        remove(work)

    return cached("converted", key, build) / RESULT


def _execute(python: Path, label: str, arguments: Sequence[str], work: Path) -> None:
    argv: list[str | Path] = [python, "-I", BOOT, "convert_checkpoint", *arguments]
    environment = {**QUIET, **OFFLINE, "TQDM_DISABLE": "1"}
    finished = execute_here(argv, limits.CONVERT_SECONDS, work, environment)
    if finished.status == 0 and (work / RESULT).is_dir():
        return
    said = finished.stderr.rpartition(FAILED)[2] if FAILED in finished.stderr else ""
    logged = QUANTIZER_CAUSE.search(finished.log)
    if cause := said.partition("\n")[0] or (logged and logged[1]):
        raise ConversionError(f"{label}: {cause.rstrip('.')}", finished.log)
    raise UnexplainedError(f"{label} {finished.ending}", finished.log)
