"""What a record keeps of a language model's files, so that its row can be exported."""

from pathlib import Path

from edgegauge.engine.tokens.candidate import LanguageCandidate
from edgegauge.envs.hashing import sha256_of
from edgegauge.record.export import RowFile, StoredFile, path_text
from edgegauge.sources.language_model import TOKENIZER_FILES, LanguageModel

# What the runtimes' own pipelines read beside the weights.
BESIDE = (
    "config.json",
    *(f"openvino_{way}tokenizer.{suffix}" for way in ("", "de") for suffix in ("xml", "bin")),
)


def describe_file(checked: LanguageCandidate, checkpoint: LanguageModel | None) -> RowFile | None:
    """None unless the row passed. `checkpoint` gives the tokenizer where the model has none."""
    model, setup = checked.model, checked.setup
    if not (model and setup) or checked.error or model.facts.format == "checkpoint":
        return None
    folder, known = model.files.path.parent, dict(model.files.digests)
    paths = {path.relative_to(folder).as_posix(): path for path in known}
    # A lone file's folder may hold another model's.
    if model.facts.format != "gguf":
        paths |= _among(folder, (*BESIDE, *TOKENIZER_FILES))
    if checkpoint and "tokenizer.json" not in paths:
        paths |= _among(checkpoint.files.path.parent, TOKENIZER_FILES)
    try:
        files = [
            StoredFile(path_text(path), known.get(path) or sha256_of(path), name)
            for name, path in paths.items()
        ]
    except OSError:
        return None
    return RowFile(
        files=files,
        format=model.facts.format,
        variant=checked.variant,
        inputs=[],
        outputs=[],
        backend=setup.backend.name,
        threads=setup.threads,
        cores=[*setup.cores],
        options=dict(setup.options),
    )


def _among(folder: Path, names: tuple[str, ...]) -> dict[str, Path]:
    return {name: folder / name for name in names if (folder / name).is_file()}
