"""LiteRT.js. Its adapter is a script, which runs in a browser."""

from __future__ import annotations

from edgegauge.worker.adapter import Backend, Option, Runtime, Web

RUNTIME = Runtime(
    name="litert-js",
    title="LiteRT.js",
    module="",
    package="@litertjs/core",
    install="edgegauge install browser",
    formats=("tflite",),
    backends=(
        Backend("wasm", "XNNPACK in WebAssembly, on the CPU"),
        Backend(
            "webgpu",
            "the GPU through WebGPU",
            device="gpu",
            sets_threads=False,
            remedy="needs a browser with WebGPU, and a GPU that it accepts",
        ),
    ),
    default_backends=("wasm",),
    options=(Option("precision", "float precision", ("fp32", "fp16"), "fp32", ("webgpu",)),),
    # Which build it loads depends on the browser.
    web=Web(
        "../web/runtimes/litert.js", "litert", (("wasm", "@litertjs/*"), ("webgpu", "@litertjs/*"))
    ),
)
