"""Which input takes sound, at what rate and in what form, from the graph and its metadata."""

from collections.abc import Sequence

from edgegauge import limits
from edgegauge.data.audio.features import WHISPER_RATE, WHISPER_ROWS
from edgegauge.data.audio.ports import may_hold_sound, name_words, rate_input, value_axes
from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import Facts, Tensor

SOUND_WORDS = {"audio", "wav", "wave", "waveform", "waveforms", "pcm", "speech"}
FEATURE_WORDS = {"feature", "features", "feats", "mel", "mfcc", "fbank", "spec", "spectrogram",
                 "embedding", "embeddings", "stft"}  # fmt: skip
WHISPER_BANDS = (80, 128)
# One second at a usual rate. No usual set of features has that many values.
SECONDS = (8000, 16000, 22050, 32000, 44100, 48000)
# Silero VAD from version 5. Its maker's wrapper has these frames and contexts, by sample rate.
SILERO_TENSORS = ["input", "sr", "state"], ["output", "stateN"]
SILERO_FRAMES = {16000: (512, 64), 8000: (256, 32)}


def find_audio(inputs: Sequence[Tensor], facts: Facts, known: Contract) -> dict[str, InputMeaning]:
    declared = {tensor.name: tensor for tensor in facts.inputs}
    free = sound_inputs([declared.get(tensor.name, tensor) for tensor in inputs], known)
    found = {}
    for tensor in free:
        meaning = _by_shape_and_name(tensor)
        if len(free) == 1:
            meaning = _by_metadata(tensor, facts).over(meaning).over(_by_rate_input(tensor, inputs))
        rate = known.input(tensor.name).over(meaning).sample_rate
        if _is_silero(facts) and rate in SILERO_FRAMES:
            frame, context = SILERO_FRAMES[rate]
            basis = Basis("evidence", "its inputs and outputs are those of Silero VAD")
            meaning = meaning.over(InputMeaning(frame=frame, context=context).stated_by(basis))
        if meaning.kind:
            found[tensor.name] = meaning
    return found


def sound_inputs(inputs: Sequence[Tensor], known: Contract) -> list[Tensor]:
    """Return the inputs that are known to take sound, or else those that could."""
    said = [tensor for tensor in inputs if known.input(tensor.name).kind == "audio"]
    return said or [t for t in inputs if not known.input(t.name).kind and may_hold_sound(t)]


def given_a_recording(tensor: Tensor, known: InputMeaning) -> InputMeaning:
    """Return what follows once the user has said that this input takes sound."""
    meaning = known.over(InputMeaning(kind="audio").stated_by(Basis("user", "a recording")))
    axes = value_axes(tensor)
    if len(axes) != 1 or FEATURE_WORDS & name_words(tensor):
        return meaning
    size, rate = (tensor.shape or ())[axes[0]], meaning.basis.get("sample_rate")
    if isinstance(size, str):
        why = "its one axis has an open length"
    elif any(size % second == 0 for second in SECONDS):
        why = "its one axis holds whole seconds"
    elif rate and rate.source == "user":
        why = "it has one axis, and a sample rate was given"
    else:
        return meaning
    return meaning.over(InputMeaning(features="waveform").stated_by(Basis("evidence", why)))


def _by_shape_and_name(tensor: Tensor) -> InputMeaning:
    sizes = [(tensor.shape or ())[axis] for axis in value_axes(tensor)]
    if len(sizes) == 2 and sizes[0] in WHISPER_BANDS and sizes[1] == WHISPER_ROWS:
        meaning = InputMeaning(kind="audio", sample_rate=WHISPER_RATE, features="whisper")
        return meaning.stated_by(Basis("evidence", "its shape is that of Whisper's features"))
    words = name_words(tensor)
    if len(sizes) == 1 and SOUND_WORDS & words and not FEATURE_WORDS & words:
        meaning = InputMeaning(kind="audio", features="waveform")
        return meaning.stated_by(Basis("evidence", "its name and its one axis"))
    return InputMeaning()


def _by_rate_input(tensor: Tensor, inputs: Sequence[Tensor]) -> InputMeaning:
    if not (told := rate_input(inputs)) or not told.role or len(value_axes(tensor)) != 1:
        return InputMeaning()
    meaning = InputMeaning(kind="audio", sample_rate=int(told.role.values[0]), features="waveform")
    return meaning.stated_by(Basis("evidence", f'the input "{told.name}" is told the sample rate'))


def _by_metadata(tensor: Tensor, facts: Facts) -> InputMeaning:
    """Read what sherpa-onnx's exporters write. Their fbank has settings that differ by family."""
    basis, metadata = Basis("metadata", "the model's file"), facts.metadata
    # A model that makes speech from tokens states the rate of its output.
    if any(each.role and each.role.kind == "index" for each in facts.inputs):
        return InputMeaning()
    if metadata.get("model_type", "").startswith("whisper") and len(value_axes(tensor)) == 2:
        meaning = InputMeaning(kind="audio", sample_rate=WHISPER_RATE, features="whisper")
        return meaning.stated_by(basis)
    rate, (lowest, highest) = metadata.get("sample_rate", ""), limits.SAMPLE_RATES
    if rate.isdecimal() and len(rate) < 10 and lowest <= int(rate) <= highest:
        return InputMeaning(kind="audio", sample_rate=int(rate)).stated_by(basis)
    return InputMeaning()


def _is_silero(facts: Facts) -> bool:
    names = sorted(t.name for t in facts.inputs), sorted(t.name for t in facts.outputs)
    states = [t.shape[::2] for t in facts.inputs if t.name == "state" and t.shape]
    return names == SILERO_TENSORS and states == [(2, 128)]
