"""What a feature extractor's settings say of a model's audio input."""

from msgspec import Struct

from edgegauge.contract.hub.config import named, size_along
from edgegauge.contract.hub.side_files import SideFiles, UnusableError
from edgegauge.formats.contract import Count, InputMeaning
from edgegauge.formats.facts import Facts

# Whisper's sample rate, window and step. Its features are computed with no others.
WHISPER = (16000, 400, 160)


class _Extractor(Struct):
    """The defaults are those of the two classes that are read."""

    feature_extractor_type: str | None = None
    sampling_rate: Count = 16000
    do_normalize: bool | None = None
    feature_size: int | None = None
    n_fft: int = 400
    hop_length: int = 160
    dither: float = 0


def read_audio_inputs(facts: Facts, files: SideFiles) -> dict[str, InputMeaning]:
    """Raises UnusableError for settings that are damaged or do not fit the graph."""
    waveform, features = (named(facts.inputs, name) for name in ("input_values", "input_features"))
    tensor = waveform or features
    if not tensor or not (found := files.processor("feature_extractor", _Extractor)):
        return {}
    settings, basis = found
    kind, rate = settings.feature_extractor_type, settings.sampling_rate
    rank = len(tensor.shape or ())
    # The oldest repositories name no class.
    if waveform and rank == 2 and (kind == "Wav2Vec2FeatureExtractor" or _is_unnamed(settings)):
        normalize = settings.do_normalize is not False
        meaning = InputMeaning(
            kind="audio", sample_rate=rate, features="waveform", normalize=normalize
        )
    elif features and rank == 3 and kind == "WhisperFeatureExtractor":
        bands = settings.feature_size or 80
        is_usual = (rate, settings.n_fft, settings.hop_length) == WHISPER and not settings.dither
        if not is_usual or size_along(tensor, 1) not in (None, bands):
            raise UnusableError(
                f"{basis.detail} describes other features than Whisper's usual ones"
            )
        # Its call ignores the file's do_normalize.
        meaning = InputMeaning(
            kind="audio", sample_rate=rate, features="whisper", normalize=False, bands=bands
        )
    else:
        raise UnusableError(
            f"{basis.detail} names {kind or 'no class'}, which edgegauge cannot apply to input "
            f'"{tensor.name}"'
        )
    return {tensor.name: meaning.stated_by(basis)}


def _is_unnamed(settings: _Extractor) -> bool:
    is_complete = settings.feature_size == 1 and settings.do_normalize is not None
    return settings.feature_extractor_type is None and is_complete
