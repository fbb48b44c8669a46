"""From what the user typed to language models, each with its reference. Nothing has run yet."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict, Unpack

from edgegauge.engine.names import numbered
from edgegauge.engine.options import PathText
from edgegauge.engine.tokens.runtimes import takes
from edgegauge.engine.tokens.script import Prompts
from edgegauge.engine.tokens.text import Text, read_text
from edgegauge.envs import tools
from edgegauge.errors import InputError
from edgegauge.flags import llm
from edgegauge.flags.parsing import parse_counts
from edgegauge.formats.llm.facts import LanguageFacts
from edgegauge.formats.llm.weights import BITS, GGUF_SCHEMES, Weights
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.sources.language_model import LanguageSource, find_language_model
from edgegauge.worker.llm.forcing import is_same_vocabulary

Counts = int | str | Sequence[int]
USUAL_WEIGHTS = (Weights(8), Weights(4))


class LanguageFlags(TypedDict, total=False):
    """The keyword arguments that say how to prompt a language model and check it."""

    weights: int | str | Sequence[int | str] | None
    prompt: Counts | None
    generate: int | None
    text: PathText | None
    reference: PathText | None
    tolerance: float | None


@dataclass(frozen=True)
class LanguageOptions:
    prompts: Prompts
    text: Text
    # What to convert a checkpoint to, if the user said.
    weights: Sequence[Weights] | None
    reference: PathText | None
    tolerance: float | None


@dataclass(frozen=True)
class LanguageModelUnderTest:
    source: LanguageSource
    reference: LanguageSource | None
    options: LanguageOptions

    def weights_for(self, candidate: Candidate) -> Sequence[Weights | None]:
        """Return the weights of each of the candidate's rows. None is the file as it is."""
        formats, asked = candidate.runtime.declared.formats, self.options.weights or USUAL_WEIGHTS
        if self.source.outline.format in formats:
            return [None]
        own = [each for each in asked if "gguf" in formats or not each.scheme]
        if candidate.named and not own:
            raise InputError(
                f"--weights {asked[0].label} is only for llama.cpp. For -r {candidate.text}, add "
                "a number of bits, e.g. 4."
            )
        return own

    def require_converters(self) -> None:
        """Raise InputError now, before a download and conversions that take minutes."""
        for source in (self.source, self.reference):
            if not (source and source.is_checkpoint):
                continue
            if not tools.LLM.version():
                raise InputError(
                    f"{source.text} is a checkpoint. Run `{tools.LLM.install_command}` "
                    f"({tools.LLM.size})."
                )


def language_options(**flags: Unpack[LanguageFlags]) -> LanguageOptions:
    if unknown := flags.keys() - LanguageFlags.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    prompt, generate, weights = flags.get("prompt"), flags.get("generate"), flags.get("weights")
    bits = None if weights is None else _weights(weights)
    llm.TOLERANCE.check(flags.get("tolerance"))
    prompts = Prompts(
        _counts("--prompt", (128, 512) if prompt is None else prompt),
        32 if generate is None else generate,
    )
    text = read_text(flags.get("text"))
    return LanguageOptions(prompts, text, bits, flags.get("reference"), flags.get("tolerance"))


def read_language_models(
    models: PathText | Sequence[PathText], options: LanguageOptions, named: Sequence[Candidate]
) -> list[LanguageModelUnderTest]:
    """Raises InputError if the models do not fit the options, or the candidates that were named."""
    texts = [models] if isinstance(models, str | os.PathLike) else list(models)
    if not texts:
        raise InputError("no model was given. Name one.")
    found = [find_language_model(text) for text in texts]
    names = numbered([source.name for source in found])
    sources = [replace(source, name=name) for source, name in zip(found, names, strict=True)]
    given = None if options.reference is None else find_language_model(options.reference)
    read = [
        _with_reference(each, given or _reference_among(sources, each), options) for each in sources
    ]
    if options.weights and not any(source.is_checkpoint for source in sources):
        raise InputError("--weights is for a checkpoint, and these files run as they are.")
    _require_matches(sources, named)
    for model, candidate in itertools.product(read, named):
        model.weights_for(candidate)
    return read


def _counts(flag: str, given: Counts) -> list[int]:
    if isinstance(given, str):
        given = parse_counts(flag, given)
    return list(dict.fromkeys([given] if isinstance(given, int) else given))


def _weights(given: int | str | Sequence[int | str]) -> list[Weights]:
    known = {str(bits): Weights(bits) for bits in BITS}
    known |= {name: Weights(bits, name) for name, bits in GGUF_SCHEMES.items()}
    words = str(given).split(",") if isinstance(given, int | str) else map(str, given)
    names = [*dict.fromkeys(word.strip().upper() for word in words)]
    if not names or {*names} - {*known}:
        raise InputError(
            f"--weights takes {', '.join(map(str, BITS))}, e.g. 8,4, and llama.cpp's "
            f"{', '.join(GGUF_SCHEMES)}."
        )
    return [known[name] for name in names]


def _reference_among(
    sources: Sequence[LanguageSource], source: LanguageSource
) -> LanguageSource | None:
    """A checkpoint is its own reference. A ready file's is the one checkpoint with its shape."""
    if source.is_checkpoint:
        return source
    alike = [s for s in sources if s.is_checkpoint and _is_alike(s.outline, source.outline)]
    return alike[0] if len(alike) == 1 else None


def _with_reference(
    source: LanguageSource, reference: LanguageSource | None, options: LanguageOptions
) -> LanguageModelUnderTest:
    context = source.outline.context or (reference.outline.context if reference else None)
    options.prompts.require_room(source.text, context)
    if reference and not _is_alike(source.outline, reference.outline):
        raise InputError(
            f"{source.text} and {reference.text} differ in their layers or their vocabulary. Give "
            "--reference the model that it was made from."
        )
    return LanguageModelUnderTest(source, reference, options)


def _is_alike(ours: LanguageFacts, theirs: LanguageFacts) -> bool:
    if ours.layers and theirs.layers and ours.layers != theirs.layers:
        return False
    sizes = ours.vocabulary, theirs.vocabulary
    return not (sizes[0] and sizes[1]) or is_same_vocabulary(sizes[0], sizes[1])


def _require_matches(sources: Sequence[LanguageSource], named: Sequence[Candidate]) -> None:
    for source in sources if named else ():
        if not any(takes(each.runtime, source) for each in named):
            own = next(r.name for r in LANGUAGE_RUNTIMES.all.values() if takes(r, source))
            raise InputError(f"none of the runtimes after -r reads {source.text}. Add -r {own}.")
    for candidate in named:
        if not any(takes(candidate.runtime, source) for source in sources):
            raise InputError(
                f"-r {candidate.text} reads none of the models. Name a checkpoint, which is "
                "converted for it."
            )
