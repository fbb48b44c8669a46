"""How providers are set up. No test machine has them, so the build's list of providers is faked."""

import os
import sys
import types

import models
import numpy as np
import onnxruntime
import pytest

from edgegauge.worker.adapter import FallbackError, Job
from edgegauge.worker.runtimes import _onnxruntime_providers as providers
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
    monkeypatch.setenv(providers.TF32_VARIABLE, "")
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloaded.append(True))
    ((_, given), *behind), _ = selected("Tensorrt", tmp_path, monkeypatch, cache="on")
    assert behind == ["CUDAExecutionProvider", "CPUExecutionProvider"] and preloaded
    assert given["trt_engine_cache_path"] == str(tmp_path)


def test_the_openvino_provider_is_told_its_device(tmp_path, monkeypatch):
    ((_, given), _), _ = selected("OpenVINO", tmp_path, monkeypatch)
    assert given == {"device_type": "GPU", "precision": "FP32"}


@pytest.mark.parametrize(("tf32", "variable"), [("off", "0"), ("on", None)])
def test_nvidias_libraries_use_tf32_only_if_asked(tf32, variable, tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setenv(providers.TF32_VARIABLE, "1")
    selected("CUDA", tmp_path, monkeypatch, tf32=tf32)
    assert os.environ.get(providers.TF32_VARIABLE) == variable


@pytest.mark.parametrize(
    ("name", "options", "precision"),
    [
        ("cuda", {"tf32": "off"}, "fp32"),
        ("cuda", {"tf32": "on"}, "tf32"),
        ("tensorrt", {"precision": "fp16"}, "fp16"),
        ("tensorrt", {"precision": "fp32", "settings": "trt_fp16_enable:1"}, "fp16"),
        ("tensorrt", {"settings": "trt_int8_enable:True"}, None),
        ("openvino", {"precision": "fp16"}, "fp16"),
        ("openvino", {"settings": "device_type:NPU"}, None),
        ("coreml", {}, None),
    ],
)
def test_the_stated_precision_is_the_one_that_the_provider_is_told(name, options, precision):
    assert providers.precision_of(name, options) == precision


def test_a_build_with_qnn_inside_gets_the_chip_too(tmp_path, monkeypatch):
    model = str(models.classifier_onnx(tmp_path / "net.onnx"))
    ((_, given), _), _ = selected("QNN", tmp_path, monkeypatch, model=model, chip="SM8650")
    assert given == {"backend_path": "libQnnHtp.so", "soc_model": "57"}


def test_qnn_is_found_as_a_plug_in(tmp_path, monkeypatch):
    with pytest.raises(FallbackError, match="pip install onnxruntime-qnn"):
        providers.load_plugin.__wrapped__("qnn")
    plugin = types.SimpleNamespace(
        get_ep_name=lambda: "QNN",
        get_library_path=lambda: "ep.so",
    )

    def device(kind):
        hardware = types.SimpleNamespace(type=types.SimpleNamespace(name=kind))
        return types.SimpleNamespace(ep_name="QNN", device=hardware)

    devices = [device("CPU"), device("GPU"), device("NPU")]
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", plugin)
    monkeypatch.setattr(onnxruntime, "register_execution_provider_library", lambda *_: None)
    monkeypatch.setattr(onnxruntime, "get_ep_devices", lambda: devices)
    assert providers.load_plugin.__wrapped__("qnn") == (plugin, devices[2])


def test_a_release_without_the_placement_call_is_asked_through_its_profile(tmp_path, monkeypatch):
    model = str(models.classifier_onnx(tmp_path / "net.onnx"))
    running = worker("cpu", tmp_path, model, {"picture": np.ones((1, 3, 24, 24), "f")})
    monkeypatch.delattr(onnxruntime.InferenceSession.__base__, "get_provider_graph_assignment_info")
    running.load()
    running.prepare()
    assert running.placement().backend == "cpu"
    assert set(running._count_nodes()) == {"CPUExecutionProvider"}
