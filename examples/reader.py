"""A small application to capture: one call for each page, then one for each line that it finds.

It makes its own models and pages, so it runs wherever edgegauge is installed.
"""

import os

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

RANDOM = np.random.default_rng(0)
FINDER = """(float[1,3,height,width] page) => (float[1,8,height,width] map) {
    features = Conv<pads = [1, 1, 1, 1]>(page, first)
    active = Relu(features)
    map = Conv<pads = [1, 1, 1, 1]>(active, second) }"""
READER = """(float[1,length,256] line) => (float[1,length,96] logits) {
    features = MatMul(line, first)
    active = Tanh(features)
    logits = MatMul(active, second) }"""


def open_model(name: str, graph: str, **shapes: tuple[int, ...]) -> onnxruntime.InferenceSession:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {name} {graph}')
    for key, shape in shapes.items():
        weights = RANDOM.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, key))
    onnx.save(model, f"{name}.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(f"{name}.onnx", options)


finder = open_model("finder", FINDER, first=(32, 3, 3, 3), second=(8, 32, 3, 3))
reader = open_model("reader", READER, first=(256, 1024), second=(1024, 96))
for height, width in ((320, 240), (256, 384), (288, 288)):
    finder.run(None, {"page": RANDOM.random((1, 3, height, width), np.float32)})
    lengths = RANDOM.integers(20, 200, height // 32)
    for length in lengths:
        reader.run(None, {"line": RANDOM.random((1, length, 256), np.float32)})
    print(f"a page of {len(lengths)} lines")
