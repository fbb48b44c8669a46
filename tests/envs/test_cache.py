"""What is measured is what was hashed, and a damaged cache only costs time."""

import os
import shutil

import models
import pytest
from support import cli, need_runtime, quick, verdicts

from edgegauge import EdgegaugeError
from edgegauge.envs.cache import cached


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def zero_a_block(path):
    status, size = path.stat(), path.stat().st_size
    with path.open("r+b") as file:
        file.seek(size // 3)
        file.write(bytes(size // 3))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = [zero_a_block, lambda path: os.truncate(path, path.stat().st_size // 2), os.remove]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("spared", ["", ".sums"])
def test_every_damaged_entry_is_built_again(damage, spared, cache, net):
    runtimes = ["onnxruntime", "litert,cache=on"]
    assert verdicts(quick(net, runtimes)) == [("ok", "ok")] * 2
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert {"converted", "facts", "scratch"} <= {p.relative_to(cache).parts[0] for p in files}
    for path in (path for path in files if not spared or path.suffix != spared):
        damage(path)
    assert verdicts(quick(net, runtimes)) == [("ok", "ok")] * 2


@pytest.mark.parametrize("moment", ["convert", "check", "tim"])
@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_model_that_is_replaced_gives_no_result_and_spoils_no_later_run(
    moment, replace, cache, tmp_path
):
    need_runtime("mnn")
    model = models.classifier_tflite(tmp_path / "m.tflite")
    others = [models.classifier_tflite(tmp_path / "other.tflite", seed=1)]

    def progress(text, done):
        if moment in text and others:
            replace(others.pop(), model)

    with pytest.raises(EdgegaugeError, match="was replaced, changed or removed"):
        quick(model, ["litert", "mnn"], progress=progress)
    models.classifier_tflite(model)
    assert verdicts(quick(model, ["litert", "mnn"])) == [("ok", "ok")] * 2


def test_a_model_that_is_only_written_again_is_the_same_model(cache, tmp_path):
    model = models.classifier_tflite(tmp_path / "m.tflite")
    record = quick(model, "litert", progress=lambda text, done: model.touch())
    assert verdicts(record) == [("ok", "ok")]


def test_pruning_removes_old_entries_and_nothing_else(cache):
    old, new = (
        cached("converted", key * 24, lambda folder: (folder / "m").write_bytes(bytes(2**20)))
        for key in "ab"
    )
    for path in (*cache.glob("converted/a*"), old / "m"):
        os.utime(path, (0, 0))
    strangers = [cache / "converted" / "mine.onnx", cache / "notes.txt"]
    for path in strangers:
        path.touch()
    assert " 2  converted and repaired models" in cli("cache").stdout
    assert "Add --prune" in cli("cache", "--unused-for", "30d").stderr
    assert "removed 1" in cli("cache", "--prune", "--unused-for", "30d").stdout
    assert new.exists() and not old.exists()
    cli("cache", "--prune")
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == strangers
