"""What a model would be fed, found without starting a runtime."""

import numpy as np
import soundfile

from edgegauge.accuracy.dataset import prepare_datasets, split_flags
from edgegauge.engine.options import model_options
from edgegauge.engine.tensors.reading import read_models


def read(model, **flags):
    return read_models(model, model_options(**flags), None)[0]


def data_for(model, data, **flags):
    options, reading = split_flags(flags)
    (found,) = prepare_datasets(data, read_models(model, options, None), **reading).values()
    return found


def saved(folder):
    """Each tensor of a folder from --save-outputs, as a stack."""
    samples = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def written(path, text):
    path.write_text(text, "utf-8", newline="")
    return path


def tone(samples, rate=16000, hertz=440):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(samples) / rate)


def recording(path, samples, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path
