"""LiteRT.js. Its adapter is a script, which runs in a browser."""

from __future__ import annotations

from edgegauge.worker.adapter import Backend, Option, Runtime, Web
from edgegauge.worker.runtimes._webgpu import WEBGPU

RUNTIME = Runtime(
    name="litert-js",
    title="LiteRT.js",
    module="",
    package="@litertjs/core",
    install="edgegauge install browser",
    formats=("tflite",),
    backends=(
        Backend("wasm", "XNNPACK in WebAssembly, on the CPU"),
        WEBGPU,
    ),
    default_backends=("wasm",),
    options=(Option("precision", "float precision", ("fp32", "fp16"), "fp32", ("webgpu",)),),
    # Which build it loads depends on the browser.
    web=Web(
        "../web/runtimes/litert.js", "litert", (("wasm", "@litertjs/*"), ("webgpu", "@litertjs/*"))
    ),
)
