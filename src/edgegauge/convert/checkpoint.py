"""A language model's checkpoint into each runtime's format."""

from pathlib import Path

from edgegauge import limits
from edgegauge.convert.step import QUIET, Announce, ConversionError
from edgegauge.envs import tools
from edgegauge.envs.cache import cached, code_version, key_of, remove
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.sources.checkpoint import stage
from edgegauge.sources.language_model import TOKENIZER_FILES, LanguageModel, read_language_model
from edgegauge.sources.repository import OFFLINE
from edgegauge.targets.local import BOOT, execute_here
from edgegauge.worker.llm.converters import RESULT, SOURCE

# Format: the package that writes it, and the weights' bits that it offers.
CONVERTERS = {
    "gguf": ("gguf", (4, 8, 16, 32)),
    "genai": ("onnxruntime_genai", (4, 8, 32)),
    "openvino": ("optimum_intel", (4, 8, 16, 32)),
    "mnn": ("llmexport", (4, 8, 16)),
}


def converter_label(model_format: str) -> str:
    package = CONVERTERS[model_format][0]
    return f"{package.replace('_', '-')} {tools.LLM.version(package)}"


def convert_checkpoint(
    model: LanguageModel, model_format: str, bits: int, announce: Announce
) -> LanguageModel:
    """Raises ConversionError."""
    label, source = converter_label(model_format), model.files.path.parent
    if bits not in (offered := CONVERTERS[model_format][1]):
        raise ConversionError(
            f"{label} does not support {bits} bits on a CPU, only {', '.join(map(str, offered))}"
        )
    beside = [source / name for name in TOKENIZER_FILES if (source / name).is_file()]

    def build(folder: Path) -> None:
        announce(f"converting to {model_format} at {bits} bits")
        (work := folder / "work").mkdir()
        stage([*(path for path, _ in model.files.digests), *beside], work / SOURCE)
        argv: list[str | Path] = [tools.LLM.python, "-I", BOOT, "convert_checkpoint"]
        environment = {**QUIET, **OFFLINE, "TQDM_DISABLE": "1"}
        with model.files.unchanged():
            finished = execute_here(
                [*argv, model_format, str(bits)], limits.CONVERT_SECONDS, work, environment
            )
        if finished.status != 0 or not (work / RESULT).is_dir():
            _, marked, said = finished.stderr.rpartition("export failed: ")
            cause = said.strip().partition("\n")[0] if marked else f"it {finished.ending}"
            raise ConversionError(f"{label}: {cause.rstrip('.')}", finished.log)
        (work / RESULT).rename(folder / RESULT)
        remove(work)

    code = code_version(
        "worker/llm/converters.py", "worker/llm/gguf_writer.py", "worker/pytorch/*.py"
    )
    versions = label, tools.LLM.version("transformers"), code
    key = key_of(model.files.sha256, [*map(sha256_of, beside)], model_format, bits, versions)
    result = cached("converted", key, build) / RESULT
    try:
        return read_language_model(result)
    except InputError as error:
        raise ConversionError(f"{label} wrote no usable model", str(error)) from None
