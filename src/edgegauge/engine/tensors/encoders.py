"""Chooses how sentences and recordings reach a model, or says what must be known first."""

from collections.abc import Sequence

from msgspec.structs import replace

from edgegauge.contract.audio import given_a_recording, sound_inputs
from edgegauge.contract.inputs import with_input_evidence
from edgegauge.contract.text import given_a_tokenizer, token_rows
from edgegauge.data.audio.encoder import AudioEncoder
from edgegauge.data.audio.ports import may_hold_sound, value_axes
from edgegauge.data.encoding import Encoder
from edgegauge.data.text.encoder import StringEncoder, TokenEncoder
from edgegauge.data.text.sentences import Text
from edgegauge.engine.options import ModelOptions
from edgegauge.errors import InputError
from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.formats.shapes import FixedInputs, find_tensor
from edgegauge.sources.tokenizer import tokenizer_file

TOKENIZER = "tokenizer.json"
IN_A_CONTRACT = "in a file for --contract, which `inspect --save-contract` starts"


def with_text_and_audio_flags(
    contract: Contract, inputs: Sequence[Tensor], facts: Facts, options: ModelOptions
) -> Contract:
    if options.tokenizer is not None:
        if not _with_field(contract, "ids"):
            contract = contract.over(Contract(inputs=given_a_tokenizer(inputs)))
        if not token_rows(inputs):
            raise InputError("--tokenizer: no input takes tokens. Leave the flag out.")
        given = InputMeaning(tokenizer=str(tokenizer_file(options.tokenizer)))
        given = given.stated_by(Basis("user", "--tokenizer"))
        # If the input of ids is still unknown, `--input NAME=FILE` may yet name it.
        names = _with_field(contract, "ids") or [t.name for t in token_rows(inputs)]
        contract = Contract(inputs=dict.fromkeys(names, given)).over(contract)
    if options.sample_rate is not None:
        if not (takers := sound_inputs(inputs, contract)):
            raise InputError("--sample-rate: no input takes sound. Leave the flag out.")
        given = InputMeaning(kind=None if takers[1:] else "audio", sample_rate=options.sample_rate)
        given = given.stated_by(Basis("user", "--sample-rate"))
        # Silero's frames follow from the rate, so they are found again.
        kept = {name: _without_framing_evidence(each) for name, each in contract.inputs.items()}
        contract = replace(contract, inputs=kept)
        contract = Contract(inputs={t.name: given for t in takers}).over(contract)
    return with_input_evidence(contract, inputs, facts)


def takes_text(contract: Contract, options: ModelOptions) -> bool:
    return bool(contract.of_kind("text") or options.tokenizer or options.text_column)


def text_encoder(
    name: str, inputs: Sequence[Tensor], fixed: FixedInputs, contract: Contract, facts: Facts
) -> tuple[Encoder[Text], Contract]:
    """`name` is the input that the user gave text for, if any. The contract may learn from it."""
    name = name and find_tensor(inputs, name, "--input").name
    strings = _with_field(contract, "string")
    if name in strings or (strings and not name and not _with_field(contract, "ids")):
        return StringEncoder([name] if name else strings), contract
    if not _with_field(contract, "ids"):
        contract = contract.over(Contract(inputs=given_a_tokenizer(inputs, name)))
        contract = with_input_evidence(contract, inputs, facts)
    ids, rows = _with_field(contract, "ids"), token_rows(inputs)
    if not rows and not ids:
        raise InputError("it was given text, and no input takes tokens or strings. Pass numbers.")
    unknown = [tensor for tensor in rows if not contract.input(tensor.name).kind]
    unknown = [t for t in unknown if not t.name.startswith("decoder_")]
    unknown += [t for t in inputs if t.name in _with_field(contract, None)]
    if len(ids) != 1 or unknown:
        unclear = ", ".join(f'"{tensor.name}"' for tensor in unknown or rows)
        raise InputError(
            f"it was given text, and it is unknown what of the tokens goes to {unclear}. Give each "
            f'input kind = "text" and a field (ids, mask, type_ids or positions) {IN_A_CONTRACT}.'
        )
    if not contract.input(ids[0]).tokenizer:
        raise InputError(
            "it was given text, and its tokenizer is unknown. Name it with --tokenizer: a "
            f"{TOKENIZER}, its folder or hf://OWNER/REPO."
        )
    if any(tensor.name.startswith("past") for tensor in inputs):
        raise InputError(
            "it takes the keys and values of earlier tokens, which sentences do not give. Use "
            "`edgegauge llm`, or an export without the past."
        )
    return TokenEncoder(inputs, fixed, contract), contract


def audio_encoder(
    name: str, inputs: Sequence[Tensor], fixed: FixedInputs, contract: Contract
) -> tuple[AudioEncoder, Contract]:
    """`name` is the input that the user gave sound for, if any. The contract may learn from it."""
    blind = _without_grey_images(contract, inputs)
    takers = [find_tensor(inputs, name, "--input")] if name else sound_inputs(inputs, blind)
    if takers[1:]:
        raise InputError(
            f"it was given a recording, which {' or '.join(t.name for t in takers[:3])} could "
            f'take. Say which, as --input NAME=FILE, or with kind = "audio" {IN_A_CONTRACT}.'
        )
    known = blind.input(takers[0].name) if takers else InputMeaning()
    if not takers or not (known.kind == "audio" or (not known.kind and may_hold_sound(takers[0]))):
        where = f'input "{name}" does not take' if name else "no input takes"
        raise InputError(f"it was given a recording, and {where} sound. Pass a tensor as .npy.")
    tensor = takers[0]
    meaning = given_a_recording(tensor, known)
    if not meaning.features:
        plain = "If it takes the samples themselves, give their rate with --sample-rate. Otherwise"
        lead = f"{plain} pass" if len(value_axes(tensor)) == 1 else "Pass"
        raise InputError(
            f'input "{tensor.name}" takes {tensor.describe()}, and it is unknown which features '
            f'of a recording those are. {lead} the features as .npy, or set features = "kaldi" '
            f'or "whisper" {IN_A_CONTRACT}.'
        )
    contract = Contract(inputs={tensor.name: meaning}).over(contract)
    is_stream = any(each.fed_by for each in contract.of_kind("state").values())
    return AudioEncoder(tensor, inputs, fixed, meaning, is_stream=is_stream), contract


def _with_field(contract: Contract, field: str | None) -> list[str]:
    return [name for name, each in contract.of_kind("text").items() if each.field == field]


def _without_grey_images(contract: Contract, inputs: Sequence[Tensor]) -> Contract:
    """A spectrogram has the shape of a grey image, so that shape is no reason to refuse sound."""
    images = contract.of_kind("image")
    grey = [t.name for t in inputs if t.name in images and len(value_axes(t)) == 2]
    guessed = [name for name in grey if _is_evidence(images[name], "kind")]
    return Contract(inputs={n: each for n, each in contract.inputs.items() if n not in guessed})


def _without_framing_evidence(meaning: InputMeaning) -> InputMeaning:
    stale = [fact for fact in ("frame", "context") if _is_evidence(meaning, fact)]
    facts = {fact: value for fact, value in meaning.facts.items() if fact not in stale}
    return InputMeaning(**facts, basis={k: v for k, v in meaning.basis.items() if k not in stale})


def _is_evidence(meaning: InputMeaning, fact: str) -> bool:
    return fact in meaning.basis and meaning.basis[fact].source == "evidence"
