"""How providers are set up. No test machine has them, so the build's list of providers is faked."""

import sys
import types

import models
import numpy as np
import onnxruntime
import pytest

from edgegauge.worker.adapter import FallbackError, Job
from edgegauge.worker.runtimes import onnxruntime as adapter


def worker(backend, tmp_path, model="", inputs=None, **options):
    options = {"optimize": "all", "fast_math": "off", **options}
    return adapter.OnnxRuntime(Job(model, backend, 4, options, inputs, [], str(tmp_path), {}))


def selected(provider, tmp_path, monkeypatch, **options):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider + adapter.SUFFIX])
    settings = onnxruntime.SessionOptions()
    return worker(provider.lower(), tmp_path, **options)._select_provider(settings), settings


def test_xnnpack_has_the_only_spinning_pool(tmp_path, monkeypatch):
    ((_, given), _), settings = selected("Xnnpack", tmp_path, monkeypatch)
    assert given == {"intra_op_num_threads": "4"}
    assert settings.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_tensorrt_has_cuda_behind_it_a_cache_and_pips_libraries(tmp_path, monkeypatch):
    preloaded = []
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloaded.append(True))
    ((_, given), *behind), _ = selected("Tensorrt", tmp_path, monkeypatch, cache="on")
    assert behind == ["CUDAExecutionProvider", "CPUExecutionProvider"] and preloaded
    assert given["trt_engine_cache_path"] == str(tmp_path)


def test_the_openvino_provider_is_told_its_device(tmp_path, monkeypatch):
    ((_, given), _), _ = selected("OpenVINO", tmp_path, monkeypatch)
    assert given == {"device_type": "GPU"}


def test_qnn_is_found_as_a_plug_in(tmp_path, monkeypatch):
    with pytest.raises(FallbackError, match="pip install onnxruntime-qnn"):
        adapter._plugin.__wrapped__("qnn")
    plugin = types.SimpleNamespace(
        get_ep_name=lambda: "QNN",
        get_library_path=lambda: "ep.so",
        get_qnn_htp_path=lambda: "htp.so",
    )

    def device(kind):
        hardware = types.SimpleNamespace(type=types.SimpleNamespace(name=kind))
        return types.SimpleNamespace(ep_name="QNN", device=hardware)

    devices = [device("CPU"), device("GPU"), device("NPU")]
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", plugin)
    monkeypatch.setattr(onnxruntime, "register_execution_provider_library", lambda *_: None)
    monkeypatch.setattr(onnxruntime, "get_ep_devices", lambda: devices)
    assert adapter._plugin.__wrapped__("qnn") == (devices[2], {"backend_path": "htp.so"})


def test_a_release_without_the_placement_call_is_asked_through_its_profile(tmp_path, monkeypatch):
    model = str(models.classifier_onnx(tmp_path / "net.onnx"))
    running = worker("cpu", tmp_path, model, {"picture": np.ones((1, 3, 24, 24), "f")})
    monkeypatch.delattr(onnxruntime.InferenceSession.__base__, "get_provider_graph_assignment_info")
    running.load()
    running.prepare()
    assert running.placement().backend == "cpu"
    assert set(running._count_nodes()) == {"CPUExecutionProvider"}
