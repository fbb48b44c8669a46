"""ONNX Runtime Web with planted faults, as a plug-in for a browser."""

from edgegauge.worker.adapter import Backend, Option, Runtime, Web

RUNTIME = Runtime(
    name="faulty-web",
    title="Faulty Web",
    module="",
    package="onnxruntime-web",
    install="",
    formats=("onnx",),
    backends=(Backend("wasm", ""),),
    default_backends=("wasm",),
    options=(Option("fault", "what goes wrong"),),
    suits_up_to_bytes=1,
    web=Web("edgegauge_faulty_web.js"),
)
