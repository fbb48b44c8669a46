"""MobileNet v1 and v2 with seeded weights, as .tflite. Run in a child with `python -m`."""

import sys
from pathlib import Path

from edgegauge.sources.network import RESIDUAL_SPREAD, Network

# Channels and stride of each block (Howard et al. 2017, table 1).
V1_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5,
             (1024, 2), (1024, 1))  # fmt: skip
# Expansion, channels, repeats and first stride of each stage (Sandler et al. 2018, table 2).
V2_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1),
             (6, 160, 3, 2), (6, 320, 1, 1))  # fmt: skip


def mobilenet_v1(network: Network, width: float) -> bytes:
    features = network.convolution(network.input, int(32 * width), size=3, stride=2)
    for channels, stride in V1_BLOCKS:
        features = network.convolution(network.depthwise(features, stride), int(channels * width))
    return network.classify(features)


def mobilenet_v2(network: Network, width: float) -> bytes:
    def scaled(channels: int) -> int:
        """To a multiple of 8, never rounding down by more than a tenth."""
        rounded = max(8, int(channels * width + 4) // 8 * 8)
        return rounded + 8 if rounded < 0.9 * channels * width else rounded

    features = network.convolution(network.input, scaled(32), size=3, stride=2)
    for expansion, channels, repeats, stride in V2_STAGES:
        for repeat in range(repeats):
            inner, before = features, features.values.shape[-1]
            if expansion > 1:
                inner = network.convolution(inner, before * expansion)
            inner = network.depthwise(inner, 1 if repeat else stride)
            spread = RESIDUAL_SPREAD if repeat else 1.0
            inner = network.convolution(inner, scaled(channels), relu=False, spread=spread)
            features = network.add(features, inner) if repeat else inner
    return network.classify(network.convolution(features, 1280))


def main(version: str, width: str, side: str, dtype: str, destination: str) -> None:
    network = Network(f"MobileNet v{version} {width} {side}", int(side), dtype)
    build = mobilenet_v1 if version == "1" else mobilenet_v2
    Path(destination).write_bytes(build(network, float(width)))


if __name__ == "__main__":
    main(*sys.argv[1:])
