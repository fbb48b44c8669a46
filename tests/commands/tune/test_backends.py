"""What `tune` learns of a target's backends, and when it asks again."""

import time
from types import SimpleNamespace

import pytest
from support import need_runtime, need_vulkan

import edgegauge
from edgegauge.engine import backend_cache
from edgegauge.engine.backend_cache import BackendCache
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import open_session
from edgegauge.engine.tensors.backend_probe import availability_of, find_backends
from edgegauge.runners.failure import CandidateError, ModelDeclinedError
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.targets.local import LocalTarget
from edgegauge.worker.adapter import Backend


@pytest.fixture(autouse=True)
def _empty_backend_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(backend_cache, "cache_folder", lambda: tmp_path)


def find(*texts, refresh=False):
    """What was found, and whether that took a probe."""
    said = []
    with open_session(LocalTarget()) as session:
        candidates = parse_candidates(texts, [1])
        found = find_backends(session, candidates, lambda *each: said.append(each), refresh=refresh)
    return found, bool(said)


def plant(text, availability):
    with open_session(LocalTarget()) as session:
        BackendCache(session).put(*parse_candidates([text], [1]), availability)


def test_a_backend_is_probed_once_and_again_when_asked_or_expired(monkeypatch):
    assert find("litert:xnnpack") == (["present"], False)
    assert find("litert:nnapi") == (["absent"], True)
    assert find("litert:nnapi") == (["absent"], False)
    assert find("litert:nnapi", refresh=True) == (["absent"], True)
    later = SimpleNamespace(time=lambda: time.time() + backend_cache.MAX_AGE_SECONDS)
    monkeypatch.setattr(backend_cache, "time", later)
    assert find("litert:nnapi") == (["absent"], True)


def test_another_driver_or_accelerator_is_another_question(monkeypatch, tmp_path):
    plant("litert:nnapi", "present")
    assert find("litert:nnapi,precision=fp16") == (["present"], False)
    assert find("litert:nnapi,accelerator=dsp") == (["absent"], True)
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "other.json"))
    assert find("litert:nnapi") == (["absent"], True)


def test_a_damaged_entry_costs_only_a_probe(tmp_path):
    plant("litert:nnapi", "present")
    (entry,) = (tmp_path / "backends").iterdir()
    entry.write_text('{"availability": "pre')
    assert find("litert:nnapi") == (["absent"], True)


def test_doctor_refreshes_the_cache():
    plant("litert:nnapi", "present")
    edgegauge.doctor("litert:nnapi")
    assert find("litert:nnapi") == (["absent"], False)


def test_the_build_answers_for_the_providers_that_it_lacks():
    need_runtime("onnxruntime")
    assert find("onnxruntime:cpu", "onnxruntime:cann")[0] == ["present", "absent"]


@pytest.mark.parametrize(
    ("device", "error", "expected"),
    [
        ("gpu", CandidateError("fallback", "finds no Vulkan device"), "absent"),
        ("gpu", CandidateError("failed", "loading failed: no adapter", stage="load"), "absent"),
        ("npu", CandidateError("failed", "loading failed: not int8", stage="load"), "unknown"),
        ("npu", ModelDeclinedError("NNAPI takes none of the 1 operators"), "unknown"),
        ("gpu", CandidateError("failed", "the worker hung: no answer while loading"), "unknown"),
    ],
)
def test_only_a_refusal_by_the_machine_means_absent(device, error, expected):
    setup = SimpleNamespace(backend=Backend("any", "", device))
    assert availability_of(CheckedCandidate(None, "m", setup=setup, failure=error)) == expected
    assert availability_of(CheckedCandidate(None, "m", failure=error)) == "unknown", (
        "a conversion failed"
    )


def test_an_absent_backend_gets_no_try_unless_it_is_named(net):
    plant("litert:gpu", "emulated")
    record = edgegauge.tune(net, "litert", threads=1, time=1)
    assert (record.search.absent, record.search.emulated) == (["litert:nnapi"], ["litert:gpu"])
    assert not any(row.asked.backend in ("nnapi", "gpu") for row in record.rows)
    named = edgegauge.tune(net, "litert:nnapi", threads=1, time=1)
    assert [row.status for row in named.rows if row.asked.backend] == ["fallback"]
    assert not named.search.absent


def test_a_software_gpu_is_recognised():
    need_runtime("ncnn"), need_vulkan()
    (row,) = edgegauge.doctor("ncnn:vulkan").rows
    expected = "emulated" if "emulated" in row.detail else "present"
    assert find("ncnn:vulkan", refresh=True) == ([expected], True)
