"""Real inputs for the models of `real_models.py`: lists of samples, in the inputs' order."""

import gzip
import json
import os
import wave
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

Samples = list[list[np.ndarray]]

COUNT = 8
SENTENCES = (
    "the camera on this phone takes sharp pictures at night",
    "a dull and far too long film",
    "she planted beans and corn behind the old barn last spring",
    "trains to the coast leave every hour",
    "what a warm and funny story",
    "the battery was empty again before noon so we went home",
)
# Mean and deviation, for pixels from 0 to 255.
UNIT, SIGNED, PIXELS = (0, 255), (127.5, 127.5), (0, 1)
IMAGENET = ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))


def photos(datasets: Path) -> list[Image.Image]:
    paths = sorted((datasets / "imagenet_smoke").glob("*.[bjp][mpn][pg]"))
    return [Image.open(path).convert("RGB") for path in paths[:COUNT]]


def people(datasets: Path) -> list[Image.Image]:
    """One portrait in three framings, and scenes with people."""
    portrait = Image.open(datasets / "images" / "grace_hopper.bmp").convert("RGB")
    width, height = portrait.size
    face = portrait.crop((width // 4, height // 8, 3 * width // 4, 5 * height // 8))
    lines = (datasets / "coco_val2017" / "person_labels.csv").read_text().splitlines()
    names = [line.split(",")[0] for line in lines if line.strip().endswith(",1")]
    scenes = [Image.open(datasets / "coco_val2017" / "images" / Path(n).name) for n in names]
    mirrored = portrait.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return [portrait, face, mirrored, *(scene.convert("RGB") for scene in scenes)][:COUNT]


def text_lines(datasets: Path) -> list[Image.Image]:
    return [_written([" ".join(each.split()[:4])], (320, 48), 28) for each in SENTENCES]


def text_pages(datasets: Path) -> list[Image.Image]:
    return [_written([s[:22] for s in SENTENCES[n : n + 3]], (320, 320), 26) for n in range(4)]


def as_tensors(
    images: Sequence[Image.Image], shape: Sequence[int], dtype: str, scaling: tuple
) -> Samples:
    is_last = shape[-1] in (1, 3)
    height, width, channels = shape[1:] if is_last else (*shape[2:], shape[1])
    samples = []
    for image in images:
        resized = image.convert("RGB" if channels == 3 else "L").resize((width, height))
        pixels = (np.atleast_3d(np.asarray(resized, np.float32)) - scaling[0]) / scaling[1]
        samples.append([(pixels if is_last else pixels.transpose(2, 0, 1))[None].astype(dtype)])
    return samples


def digits(datasets: Path) -> Samples:
    content = gzip.decompress((datasets / "mnist" / "t10k-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 1, 28, 28)
    return [[image.astype(np.float32) / 255] for image in images[: 2 * COUNT]]


def keywords(datasets: Path) -> Samples:
    paths = sorted((datasets / "kws01").glob("*.bin"))[: 2 * COUNT]
    return [[np.fromfile(path, np.int8).reshape(1, 49, 10, 1)] for path in paths]


def speech(datasets: Path) -> Iterator[np.ndarray]:
    """Two words of one second each, at 16 kHz."""
    for path in sorted((datasets / "audio").glob("*.wav")):
        with wave.open(str(path)) as file:
            yield np.frombuffer(file.readframes(16000), np.int16).astype(np.float32) / 32768


def utterances(datasets: Path) -> Samples:
    shifted = (np.roll(each, shift) for each in speech(datasets) for shift in (0, 1700))
    return [[((each - each.mean()) / each.std())[None]] for each in shifted]


def tones(datasets: Path) -> Samples:
    """Chords with overtones, for a model that hears notes."""
    seconds = np.arange(43844) / 22050
    chords = ((220, 277.2), (196, 329.6, 392), (440,), (146.8, 587.3))
    sounds = (
        sum(np.sin(2 * np.pi * n * pitch * seconds) / n**2 for pitch in chord for n in (1, 2, 3))
        for chord in chords
    )
    return [
        [(0.2 * sound * np.exp(-seconds)).astype(np.float32)[None, :, None]] for sound in sounds
    ]


def speech_frames(datasets: Path, model: str) -> Samples:
    """For Silero's VAD: frames, each with the state that the earlier ones left."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    session, rate = onnxruntime.InferenceSession(model), np.array(16000)
    samples = []
    for sound in speech(datasets):
        state = np.zeros((2, 1, 128), np.float32)
        for start in range(0, len(sound) - 576, 512):
            frame = sound[None, start : start + 576]
            samples.append([frame, state, rate])
            _, state = session.run(None, {"input": frame, "state": state, "sr": rate})
    return samples[::3]


def tokens(vocabulary: dict[str, int], length: int, ends: tuple[str, str] | None) -> Samples:
    """The ids of whole words, and their mask."""
    samples = []
    for sentence in SENTENCES:
        words = [ends[0], *sentence.split(), ends[1]] if ends else sentence.split()
        ids = [vocabulary[word] for word in words if word in vocabulary]
        padded = np.array([ids + [0] * (length - len(ids))])
        samples.append([padded, (np.arange(length) < len(ids)).astype(np.int64)[None]])
    return samples


def bert_tokens(length: int) -> Samples:
    path = hf_hub_download("distilbert/distilbert-base-uncased", "vocab.txt")
    words = Path(path).read_text().split("\n")
    return tokens({word: index for index, word in enumerate(words)}, length, ("[CLS]", "[SEP]"))


def gpt2_tokens(length: int) -> Samples:
    stored = json.loads(Path(hf_hub_download("distilbert/distilgpt2", "vocab.json")).read_text())
    words = {token[1:]: index for token, index in stored.items() if token[0] == "\u0120"}
    return tokens(words, length, None)


def _written(lines: Sequence[str], size: tuple[int, int], points: int) -> Image.Image:
    image = Image.new("RGB", size, (250, 240, 215))
    for number, line in enumerate(lines):
        place = 6, 6 + 100 * number
        ImageDraw.Draw(image).text(place, line, (20, 30, 120), ImageFont.load_default(points))
    return image
