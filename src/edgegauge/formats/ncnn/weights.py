"""ncnn's file of weights: how it stores them, and one for a graph that came without any."""

from pathlib import Path

import numpy as np

from edgegauge import limits
from edgegauge.formats.facts import WeightPrecision
from edgegauge.formats.ncnn.reader import Layer, count_parameters, parse

# Room for each layer's look-up table, scales and other small arrays.
BYTES_PER_LAYER = 4096
ARRAYS_PER_CHANNEL = 8
BLOCK_VALUES = 1 << 18
# It stands before each array of fp16 weights. Read as a float32 it is 3e-38, which no weight is.
FP16_TAG = 0x01306B47


def stored_precision(weights: Path) -> WeightPrecision:
    """Converters store all layers alike, so the start of the file is enough."""
    with weights.open("rb") as file:
        start = file.read(limits.MIB)
    return "fp16" if FP16_TAG in np.frombuffer(start, "<u4", len(start) // 4) else "fp32"


def generate_weights(source: Path, destination: Path) -> None:
    """Small positive floats make a valid ncnn weight file for any graph.

    Where a layer expects a format tag, any value other than the known tags means "a table of 256
    floats, then byte indices". Everywhere else it reads plain floats, and positive ones suit
    variances and scales. Zeros, which ncnn's own benchmark uses, would void every int8 scale.
    """
    text = source.read_text("utf-8")
    size = sum(
        BYTES_PER_LAYER
        + 4 * max(count_parameters(layer), _largest_count(layer) * ARRAYS_PER_CHANNEL)
        for layer in parse(text)
    )
    block = np.random.default_rng(0).uniform(0.5e-3, 2e-3, BLOCK_VALUES).astype("<f4").tobytes()
    with destination.with_suffix(".bin").open("wb") as file:
        for _ in range(min(size, limits.MODEL_BYTES) // len(block) + 1):
            file.write(block)
    destination.write_text(text, "utf-8")


def _largest_count(layer: Layer) -> int:
    counts = [int(value) for value in layer.settings.values() if value.isdecimal()]
    return max((count for count in counts if count != layer.weights), default=0)
