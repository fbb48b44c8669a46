"""What is made to be sent does not show the home folder, and its commands still work."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import msgspec
import pytest
from bs4 import BeautifulSoup
from rigs.lab import RunningLab
from support import FIXTURES, cli, measured, quick

import edgegauge
from edgegauge.files.home import Home
from edgegauge.lab import child, queue
from edgegauge.report.formats import FORMATS

SENT = sorted(FORMATS.keys() - {"text", "json"})
USER = "o'neil smith"


@pytest.fixture
def home(tmp_path, net, monkeypatch):
    (folder := tmp_path / USER).mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(folder / "cache"))
    shutil.copy(net, folder / "my net.tflite")
    return folder


def code_in(record):
    page = BeautifulSoup(edgegauge.render(record, "html"), "html.parser")
    return [block.text for block in page.select("pre")]


def assert_private(record):
    for name in SENT:
        assert "neil" not in edgegauge.render(record, name), name


@pytest.mark.parametrize("name", ["ada", USER, "a$b (c)"])
@pytest.mark.parametrize(
    "word",
    [
        "{0}",
        "{0}/m.onnx",
        "{0}/my net's.onnx",
        "x={0}/x.npy",
        "litert,program={0}/my program,cache={0}/c",
        "{0}/a:{0}/b",
    ],
)
def test_a_shell_gets_the_same_words_back(word, name, monkeypatch):
    monkeypatch.setenv("HOME", folder := f"/home/{name}")
    words = [word.format(folder), "$(false)", word.format(folder)]
    hidden = Home().hide_in_shell(shlex.join(["printf", r"%s\n", *words]))
    assert "/home" not in hidden
    assert subprocess.check_output(["sh", "-c", hidden], text=True).splitlines() == words


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ('File "/home/ada/x.py", in /home/ada.', 'File "~/x.py", in ~.'),
        ("file:///home/ada/m, cc -L/home/ada/lib", "file://~/m, cc -L~/lib"),
        ("\x1b[31m/home/ada/m", "\x1b[31m~/m"),
        ("Run `edgegauge run '/home/ada/a b'`.", "Run `edgegauge run ~/'a b'`."),
        ("/home/pi/.cache/edgegauge-device/m failed", "~/.cache/edgegauge-device/m failed"),
        ("/home/adam/m /home/ada.old/m /mnt/home/ada/m", None),
    ],
)
def test_only_the_home_folder_itself_is_hidden(text, hidden, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada/")
    assert Home().hide(text) == (hidden or text)


def test_a_home_behind_a_link_is_hidden_under_both_names(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    assert Home().hide(f"{tmp_path}/link/a {tmp_path}/real/b") == "~/a ~/b"


def with_paths(value, kind, path):
    """Put the path into every free text of a record, so that a new field cannot be forgotten."""
    if isinstance(kind, msgspec.inspect.UnionType):
        for each in kind.types:
            if (changed := with_paths(value, each, path)) is not value:
                return changed
    if isinstance(kind, msgspec.inspect.StrType) and isinstance(value, str):
        return f"{value} {path}"
    if isinstance(kind, msgspec.inspect.ListType) and isinstance(value, list):
        return [with_paths(each, kind.item_type, path) for each in value]
    if isinstance(kind, msgspec.inspect.StructType) and isinstance(value, kind.cls):
        texts = (field for field in kind.fields if field.name != "metric")
        fields = {f.name: with_paths(getattr(value, f.name), f.type, path) for f in texts}
        return msgspec.structs.replace(value, **fields)
    return value


@pytest.mark.parametrize(
    "file", sorted((FIXTURES / "released/format1").glob("*.json")), ids=lambda path: path.stem
)
def test_no_field_of_any_record_shows_it(file, monkeypatch):
    monkeypatch.setenv("HOME", "/home/neil")
    record = edgegauge.load_record(file)
    record.errors.append("failed")
    record = with_paths(record, msgspec.inspect.type_info(type(record)), "/home/neil/x")
    before = edgegauge.to_json(record)
    assert_private(record)
    assert "~/x" in edgegauge.render(record, "html")
    assert edgegauge.render(record, "json").encode() == before


def test_a_record_from_another_machine_hides_its_authors_home():
    record = edgegauge.load_record(FIXTURES / "released/format1/eval.json")
    record.path = "/Users/neil/Library/Application Support/edgegauge/records/1.json"
    record.repeat = ["edgegauge", "eval", "/Users/neil/m.onnx"]
    record.warnings = ["/Users/neil/val has an odd file."]
    assert_private(record)
    assert code_in(record)[-1] == "edgegauge eval ~/m.onnx\n"


def test_the_repeat_command_works_when_pasted(home, pictures):
    shutil.copy(pictures.folder / pictures.files[0], home / "a.png")
    (home / "broken").write_text('#!/bin/sh\necho "cannot open $0" >&2; exit 1\n')
    (home / "broken").chmod(0o755)
    first = quick(
        home / "my net.tflite",
        ["onnxruntime", f"litert,program={home}/broken"],
        inputs={"picture": home / "a.png"},
        export=home / "ship",
        save_outputs=home / "ship",
    )
    assert [row.status for row in first.rows] == ["ok", "failed"]
    assert_private(first)
    for path in (home / "ship").rglob("*"):
        assert "neil" not in str(path.relative_to(home))
        assert path.is_dir() or b"neil" not in path.read_bytes()
    line = f"{shlex.quote(sys.executable)} -m {code_in(first)[-1].strip()} --json -"
    again = json.loads(subprocess.run(["sh", "-c", line], capture_output=True).stdout)
    assert measured(again) == measured(json.loads(edgegauge.to_json(first)))


def test_the_snippet_works_when_pasted(home):
    record = edgegauge.tune(home / "my net.tflite", "litert:builtin", threads=1, time=0.2)
    assert_private(record)
    assert "expanduser" in code_in(record)[0] and USER in record.search.snippet
    subprocess.run([sys.executable, "-c", code_in(record)[0]], check=True)


@pytest.mark.parametrize("words", [["inspect", "~/my net.tflite"], ["doctor", "-r", "litert"]])
def test_the_pages_of_inspect_and_doctor(words, home, tmp_path):
    done = cli(*map(os.path.expanduser, words), "--html", tmp_path / "page.html", "--json", "-")
    assert USER in done.stdout and "neil" not in Path(tmp_path, "page.html").read_text()


def test_a_lab_does_not_show_the_home_of_its_host(home, tmp_path, net):
    (home / "broken").write_text('#!/bin/sh\necho "cannot open $0" >&2; exit 1\n')
    (home / "broken").chmod(0o755)
    inside = f"{home}/cache/jobs/1/files/"
    record = quick(net, ["litert", f"litert,program={home}/broken"])
    assert all(b"neil" not in msgspec.json.encode(r) for r in child._as_sent(record, inside).rows)
    lab = RunningLab(tmp_path, str(tmp_path / "lab.sqlite"))
    lab.serve()
    try:
        cookies = {"edgegauge_token": lab.token("ada", "member")}
        for result in (record, None):
            job = queue.admit(lab.database, "ada", "run", {"models": ["m"]}, {}, "pi", None)
            queue.claim(lab.database, job, 1, "pi/local")
            queue.finish(lab.database, job, 1, result, f"it crashed in {home}/x.py")
            for path in ("/", f"/jobs/{job}"):
                text = httpx.get(lab.url + path, cookies=cookies, trust_env=False).text
                assert "~/" in text and "neil" not in text
    finally:
        lab.stop()
