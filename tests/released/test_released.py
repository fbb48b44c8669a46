"""What the manual of a release showed keeps working, and what the release stored still opens.

interface.txt holds the names that the README, docs/ and examples/ of commit 5a13c47 show.
Commit 1a54bda wrote tests/fixtures/released, and commit 5a13c47 the folder of its name in there.
"""

import json
import shutil
import sqlite3
from typing import TypedDict, Unpack

import pytest
from released import interface
from rigs.lab import RunningLab
from support import FIXTURES, reloaded

import edgegauge
from edgegauge.envs.cache import key_of
from edgegauge.record.files import from_json
from edgegauge.report.formats import FORMATS

STORED = FIXTURES / "released"
RECORDS = sorted([*STORED.glob("format1/*.json"), *STORED.glob("5a13c47/*.json")])


def test_every_name_that_the_manual_showed_is_still_there():
    released = set((STORED / "interface.txt").read_text().splitlines())
    assert "edgegauge.run(time=)" in released
    assert sorted(released - set(interface.describe())) == []


def test_a_key_of_a_typed_dict_counts_as_a_keyword():
    class Timing(TypedDict, total=False):
        time: float

    class Flags(Timing):
        data: str

    def run(model, **flags: Unpack[Flags]): ...

    found = {*interface.arguments("run", run)}
    assert found == {"run(#0 model)", "run(model=)", "run(time=)", "run(data=)"}


def changes(old, new, key=""):
    """Yield the key of each value of `old` that `new` lacks or holds in another way."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from changes(value, new.get(name, ...), f"{key}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from changes(*pair, key)
    elif old != new:
        yield key


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_record_opens_whole(path):
    old, record = json.loads(path.read_text()), edgegauge.load_record(path)
    as_stored = from_json(path.read_text(), path.name)
    assert not [*changes(old, json.loads(edgegauge.to_json(as_stored)))]
    # Loading widens an interval that is too narrow for the row's own calls.
    corrected = {".rows.latency_ms.low", ".rows.latency_ms.high"}
    if path.stem == "gate":
        # Its ratio is above 1, and the quotient of its times below.
        corrected |= {".rows.versus.ratio", ".rows.versus.low", ".rows.versus.high"}
    assert {*changes(old, json.loads(edgegauge.to_json(record)))} <= corrected
    assert reloaded(record) == record
    assert all(edgegauge.render(record, form) for form in FORMATS)
    for form in ("text", "html"):
        assert record.rows[0].runtime in edgegauge.render(record, form)


def test_what_only_the_words_of_a_record_said_becomes_a_field():
    run, evaluation, quantizing = (
        edgegauge.load_record(STORED / f"{name}.json")
        for name in ("5a13c47/run", "format1/eval", "5a13c47/quantize")
    )
    assert [each.models[0].inputs[0].generated for each in (run, evaluation)] == [True, False]
    assert quantizing.advice.finished is True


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
    assert not [note for row in saved.rows for note in row.notes]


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
