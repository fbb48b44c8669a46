"""ResNet-50 v1.5 with seeded weights, as .tflite. Run in a child with `python -m`."""

import sys
from pathlib import Path

from edgegauge.sources.network import RELU_MEAN, RESIDUAL_SPREAD, Activation, Network

SIDE = 224
# Inner channels, blocks and first stride of each stage (He et al. 2015, table 1).
STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))
EXPANSION = 4


def bottleneck(network: Network, features: Activation, channels: int, stride: int) -> Activation:
    """In v1.5 the stride is on the 3x3 convolution, not on the 1x1 before it."""
    shortcut, outer = features, channels * EXPANSION
    if features.values.shape[-1] != outer:
        shortcut = network.convolution(features, outer, stride=stride, relu=False, mean=RELU_MEAN)
    inner = network.convolution(features, channels)
    inner = network.convolution(inner, channels, size=3, stride=stride)
    inner = network.convolution(inner, outer, relu=False, spread=RESIDUAL_SPREAD)
    return network.add(shortcut, inner, relu=True)


def resnet50(network: Network) -> bytes:
    features = network.convolution(network.input, 64, size=7, stride=2)
    features = network.max_pool(features, size=3, stride=2)
    for channels, blocks, stride in STAGES:
        for block in range(blocks):
            features = bottleneck(network, features, channels, 1 if block else stride)
    return network.classify(features)


def main(dtype: str, destination: str) -> None:
    Path(destination).write_bytes(resnet50(Network("ResNet-50 v1.5", SIDE, dtype, relu6=False)))


if __name__ == "__main__":
    main(*sys.argv[1:])
