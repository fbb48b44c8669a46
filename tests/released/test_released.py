"""What the releases offered and stored keeps working.

Commit 1a54bda wrote tests/fixtures/released, and commit 5a13c47 the folder of its name in there.
"""

import json
import shutil
import sqlite3

import pytest
from released import interface
from rigs.lab import RunningLab
from support import FIXTURES

import edgegauge
from edgegauge.envs.cache import key_of

STORED = FIXTURES / "released"
RECORDS = sorted([*STORED.glob("format1/*.json"), *STORED.glob("5a13c47/*.json")])


def test_every_name_argument_flag_route_and_column_is_still_there():
    released = set((STORED / "interface.txt").read_text().splitlines())
    assert len(released) > 900
    assert sorted(released - set(interface.describe())) == []


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_record_opens_whole(path):
    def lost(old, new):
        if isinstance(old, dict):
            return any(key not in new or lost(value, new[key]) for key, value in old.items())
        if isinstance(old, list):
            return len(old) != len(new) or any(map(lost, old, new))
        return old != new

    old, record = json.loads(path.read_text()), edgegauge.load_record(path)
    record.path = old["path"]
    assert not lost(old, json.loads(edgegauge.to_json(record)))
    for form in ("text", "html"):
        assert record.rows[0].runtime in edgegauge.render(record, form)


@pytest.fixture
def stopped_suite(tmp_path, monkeypatch):
    """A suite that 0.1.0 stopped after its first model, and the record of that model."""
    monkeypatch.setenv("EDGEGAUGE_DATA_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("suite.toml", "first.tflite", "second.tflite"):
        shutil.copy(STORED / name, tmp_path)
    suite = (tmp_path / "suite.toml").resolve()
    journal = shutil.copytree(STORED / "journal", tmp_path / "journals" / key_of(str(suite)))
    (finished,) = (edgegauge.load_record(p) for p in journal.iterdir() if p.stem != "head")
    return suite, finished


def test_a_journal_is_resumed_by_its_own_version(stopped_suite, monkeypatch):
    suite, finished = stopped_suite
    monkeypatch.setattr(edgegauge, "__version__", "0.1.0")
    record = edgegauge.run_suite(suite, resume=True)
    assert record.rows[:2] == finished.rows
    assert [(row.model, row.status) for row in record.rows[2:]] == [("second.tflite", "ok")] * 2


def test_a_journal_of_another_version_is_saved_and_its_work_done_again(stopped_suite, tmp_path):
    suite, finished = stopped_suite
    (path,) = tmp_path.glob("journals/*/head.json")
    earlier = tmp_path / "records" / "earlier.json"
    earlier.parent.mkdir()
    path.write_text(json.dumps({**json.loads(path.read_text()), "path": str(earlier)}))

    record = edgegauge.run_suite(suite, resume=True)
    assert record.edgegauge == edgegauge.__version__ != finished.edgegauge
    assert [row.status for row in record.rows] == ["ok"] * 4 and record.rows[:2] != finished.rows
    assert "made by edgegauge 0.1.0, so it was not resumed" in record.warnings[0]
    saved = edgegauge.load_record(earlier)
    assert (saved.edgegauge, saved.rows) == ("0.1.0", finished.rows)


@pytest.mark.slow
@pytest.mark.parametrize("stored", ["lab.sql", "5a13c47/lab.sql"], ids=["0001", "0002"])
def test_a_lab_keeps_its_tokens_and_results_and_runs_its_waiting_job(stored, tmp_path):
    dump = (STORED / stored).read_text()
    sqlite3.connect(tmp_path / "lab.sqlite").executescript(dump)
    lab = RunningLab(tmp_path, str(tmp_path / "lab.sqlite"))
    try:
        lab.serve()
        client = edgegauge.Lab(lab.url, dump.partition("\n")[0].split()[-1])
        waiting, done = client.jobs()
        assert (waiting["state"], done["state"]) == ("queued", "done")
        assert client.wait(done["id"]).rows[0].latency_ms.count == 2
        assert done["outcome"] == "succeeded"
        client.delete(done["id"])
        lab.agent(f"{waiting['device_class']}=local")
        (row,) = client.wait(waiting["id"]).rows
        assert (row.candidate, row.status) == ("litert:builtin", "ok")
    finally:
        lab.stop()
