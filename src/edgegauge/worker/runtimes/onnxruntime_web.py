"""ONNX Runtime Web. Its adapter is a script, which runs in a browser."""

from __future__ import annotations

from edgegauge.worker.adapter import Backend, Option, Runtime, Web
from edgegauge.worker.runtimes._webgpu import WEBGPU

FOLDER = "onnxruntime-web/dist"

RUNTIME = Runtime(
    name="onnxruntime-web",
    title="ONNX Runtime Web",
    module="",
    package="onnxruntime-web",
    install="edgegauge install browser",
    formats=("onnx", "ort"),
    backends=(
        Backend("wasm", "WebAssembly on the CPU"),
        WEBGPU,
    ),
    default_backends=("wasm",),
    options=(
        Option("optimize", "graph optimisation level", ("off", "basic", "extended", "all"), "all"),
    ),
    web=Web(
        "../web/runtimes/onnxruntime.js",
        "onnxruntime",
        (
            ("wasm", f"{FOLDER}/ort.wasm.min.mjs"),
            ("wasm", f"{FOLDER}/ort-wasm-simd-threaded.[mw]*"),
            ("webgpu", f"{FOLDER}/ort.webgpu.min.mjs"),
            ("webgpu", f"{FOLDER}/*.asyncify.*"),
        ),
    ),
)
