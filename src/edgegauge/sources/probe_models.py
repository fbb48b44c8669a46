"""One tiny convolution in each format, for `doctor` to try backends on."""

from pathlib import Path

import numpy as np

from edgegauge.envs.cache import cached, code_version
from edgegauge.targets.local import run_module
from edgegauge.worker.tensors import Array

FILES: dict[str, str] = {"tflite": "conv.tflite", "onnx": "conv.onnx", "ncnn": "conv.param"}
SIDE, CHANNELS, FILTERS = 16, 3, 8


def probe_models() -> dict[str, Path]:
    def build(folder: Path) -> None:
        run_module("writing the trial models", __name__, [], folder)

    folder = cached(
        "probe-models", code_version("sources/probe_models.py", "formats/tflite/writer.py"), build
    )
    return {model_format: folder / name for model_format, name in FILES.items()}


def _write_tflite(weights: Array) -> None:
    from edgegauge.formats.tflite.writer import TfliteWriter

    writer = TfliteWriter("one convolution")
    x = writer.tensor("x", (1, SIDE, SIDE, CHANNELS), "float32")
    y = writer.tensor("y", (1, SIDE - 2, SIDE - 2, FILTERS), "float32")
    kernel = writer.constant("weights", weights.transpose(0, 2, 3, 1))
    bias = writer.constant("bias", np.zeros(FILTERS, np.float32))
    valid_padding = 1
    writer.operator(
        "CONV_2D",
        [x, kernel, bias],
        [y],
        "Conv2DOptions",
        padding=valid_padding,
        strideH=1,
        strideW=1,
    )
    Path(FILES["tflite"]).write_bytes(writer.finish([x], [y]))


def _write_onnx(weights: Array) -> None:
    import onnx

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        f"conv (float[1,{CHANNELS},{SIDE},{SIDE}] x) "
        f"=> (float[1,{FILTERS},{SIDE - 2},{SIDE - 2}] y) "
        "{ y = Conv<kernel_shape = [3, 3]>(x, weights) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, FILES["onnx"])


def _write_ncnn(weights: Array) -> None:
    graph = Path(FILES["ncnn"])
    graph.write_text(
        f"7767517\n2 2\nInput x 0 1 x 0={SIDE} 1={SIDE} 2={CHANNELS}\n"
        f"Convolution conv 1 1 x y 0={FILTERS} 1=3 6={weights.size}\n"
    )
    float32_tag = bytes(4)
    graph.with_suffix(".bin").write_bytes(float32_tag + weights.tobytes())


if __name__ == "__main__":
    for write in (_write_tflite, _write_onnx, _write_ncnn):
        write(np.random.default_rng(0).normal(0, 0.2, (FILTERS, CHANNELS, 3, 3)).astype(np.float32))
