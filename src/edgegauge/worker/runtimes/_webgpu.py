"""The backend that both runtimes for browsers have."""

from edgegauge.worker.adapter import Backend

WEBGPU = Backend(
    "webgpu",
    "the GPU through WebGPU",
    device="gpu",
    sets_threads=False,
    remedy="needs a browser with WebGPU, and a GPU that it accepts",
)
